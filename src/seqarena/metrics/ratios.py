"""Metrics that are one sum divided by another."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float64, Int64
from numpy import ndarray
from numpy.typing import ArrayLike

from seqarena.core.batch import Scored
from seqarena.core.metric import Totals
from seqarena.metrics.base import Blocks, RowMetric, Rows, Values

Summands = Callable[[Scored], ArrayLike]
"""Values whose sum is a batch's share of a numerator or denominator: at best, one for each target."""

Z = 1.959963984540054  # the normal distribution's 97.5th percentile


@dataclass(frozen=True)
class Ratio(RowMetric):
    """In a file, it `reads` the numerator, and then the denominator if that is not the number of targets."""

    numerator: Summands
    denominator: Summands
    transform: Callable[[Values], Values] = np.asarray

    def totals(self, scored: Scored) -> Float64[ndarray, "2"]:
        return np.array([np.sum(part(scored), dtype=np.float64) for part in (self.numerator, self.denominator)])

    def totals_by_part(self, scored: Scored, parts: Int64[ndarray, " target"], count: int) -> Sequence[Totals]:
        summands = [np.asarray(part(scored)) for part in (self.numerator, self.denominator)]
        if any(each.shape != parts.shape for each in summands):
            return super().totals_by_part(scored, parts, count)
        return list(np.stack([Blocks(parts, count).sum(each) for each in summands], axis=1))

    def block_totals(self, rows: Rows, blocks: Blocks) -> Float64[ndarray, "block 2"]:
        numerator, denominator = (*self.reads, self.count_key)[:2]
        return np.stack([blocks.sum(rows[numerator]), blocks.sum(rows.get(denominator))], axis=1)

    def formula(self, totals: Totals) -> Values:
        return self.transform(totals[..., 0] / totals[..., 1])

    def value(self, totals: Float64[ndarray, "2"]) -> float | None:
        return super().value(totals) if totals[1] else None


@dataclass(frozen=True)
class Proportion(Ratio):
    """A share of independent examples, which therefore has an interval."""

    def interval(self, totals: Float64[ndarray, "2"]) -> tuple[float, float]:
        return wilson_interval(*totals.tolist())


def wilson_interval(hits: float, count: float) -> tuple[float, float]:
    """It stays sound at 0 and at 1. SciPy has it only in scipy.stats, which is too slow to import for `score`."""
    centre = (hits + Z**2 / 2) / (count + Z**2)
    half = Z * math.sqrt(hits * (count - hits) / count + Z**2 / 4) / (count + Z**2)
    return (centre - half if hits else 0.0), (centre + half if hits < count else 1.0)


def losses(scored: Scored) -> Float64[ndarray, " target"]:
    return scored.loss


def targets(scored: Scored) -> Bool[ndarray, " target"]:
    return np.ones(len(scored.loss), dtype=bool)


def examples(scored: Scored) -> Bool[ndarray, " target"]:
    """Each row counts at its first target."""
    rows, _ = scored.batch.places
    return np.diff(rows, prepend=-1) != 0


def fact(name: str) -> Summands:
    return lambda scored: scored.batch.facts[name]
