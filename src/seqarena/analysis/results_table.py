"""Groups run records into tables that are fair to read: one protocol a table, one entrant a row."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from seqarena.analysis.evaluations import merge_evaluations
from seqarena.analysis.row import Row
from seqarena.runs.alignment import aligned
from seqarena.runs.breakdown import is_breakdown
from seqarena.runs.folder import slug
from seqarena.runs.outcome import number
from seqarena.runs.record import RunRecord
from seqarena.runs.result import Result
from seqarena.runs.setup import Setup, SweepPoint
from seqarena.utils.hashing import fingerprint

V = TypeVar("V")


@dataclass(frozen=True)
class ResultsTable:
    rows: Sequence[Row]
    """The best mean first."""
    set_name: str
    """Which of each run's results it holds: the split's own, unless `on` chose another."""
    hidden: Sequence[Row] = ()
    """Entrants that the user left out, the best first. Leaving one out must not change a test or an imputed score."""

    @property
    def first(self) -> RunRecord:
        return self.rows[0].first

    @property
    def rows_as_entered(self) -> list[Row]:
        return sorted(self.rows, key=lambda row: row.entry_order)

    @property
    def task(self) -> str:
        return self.first.spec.task.name

    @property
    def metric(self) -> str:
        return self.first.scoring.metric

    @property
    def point(self) -> SweepPoint | None:
        return self.first.setup.sweep

    @property
    def further_set(self) -> str:
        """As in `length=100`; empty for the split's own."""
        return self.set_name.partition("/")[2]

    @property
    def is_partial(self) -> bool:
        return any(result.partial for result in self.results)

    @cached_property
    def id(self) -> str:
        return f"{slug(self.task)}-{fingerprint(json.dumps(_protocol(self.first), sort_keys=True))[:6]}"

    @property
    def records(self) -> list[RunRecord]:
        return [record for row in self.rows for record in row.records]

    @cached_property
    def results(self) -> list[Result]:
        return [result for row in self.rows for result in row.results.values()]

    @cached_property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys([self.metric, *(name for result in self.results for name in result.metrics)]))

    @cached_property
    def baseline(self) -> dict[str, float] | None:
        """None where rows have different baselines, as models with their own tokenisers do."""
        names = {row.first.scoring.baseline for row in self.rows}
        values = {number(result.baseline[self.metric]) for result in self.results if self.metric in result.baseline}
        return self.results[0].baseline if len(names) == len(values) == 1 else None

    @property
    def baselines(self) -> dict[str, dict[str, float]]:
        """Those that were fitted to a user's own data, by name."""
        return next((result.baselines for result in self.results if result.baselines), {})

    @property
    def hidden_ahead(self) -> list[str]:
        """The hidden entrants whose mean is better than any that is shown."""
        return [row.label for row in self.hidden if _place(row) < _place(self.rows[0])]

    def on(self, set_name: str) -> "ResultsTable":
        """The same entrants, ranked on another of their results."""
        entrants = [(row.label, row.records) for row in (*self.rows_as_entered, *self.hidden)]
        return _ranked(entrants, set_name, len(self.rows))

    def showing(self, names: Mapping[str, str]) -> "ResultsTable":
        """With the rows of these labels alone, as if they had been entered in this order under their new names."""
        records = {row.label: row.records for row in self.rows_as_entered}
        shown = [(name, records.pop(label)) for label, name in names.items()]
        return _ranked([*shown, *records.items()], self.set_name, len(shown))


def summarise(records: Iterable[RunRecord]) -> list[ResultsTable]:
    results = [record for record in records if not record.setup.is_trial and record.status != "paused"]
    return [_table(group) for group in _group(merge_evaluations(aligned(results)), _protocol)]


def table_of_run(record: RunRecord) -> ResultsTable:
    """Even of a tuning trial or a sweep's point."""
    return _table([record.updated(setup=Setup(tuning=record.setup.tuning))])


def settings_of(record: RunRecord) -> dict[str, Any]:
    """Everything that tells one entrant from another."""
    spec, start = record.spec, record.training.started_from
    code = {"code": f"{spec.model.name} {spec.model.version}"}
    return spec.updated(train=record.training.train).settings | code | ({"from": start[:8]} if start else {})


def with_one_label_each(records: Sequence[RunRecord]) -> list[RunRecord]:
    """Runs that differ in their seed alone take the label of the latest, so that they form one row."""
    groups = _group(aligned(records), _configuration)
    return [record.updated(label=group[-1].label) for group in groups for record in group]


def group_by(items: Iterable[tuple[str, V]]) -> dict[str, list[V]]:
    groups: dict[str, list[V]] = {}
    for key, value in items:
        groups.setdefault(key, []).append(value)
    return groups


def varied_keys(mappings: Sequence[Mapping[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for own in mappings for key in own)
    return [key for key in keys if any(own.get(key) != mappings[0].get(key) for own in mappings)]


def _protocol(record: RunRecord) -> Any:
    spec, point = record.spec, record.setup.sweep
    scored = [spec.data[spec.split].fingerprint, spec.split, spec.limit, record.scoring.metric]
    if spec.limit and "history" in record.scoring.context:  # so many tokens are another text for each tokeniser
        scored.append(record.scoring.context.get("tokeniser"))
    return [spec.task.name, spec.task.version, record.scoring.protocol, *scored, point and point.model_dump()]


def _configuration(record: RunRecord) -> Any:
    training = record.training
    data = {split: provenance.fingerprint for split, provenance in training.data.items() if split != "test"}
    external_label = record.external and record.label  # nothing else is known of it
    return [record.spec.task.name, settings_of(record), training.task.model_dump(), data, external_label]


def _group(records: Iterable[RunRecord], key: Callable[[RunRecord], Any]) -> list[list[RunRecord]]:
    return list(group_by((json.dumps(key(record), sort_keys=True), record) for record in records).values())


def _one_for_each_seed(records: Sequence[RunRecord]) -> list[RunRecord]:
    """Scoring the same weights again is no new seed. A finished run's own record wins, and then the latest."""
    ranked = sorted(records, key=lambda record: (record.status == "done", record.trained_as is None))
    chosen = {record.spec.seed: record for record in ranked}
    for record in ranked:
        if record.influence:
            chosen[record.spec.seed] = chosen[record.spec.seed].updated(influence=record.influence)
        own = chosen[record.spec.seed]
        if parts := {name: each for name, each in record.results.items() if is_breakdown(name)}:
            chosen[record.spec.seed] = own.updated(
                results=own.results | parts | own.results
            )  # if it was stored without
    return [chosen[seed] for seed in sorted(chosen)]


def _table(records: Sequence[RunRecord]) -> ResultsTable:
    groups = _group(records, lambda record: [record.label, _configuration(record)])
    labels = _distinct_labels([group[0] for group in groups])
    return _ranked(list(zip(labels, map(_one_for_each_seed, groups), strict=True)), records[0].spec.split, len(groups))


def _ranked(entrants: Sequence[tuple[str, Sequence[RunRecord]]], set_name: str, shown: int) -> ResultsTable:
    first = entrants[0][1][0]
    metric, results = first.scoring.metric, [_results(records, set_name) for _, records in entrants]
    # A diverged run must not beat the trivial baseline, nor any run that finished.
    finished = (result for own in results for result in own.values())
    outcomes = [scores for result in finished for scores in (result.metrics, result.chance or result.baseline)]
    outcomes.sort(key=lambda scores: -first.scoring.sign * scores.get(metric, first.scoring.sign * float("inf")))
    worst = {name: value for scores in outcomes for name, value in scores.items()}
    rows = [Row(label, index, own, results[index], worst, set_name) for index, (label, own) in enumerate(entrants)]
    return ResultsTable(sorted(rows[:shown], key=_place), set_name, sorted(rows[shown:], key=_place))


def _place(row: Row) -> tuple[bool, float]:
    found = row.estimate()
    return not row.results, 0.0 if found is None else -row.first.scoring.sign * found.mean


def _results(records: Sequence[RunRecord], set_name: str) -> dict[int, Result]:
    return {record.spec.seed: record.results[set_name] for record in records if set_name in record.results}


def _distinct_labels(records: Sequence[RunRecord]) -> list[str]:
    """Each one's label, and where others share it, what sets it apart."""
    labels = {id(record): record.label + " (external)" * record.external for record in records}
    for same_label in _group(records, lambda record: [record.label, record.external]):
        if len(same_label) > 1:
            for record, suffix in zip(same_label, _distinctions(same_label), strict=True):
                labels[id(record)] += f" ({suffix})"
    return list(labels.values())


def _distinctions(records: Sequence[RunRecord]) -> list[str]:
    settings = [settings_of(record) for record in records]
    varied = varied_keys(settings)
    by_preset = [record.preset for record in records]
    by_setting = [", ".join(f"{name}={own.get(name)}" for name in varied[:2]) for own in settings]
    by_tuning = ["tuned" if record.setup.tuning else "untuned" for record in records]
    for suffixes in (by_preset, by_tuning, by_setting * (len(varied) <= 2)):
        if len(set(suffixes)) == len(records):
            return suffixes
    return [f"run {record.id[:6]}" for record in records]
