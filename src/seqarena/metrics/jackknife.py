"""How much each unit of a set moves each metric, from which reports get the set's sampling error."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from jaxtyping import Float64, Int64
from numpy import ndarray

from seqarena.core.batch import Scored
from seqarena.core.metric import Metric, Totals
from seqarena.core.units import Units

_MAX_PARTS = 16
_ROUNDING = 1e-10  # of a metric's value


class Jackknife:
    """Keeps the metrics' totals unit by unit."""

    def __init__(self, metrics: Sequence[Metric], units: Units) -> None:
        self.units = units
        self._parts: dict[Metric, dict[int, list[Totals]]] = {metric: defaultdict(list) for metric in metrics}

    @classmethod
    def of(cls, metrics: Sequence[Metric], set_name: str, units: Units) -> "Jackknife":
        """Further sets can be dozens, and are ranked by the first metric alone."""
        return cls(metrics[:1] if "/" in set_name else metrics, units)

    def add(self, scored: Scored, ids: Int64[ndarray, " target"]) -> None:
        present, parts_of_targets = np.unique(self.units.of(ids), return_inverse=True)
        for metric, by_unit in self._parts.items():
            found = metric.totals_by_part(scored, parts_of_targets, len(present))
            for unit, totals in zip(present.tolist(), found, strict=True):
                (parts := by_unit[unit]).append(totals)
                if len(parts) == _MAX_PARTS:
                    parts[:] = [metric.merge(parts)]

    def totals(self) -> list[dict[int, Totals]]:
        """For each metric, by unit."""
        return [{unit: m.merge(parts) for unit, parts in by_unit.items()} for m, by_unit in self._parts.items()]

    def replace(self, totals: Sequence[Sequence[dict[int, Totals]]]) -> None:
        """Hold the `totals` of every process in place of its own."""
        for index, by_unit in enumerate(self._parts.values()):
            by_unit.clear()
            for each in totals:
                for unit, part in each[index].items():
                    by_unit[unit].append(part)

    def deviations(self) -> dict[str, Float64[ndarray, " unit"]]:
        """Tukey's pseudo-values, centred. For a mean over equal units, each is its unit's mean less that of all."""
        return {
            metric.name: _deviations(metric, [by_unit[unit] for unit in sorted(by_unit)])
            for metric, by_unit in zip(self._parts, self.totals(), strict=True)
        }


def _deviations(metric: Metric, totals: Sequence[Totals]) -> Float64[ndarray, " unit"]:
    if len(totals) < 2:
        return np.zeros(1)
    before = list(accumulate(totals[:-1], lambda merged, part: metric.merge([merged, part])))
    after = list(accumulate(totals[:0:-1], lambda merged, part: metric.merge([part, merged])))[::-1]
    without = [after[0], *map(metric.merge, zip(before, after[1:], strict=False)), before[-1]]
    return pseudo_values(np.array([math.nan if (value := metric.value(rest)) is None else value for rest in without]))


def pseudo_values(values: Float64[ndarray, " unit"]) -> Float64[ndarray, " _unit"]:
    """From the values without each unit. A lone zero where the metric hangs on one, so that its error is unknown."""
    if not np.isfinite(values).all():
        return np.zeros(1)
    if np.ptp(values) <= _ROUNDING * np.abs(values).max() / len(values):
        return np.zeros(len(values))
    return (len(values) - 1) * (np.sum(values / len(values)) - values)
