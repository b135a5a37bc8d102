"""Adds up several metrics over the batches of a split."""

from collections.abc import Sequence

from jaxtyping import Float64
from numpy import ndarray

from seqarena.core.batch import Scored
from seqarena.core.metric import Metric


class Tally:
    def __init__(self, metrics: Sequence[Metric]) -> None:
        self._metrics = metrics
        self._totals: dict[str, Float64[ndarray, " total"]] = {}

    def add(self, scored: Scored) -> None:
        for metric in self._metrics:
            self._totals[metric.name] = metric.totals(scored) + self._totals.get(metric.name, 0.0)

    def values(self) -> dict[str, float]:
        """Every metric that is defined on what was added."""
        values = {metric.name: metric.value(self._totals[metric.name]) for metric in self._metrics}
        return {name: value for name, value in values.items() if value is not None}

    def intervals(self) -> dict[str, tuple[float, float]]:
        intervals = {metric.name: metric.interval(self._totals[metric.name]) for metric in self._metrics}
        return {name: interval for name, interval in intervals.items() if interval is not None}
