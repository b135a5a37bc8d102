"""Groups run records into tables that are fair to read: one protocol a table, one entrant a row."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from seqarena.core.recipe import RUNTIME_FIELDS
from seqarena.runs.record import Result, RunRecord
from seqarena.study.statistics import Estimate, estimate


@dataclass(frozen=True)
class Row:
    """One entrant's runs, which differ in their seed alone."""

    label: str
    records: Sequence[RunRecord]

    @property
    def first(self) -> RunRecord:
        return self.records[0]

    @property
    def results(self) -> list[Result]:
        return [record.result for record in self.records if record.result is not None]

    def estimate(self, metric: str) -> Estimate | None:
        values = [result.metrics[metric] for result in self.results if metric in result.metrics]
        return estimate(values) if values else None


@dataclass(frozen=True)
class Table:
    rows: Sequence[Row]
    """The best mean first."""

    @property
    def first(self) -> RunRecord:
        return self.rows[0].first

    @property
    def sample(self) -> Result | None:
        """Any finished result: all share their count and their metrics' names."""
        return next((result for row in self.rows for result in row.results), None)

    @property
    def metrics(self) -> list[str]:
        names = (name for row in self.rows for result in row.results for name in result.metrics)
        return list(dict.fromkeys([self.first.scoring.metric, *names]))


def summarise(records: Iterable[RunRecord]) -> list[Table]:
    return [_table(group) for group in _group(records, _protocol)]


def settings_of(record: RunRecord) -> dict[str, Any]:
    """Everything that tells one entrant from another."""
    spec = record.spec
    sections = {"task": spec.task.settings, "model": spec.model.settings, "train": record.training.train}
    flat = {f"{s}.{k}": v for s, fields in sections.items() for k, v in fields.items() if k not in RUNTIME_FIELDS}
    return flat | {"code": f"{spec.model.name} {spec.model.version}"}


def _protocol(record: RunRecord) -> Any:
    spec = record.spec
    scored = spec.data[spec.split].fingerprint
    return [spec.task.name, spec.task.version, record.scoring.protocol, scored, spec.split, spec.limit]


def with_one_label_each(records: Sequence[RunRecord]) -> list[RunRecord]:
    """Runs that differ in their seed alone take the label of the latest, so that they form one row."""
    return [record.updated(label=group[-1].label) for group in _group(records, _configuration) for record in group]


def _configuration(record: RunRecord) -> Any:
    training = record.training
    data = {split: provenance.fingerprint for split, provenance in training.data.items() if split != "test"}
    return [record.spec.task.name, settings_of(record), training.task.model_dump(), data]


def _one_for_each_seed(records: Sequence[RunRecord]) -> list[RunRecord]:
    """Scoring the same weights again is no new seed. A finished run's own record wins, and then the latest."""
    ranked = sorted(records, key=lambda record: (record.status == "done", record.trained_as is None))
    return sorted({record.spec.seed: record for record in ranked}.values(), key=lambda record: record.spec.seed)


def _group(records: Iterable[RunRecord], key: Callable[[RunRecord], Any]) -> list[list[RunRecord]]:
    groups: dict[str, list[RunRecord]] = defaultdict(list)
    for record in records:
        groups[json.dumps(key(record), sort_keys=True)].append(record)
    return list(groups.values())


def _table(records: Sequence[RunRecord]) -> Table:
    groups = _group(records, lambda record: [record.label, _configuration(record)])
    rows = [Row(_distinct_label(group, groups), _one_for_each_seed(group)) for group in groups]
    scoring = records[0].scoring

    def rank(row: Row) -> tuple[bool, float]:
        found = row.estimate(scoring.metric)
        return found is None, 0.0 if found is None else -found.mean if scoring.higher_is_better else found.mean

    return Table(sorted(rows, key=rank))


def _distinct_label(group: list[RunRecord], groups: Sequence[list[RunRecord]]) -> str:
    """The label, and where other rows share it, what sets this one apart."""
    record = group[0]
    rivals = [other[0] for other in groups if other is not group and other[0].label == record.label]
    if not rivals:
        return record.label
    if all(rival.preset != record.preset for rival in rivals):
        return f"{record.label} ({record.preset})"
    mine = settings_of(record)
    differences = [f"{k}={v}" for k, v in mine.items() if any(settings_of(rival).get(k) != v for rival in rivals)]
    return f"{record.label} ({', '.join(differences) if 0 < len(differences) <= 2 else f'run {record.id[:6]}'})"
