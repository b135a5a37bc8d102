"""Ratios on parts of a set, kept unit by unit so that each has its sampling error."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float64, Int64
from numpy import ndarray

from seqarena.core.batch import Scored
from seqarena.core.units import MOST_UNITS
from seqarena.metrics.jackknife import pseudo_values
from seqarena.metrics.ratios import Ratio

Summands = Float64[ndarray, "metric 2 target"]
"""Of each metric's numerator and denominator."""
ByUnit = Float64[ndarray, "metric 2 unit"]


def summands(metrics: Sequence[Ratio], scored: Scored) -> Summands:
    return np.array([[metric.numerator(scored), metric.denominator(scored)] for metric in metrics], np.float64)


class PartTotals:
    def __init__(self, metrics: int, parts: int) -> None:
        self._totals = np.zeros((metrics, 2, parts, MOST_UNITS))

    def add(self, values: Summands, parts: Int64[ndarray, " target"], units: Int64[ndarray, " target"]) -> None:
        cells = parts * MOST_UNITS + units
        for totals, own in zip(self._totals.reshape(len(values) * 2, -1), values.reshape(-1, len(cells)), strict=True):
            totals += np.bincount(cells, own, len(totals))

    def gather(self, gather: Callable[[Any], list[Any]]) -> None:
        """Hold the totals of every process."""
        self._totals = np.sum(gather(self._totals), axis=0)

    def keep(self, units: Bool[ndarray, " unit"]) -> None:
        self._totals = self._totals[..., units]

    def __getitem__(self, part: int) -> ByUnit:
        return self._totals[:, :, part]


def ratio(totals: Float64[ndarray, "2 unit"]) -> Float64[ndarray, " sample"]:
    """On all units, and then without each in turn. Sums of these are estimates too."""
    whole = totals.sum(axis=1, keepdims=True)
    numerators, denominators = np.concatenate([whole, whole - totals], axis=1)
    with np.errstate(all="ignore"):
        return numerators / denominators


def value_and_deviations(metric: Ratio, ratios: Float64[ndarray, " sample"]) -> tuple[float, Float64[ndarray, " unit"]]:
    with np.errstate(all="ignore"):
        values = metric.transform(ratios)
    return float(values[0]), pseudo_values(values[1:])
