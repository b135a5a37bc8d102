"""95% intervals and paired tests over rows. They are seeded, so the same file always gives the same figures."""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from seqarena.metrics.exact import FULLY_CORRECT
from seqarena.scoring.measures import Blocks, Measure, Rows

RESAMPLES = 2000
_MOST_BLOCKS = 1000
_Z = NormalDist().inv_cdf(0.975)

Interval = tuple[float, float]


@dataclass(frozen=True)
class PairedDifference:
    other: float
    difference: float
    """The first file's value less the other's."""
    interval: Interval | None
    p_value: float
    test: str


def _blocks(measure: Measure, rows: Rows) -> Blocks:
    """Rows dealt at random make independent blocks, so the cost of resampling does not grow with the file."""
    size = len(rows[measure.reads[0]])
    if "unit" in rows:  # a task's rows that are alike, such as neighbours in a text, stay together
        units, of_row = np.unique(rows["unit"], return_inverse=True)
        return Blocks(of_row, len(units))
    if size <= _MOST_BLOCKS:
        return Blocks(np.arange(size), size)
    return Blocks(np.random.default_rng(0).integers(_MOST_BLOCKS, size=size, dtype=np.int16), _MOST_BLOCKS)


@lru_cache(maxsize=2)
def _resamples(blocks: int) -> Float64[ndarray, "resample block"]:
    """How often each block is drawn."""
    draws = np.random.default_rng(1).integers(blocks, size=(RESAMPLES, blocks)) + blocks * np.arange(RESAMPLES)[:, None]
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(np.float64)


def _percentiles(values: Float64[ndarray, " resample"], blocks: int) -> Interval | None:
    """Widened as Student's interval is (Hesterberg 2015), since plain percentiles are too narrow for few rows."""
    defined, freedom = values[~np.isnan(values)], blocks - 1
    if not freedom or not len(defined):
        return None
    student = _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)
    tail = NormalDist().cdf(-student * math.sqrt(blocks / freedom))
    low, high = np.quantile(defined, [tail, 1 - tail]).tolist()
    # Rows that are all alike say nothing of the spread, so an interval of no width would mislead.
    return (low, high) if math.isfinite(low + high) and not math.isclose(low, high, rel_tol=1e-12) else None


def estimate(measure: Measure, rows: Rows) -> tuple[float, Interval | None]:
    """The value is not finite where the metric is undefined."""
    if (right := measure.share(rows)) is not None:
        return float(right.mean()), FULLY_CORRECT.interval(np.array([np.count_nonzero(right), len(right)], float))
    blocks = _blocks(measure, rows)
    with np.errstate(all="ignore"):
        sums = measure.sums(rows, blocks)
        resampled = measure.value(_resamples(blocks.count) @ sums)
        return float(measure.value(sums.sum(axis=0))), _percentiles(resampled, blocks.count)


def compare(measure: Measure, first: Rows, second: Rows) -> PairedDifference:
    """For predictions of the same rows, in the same order. The test is two-sided."""
    blocks = _blocks(measure, first)
    with np.errstate(all="ignore"):
        ours, theirs = _alike(measure.sums(first, blocks), measure.sums(second, blocks))
        other = float(measure.value(theirs.sum(axis=0)))
        difference = float(measure.value(ours.sum(axis=0))) - other
        weights = _resamples(blocks.count)
        interval = _percentiles(measure.value(weights @ ours) - measure.value(weights @ theirs), blocks.count)
        if (right := measure.share(first)) is not None and (rival := measure.share(second)) is not None:
            return PairedDifference(other, difference, interval, _mcnemar(right & ~rival, rival & ~right), "McNemar")
        swapped = np.random.default_rng(2).integers(2, size=weights.shape) @ (theirs - ours)
        by_luck = measure.value(ours.sum(axis=0) + swapped) - measure.value(theirs.sum(axis=0) - swapped)
    as_large = np.count_nonzero(~(np.abs(by_luck) < abs(difference) * (1 - 1e-9)))
    return PairedDifference(other, difference, interval, (1 + int(as_large)) / (1 + RESAMPLES), "permutation")


def _alike(*sums: Float64[ndarray, "block _sum"]) -> list[Float64[ndarray, "block sum"]]:
    """One side may answer labels that the other never does, which widens each third of its sums."""
    width = max(part.shape[1] for part in sums)

    def widened(part: Float64[ndarray, "block _sum"]) -> Float64[ndarray, "block sum"]:
        thirds = part.reshape(len(part), 3, -1)
        return np.pad(thirds, ((0, 0), (0, 0), (0, width // 3 - thirds.shape[2]))).reshape(len(part), width)

    return [part if part.shape[1] == width else widened(part) for part in sums]


def _mcnemar(wins: ndarray, losses: ndarray) -> float:
    from scipy.special import bdtr  # slow to import

    won, lost = np.count_nonzero(wins), np.count_nonzero(losses)
    return min(1.0, 2 * float(bdtr(min(won, lost), won + lost, 0.5)))
