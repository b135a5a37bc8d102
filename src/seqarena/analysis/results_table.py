"""Groups run records into tables that are fair to read: one protocol a table, one entrant a row."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from seqarena.analysis.evaluations import merge_evaluations
from seqarena.analysis.verdicts.decision import Sample
from seqarena.core.provenance import Provenance
from seqarena.core.units import MOST_UNITS
from seqarena.metrics.sampling_error import Deviations, Estimate, estimate
from seqarena.runs.alignment import aligned
from seqarena.runs.folder import slug
from seqarena.runs.outcome import failure_of, number
from seqarena.runs.record import RunRecord, Status
from seqarena.runs.result import Result
from seqarena.runs.setup import Setup, SweepPoint, Tuning
from seqarena.utils.hashing import fingerprint

Metrics = Mapping[str, float]
V = TypeVar("V")


@dataclass(frozen=True)
class Row:
    """One entrant's runs, which differ in their seed alone."""

    label: str
    entry_order: int
    """Its position among the entrants, as they were named."""
    records: Sequence[RunRecord]
    results: Mapping[int, Result]
    """By seed, of the runs that finished."""
    imputed: Metrics
    """What a diverged run counts as."""
    set_name: str
    _estimates: dict[str, Estimate | None] = field(default_factory=dict, init=False, compare=False)

    @property
    def first(self) -> RunRecord:
        return self.records[0]

    @property
    def metric(self) -> str:
        """The one that ranks, and the default wherever a metric may be named."""
        return self.first.scoring.metric

    @property
    def data(self) -> dict[str, Provenance]:
        """By split: what it was trained on, and what it was scored on."""
        return self.first.training.data | self.first.spec.data

    @property
    def tuning(self) -> Tuning | None:
        return next((record.setup.tuning for record in self.records if record.setup.tuning), None)

    @cached_property
    def diverged(self) -> list[int]:
        """The seeds that did so in training, or on this set alone."""
        return [record.spec.seed for record in self.records if status_on(record, self.set_name) == "diverged"]

    @cached_property
    def failed(self) -> list[RunRecord]:
        """The runs that crashed, hung or ran out of memory, if only on this set."""
        return [record for record in self.records if status_on(record, self.set_name) in ("failed", "out_of_memory")]

    @cached_property
    def failed_search(self) -> str | None:
        """The cause. Its runs may have scores, but at settings that an accident chose."""
        return next(filter(None, (record.setup.failed_search for record in self.records)), None)

    @property
    def crashed(self) -> bool:
        return bool(self.failed or self.failed_search)

    @cached_property
    def mishap(self) -> str | None:
        """What follows its name wherever a verdict or a score of it is given in words."""
        if self.failed_search:
            return f"has no fair score, since in its search {self.failed_search}"
        parts = [f"diverged on {self._share(len(self.diverged))}"] * bool(self.diverged)
        if self.failed:
            first = self.failed[0]
            cause = f"failed there ({first.failed_sets[self.set_name]})" if first.result else failure_of(first)
            parts.append(f"has no score on {self._share(len(self.failed))}, since seed {first.spec.seed} {cause}")
        return " and ".join(parts) or None

    def _share(self, seeds: int) -> str:
        total = len(self.records)
        return f"{seeds} of {total} seeds" if seeds < total else "all its seeds" if total > 1 else "its one seed"

    def scores(self, metric: str | None = None) -> dict[int, float]:
        """By seed, diverged runs included. Empty if a seed lacks it: a metric overflows on the worst seeds first."""
        metric = metric or self.metric
        own = {seed: result.metrics[metric] for seed, result in self.results.items() if metric in result.metrics}
        if metric not in self.imputed or len(own) < len(self.results):
            return {}
        return own | dict.fromkeys(self.diverged, self.imputed[metric])

    @property
    def plotted(self) -> dict[int, float]:
        """The first metric by seed, if no seed diverged and nothing failed: a point cannot say that."""
        return {} if self.mishap else self.scores()

    @property
    def counts_seeds_alone(self) -> bool:
        """Whether a finished run lacks what gives the test set's error."""
        return bool(self.results) and self.deviations(self.metric) is None

    def deviations(self, metric: str, scale: float = 1.0) -> Deviations | None:
        """None unless every finished run has them, for the same units. Those of an imputed score are zero."""
        by_seed, units = {}, set()
        for seed, result in self.results.items():
            if result.sampling is None or (own := result.sampling.deviations(metric)) is None:
                return None
            by_seed[seed] = scale * own
            units.add((result.sampling.kind, result.sampling.size, len(own)))
        if len(units) != 1:
            return None
        ((kind, size, count),) = units
        return Deviations((kind, size, count), by_seed | dict.fromkeys(self.diverged, np.zeros(count)))

    def estimate(self, metric: str | None = None) -> Estimate | None:
        if (metric := metric or self.metric) not in self._estimates:
            scores, found = self.scores(metric), self.deviations(metric)
            sets = [found.of(scores).mean(axis=0)] if scores and found else []
            self._estimates[metric] = estimate(list(scores.values()), sets) if scores else None
        return self._estimates[metric]

    @property
    def merit(self) -> float:
        """Its mean, signed so that higher is better. The least of all if no run finished."""
        found = self.estimate()
        return self.first.scoring.sign * found.mean if found and self.results else -math.inf

    @cached_property
    def sample(self) -> Sample:
        signed = {seed: self.first.scoring.sign * score for seed, score in self.scores().items()}
        at_chance = (seed for seed, result in self.results.items() if result.at_chance)
        deviations = self.deviations(self.metric, self.first.scoring.sign)
        if self.diverged and not self.results:  # constants alone, which leave the rival's error to count
            deviations = Deviations(None, dict.fromkeys(self.diverged, np.zeros(MOST_UNITS)))
        if self.failed_search:
            return Sample({}, crashed=True)
        return Sample(signed, frozenset([*self.diverged, *at_chance]), self.crashed, deviations)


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


def status_on(record: RunRecord, set_name: str) -> Status:
    """A further set can fail by itself, in a run that is done."""
    return failure(record.failed_sets[set_name]) if set_name in record.failed_sets else record.status


def failure(cause: str) -> Status:
    return "diverged" if cause.startswith("diverged") else "failed"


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
