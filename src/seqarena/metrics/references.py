"""What a set's score is read against: the baselines on the same targets, and the scores of the set's parts."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Int64
from numpy import ndarray

from seqarena.core.batch import Scored
from seqarena.core.metric import Metric
from seqarena.core.task import Task
from seqarena.core.units import Units
from seqarena.metrics.accumulator import MetricAccumulator
from seqarena.metrics.jackknife import Jackknife

# A run is at chance unless it goes this share of the way from the baseline to a perfect score.
_CHANCE_MARGIN = 0.05


def is_at_chance(metric: Metric, value: float, baseline: float) -> bool:
    gain = value - baseline if metric.higher_is_better else baseline - value
    return gain <= _CHANCE_MARGIN * abs(metric.perfect - baseline)


def finite(values: dict[str, float]) -> dict[str, float]:
    """JSON has no infinity, and a perplexity per word can overflow where the loss itself is sound."""
    return {name: value for name, value in values.items() if math.isfinite(value)}


class References:
    """Without `units`, as in validation, it keeps only the trivial baseline and the one to beat."""

    def __init__(self, task: Task[Any], name: str, units: Units | None) -> None:
        self._task, self._name, self._is_whole = task, name, units is not None
        self._scorers = dict(list(task.baselines().items())[: None if units else 1])
        self._trivial = MetricAccumulator(task.metrics)
        self._others = {text: MetricAccumulator(task.metrics) for text in self._scorers}
        self.jackknife = Jackknife(task.metrics[:1], units) if units and self._scorers else None
        """Of the baseline to beat."""
        self._parts: dict[str, Any] = defaultdict(float)

    def add(self, scored: Scored, ids: Int64[ndarray, " target"]) -> None:
        self._trivial.add(trivial := self._task.baseline_scores(scored.batch))
        others = [scorer(self._name, scored.batch) for scorer in self._scorers.values()]
        for accumulator, each in zip(self._others.values(), others, strict=True):
            accumulator.add(each)
        if self.jackknife:
            self.jackknife.add(others[0], ids)
        if self._is_whole and (ours := self._task.part_totals(self._name, scored)):
            theirs = [self._task.part_totals(self._name, each) for each in (next(iter(others), trivial), trivial)]
            for part, totals in ours.items():
                self._parts[part] += np.stack([totals, *(each[part] for each in theirs)])

    def gather(self, gather: Callable[[Any], list[Any]]) -> None:
        """Hold the totals of every process."""
        for accumulator in (self._trivial, *self._others.values()):
            accumulator.replace(gather(accumulator.totals()))
        if self.jackknife:
            self.jackknife.replace(gather(self.jackknife.totals()))
        everyone, self._parts = gather(dict(self._parts)), defaultdict(float)
        for part, totals in (item for parts in everyone for item in parts.items()):
            self._parts[part] += totals

    def fields(self, value: float) -> dict[str, Any]:
        """Those of a `Result` whose first metric has this value."""
        primary, trivial = self._task.metrics[0], self._trivial.values()
        others = {text: finite(accumulator.values()) for text, accumulator in self._others.items()}
        return {
            "baseline": next(iter(others.values()), finite(trivial)),
            "baselines": others if self._is_whole else {},
            "chance": finite(trivial) if others else None,
            "at_chance": is_at_chance(primary, value, trivial[primary.name]),
            "parts": {part: self._part(*totals.tolist()) for part, totals in self._parts.items() if totals[0, 0]},
        }

    def _part(self, *totals: list[float]) -> dict[str, Any]:
        own, baseline, chance = (
            finite({metric.name: total / count for metric, total in zip(self._task.metrics, sums, strict=False)})
            for count, *sums in totals
        )
        count = math.ceil(round(totals[0][0], 6))
        return {"count": count, "metrics": own, "baseline": baseline, "chance": chance}
