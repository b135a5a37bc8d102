"""A scaling study from its sweep's tables: each entrant's curves, and what each saves against each other."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from statistics import median

from seqarena.analysis.fairness import facts
from seqarena.analysis.fairness.confounds import Confound, confounds
from seqarena.analysis.results_table import ResultsTable, group_by, varied_keys
from seqarena.analysis.row import Row
from seqarena.analysis.scaling.curves import FEWEST_POINTS, Curve, Point
from seqarena.analysis.scaling.savings import Saving, saving
from seqarena.analysis.sweeps import Sweep
from seqarena.metrics.holm import holm
from seqarena.runs.setup import Scaling

REFERENCE = "attention"
_MACHINE = ("processor", "device", "threads", "processes")


def scaling_of(row: Row) -> Scaling:
    return row.first.setup.scaling or Scaling()


def _times(row: Row) -> list[float]:
    return [record.cost.train_seconds for record in row.records if record.result and record.cost.train_seconds]


COSTS: dict[str, Callable[[Row], float | None]] = {
    "flops": lambda row: scaling_of(row).flops,
    "parameters": lambda row: row.first.counted_parameters,
    "seconds": lambda row: min(_times(row), default=None),  # a busy machine only ever adds to them
}


@dataclass(frozen=True)
class RateCheck:
    carried: float
    best: float | None
    """None if every trial diverged."""
    gain: float | None
    """The share of the validation loss that the best rate saves. None if the carried one diverged."""


@dataclass(frozen=True, eq=False)
class Series:
    """One entrant at all its sizes."""

    label: str
    rows: Mapping[int, Row]
    """By rising size."""
    metric: str
    is_shown: bool

    @cached_property
    def scored(self) -> dict[int, Row]:
        """A point cannot say that one of its seeds diverged or failed."""
        return {size: row for size, row in self.rows.items() if not row.mishap and row.scores(self.metric)}

    @property
    def mishaps(self) -> dict[int, str]:
        return {size: row.mishap for size, row in self.rows.items() if row.mishap}

    def points(self, cost: str) -> list[Point]:
        def point(size: int, row: Row, spent: float) -> Point:
            moves = row.deviations(self.metric)
            return Point(size, spent, row.scores(self.metric), moves.of(moves.by_seed).mean(0) if moves else None)

        return [point(size, row, spent) for size, row in self.scored.items() if (spent := COSTS[cost](row))]

    @cached_property
    def curves(self) -> dict[str, Curve]:
        points = {cost: self.points(cost) for cost in COSTS}
        return {cost: Curve.through(own) for cost, own in points.items() if len({p.cost for p in own}) >= FEWEST_POINTS}

    @cached_property
    def check(self) -> RateCheck | None:
        """At the largest size."""
        row = self.rows[max(self.rows)]
        search = next((own.check for r in row.records if (own := r.setup.scaling) and own.check), None)
        if search is None or search.failure:
            return None
        rate, loss = row.first.training.train["lr"], math.log if self.metric != row.metric else float
        score = next((trial.score for trial in search.trials if trial.values["train.lr"] == rate), None)
        if (best := search.chosen) is None or best.score is None:
            return RateCheck(rate, None, None)
        return RateCheck(rate, best.values["train.lr"], None if score is None else 1 - loss(best.score) / loss(score))

    def at_best_rate(self, cost: str) -> Curve:
        """As if the largest size had had the rate that its check preferred."""
        *others, last = self.curves[cost].points
        gain = (self.check.gain or 0) if self.check and last.size == max(self.rows) else 0
        return Curve.through([*others, replace(last, losses={s: each * (1 - gain) for s, each in last.losses.items()})])


@dataclass(frozen=True)
class Contest:
    """Of two entrants, in one cost."""

    model: Series
    rival: Series
    cost: str
    saving: Saving | None
    p_value: float = 1.0
    growth_p_value: float = 1.0
    """Both are corrected for all pairs."""

    @cached_property
    def confounds(self) -> list[Confound]:
        """At every size that both have. Sizes need not be equal, since the curves are compared."""
        sizes = sorted(self.model.scored.keys() & self.rival.scored.keys(), reverse=True)
        rows = [(self.model.scored[size], self.rival.scored[size]) for size in sizes]
        rows = rows or [(self.model.scored[max(self.model.scored)], self.rival.scored[max(self.rival.scored)])]
        found = [each for pair in rows for each in confounds(*pair) if each.topic != "size"]
        return list({(each.topic, each.asked): each for each in reversed(found)}.values())


@dataclass(frozen=True)
class ScalingStudy:
    sweep: Sweep
    everyone: Sequence[Series]
    """As they were entered, with those that the user left out of the report."""

    @property
    def series(self) -> list[Series]:
        return [each for each in self.everyone if each.is_shown]

    @property
    def metric(self) -> str:
        return self.everyone[0].metric

    @property
    def rows(self) -> list[Row]:
        return [row for each in self.series for row in each.rows.values()]

    @property
    def others(self) -> list[Row]:
        """What `compare --sweep` ran at the same sizes."""
        return [row for table in self.sweep.points.values() for row in table.rows if not row.first.setup.scaling]

    @property
    def reference(self) -> Series:
        """Attention, or else the first."""
        by_model = (each for each in self.series if each.rows[max(each.rows)].first.spec.model.name == REFERENCE)
        return next(by_model, self.series[0])

    @cached_property
    def costs(self) -> list[str]:
        """Seconds mean something only on one kind of machine."""
        records = (record for row in self.rows for record in row.records if record.result)
        machines = {tuple(map(record.environment.get, _MACHINE)) for record in records}
        return [cost for cost in COSTS if cost != "seconds" or len(machines) == 1]

    @property
    def time_spread(self) -> float:
        """The slowest seed's time over the fastest's, at a typical size. All seeds do the same work."""
        return median([max(times) / min(times) for times in map(_times, self.rows) if len(times) > 1] or [1.0])

    @cached_property
    def contests(self) -> list[Contest]:
        return [each for cost in self.costs for each in self._in(cost) if each.model.is_shown and each.rival.is_shown]

    def _in(self, cost: str) -> Iterator[Contest]:
        fitted = [each for each in self.everyone if cost in each.curves]
        pairs = [(b, a) if a is self.reference else (a, b) for a, b in combinations(fitted, 2)]
        savings = {(model, rival): _saving(model, rival, cost) for model, rival in pairs}
        means = holm({pair: own.mean.p_value for pair, own in savings.items() if own}, len(fitted))
        trends = holm({pair: own.growth.p_value for pair, own in savings.items() if own and own.growth}, len(fitted))
        for pair, own in savings.items():
            yield Contest(*pair, cost, own, means.get(pair, 1.0), trends.get(pair, 1.0))


def _saving(model: Series, rival: Series, cost: str) -> Saving | None:
    """It must also hold had the largest sizes had their best rates."""
    found = saving(model.curves[cost], rival.curves[cost])
    if found and any(each.check and each.check.gain for each in (model, rival)):
        return found.joined(saving(model.at_best_rate(cost), rival.at_best_rate(cost)))
    return found


def scaling_studies(sweeps: Sequence[Sweep]) -> list[ScalingStudy]:
    studies = (ScalingStudy(sweep, _series(sweep)) for sweep in sweeps if sweep.field == "params")
    return [study for study in studies if study.series]


def _series(sweep: Sweep) -> list[Series]:
    """Several commands may have run one label in different ways, each of which is a series of its own."""
    placed = [
        (repr((row.first.label, _way(row))), (int(size), row, table))
        for size, table in sweep.points.items()
        for row in (*table.rows_as_entered, *table.hidden)
        if row.first.setup.scaling
    ]
    groups = list(group_by(placed).values())
    firsts = [group[0][1] for group in groups]
    counts = Counter(row.first.label for row in firsts)

    def label(row: Row) -> str:
        if counts[row.first.label] == 1:
            return row.label
        varied = varied_keys([_way(other) for other in firsts if other.first.label == row.first.label])
        return f"{row.first.label} ({', '.join(f'{name}={_way(row).get(name)}' for name in varied)})"

    return [
        Series(label(row), {size: own for size, own, _ in group}, _loss(table), all(row is not r for r in table.hidden))
        for group in groups
        for _, row, table in group[:1]
    ]


def _way(row: Row) -> dict[str, object]:
    record = row.first
    asked = {name: value for name, value in sorted(facts.asked(row).items()) if name != "params"}
    code = f"{record.spec.model.name} {record.spec.model.version}"
    return asked | {"preset": record.preset, "rate": f"×{scaling_of(row).factor:g}", "code": code}


def _loss(table: ResultsTable) -> str:
    return "nll" if table.metric.startswith("perplexity") else table.metric
