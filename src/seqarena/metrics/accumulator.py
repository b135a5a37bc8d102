"""Adds up several metrics over the batches of a split."""

from collections.abc import Sequence

from seqarena.core.batch import Scored
from seqarena.core.metric import Metric, Totals

_MAX_PARTS = 4096


class MetricAccumulator:
    def __init__(self, metrics: Sequence[Metric]) -> None:
        self._parts: dict[Metric, list[Totals]] = {metric: [] for metric in metrics}

    def add(self, scored: Scored) -> None:
        for metric, parts in self._parts.items():
            parts.append(metric.totals(scored))
            if len(parts) == _MAX_PARTS:
                parts[:] = [metric.merge(parts)]

    def totals(self) -> list[Totals]:
        """One for each metric, or none if nothing was added."""
        return [metric.merge(parts) for metric, parts in self._parts.items() if parts]

    def replace(self, totals: Sequence[Sequence[Totals]]) -> None:
        """Hold the `totals` of every process in place of its own."""
        for index, parts in enumerate(self._parts.values()):
            parts[:] = [each[index] for each in totals if each]

    def values(self) -> dict[str, float]:
        """Every metric that is defined on what was added."""
        values = {metric.name: metric.value(metric.merge(parts)) for metric, parts in self._parts.items()}
        return {name: value for name, value in values.items() if value is not None}

    def intervals(self) -> dict[str, tuple[float, float]]:
        intervals = {metric.name: metric.interval(metric.merge(parts)) for metric, parts in self._parts.items()}
        return {name: interval for name, interval in intervals.items() if interval is not None}
