"""95% intervals and paired tests over rows. They are seeded, so the same file always gives the same figures."""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from jaxtyping import Bool, Float64
from numpy import ndarray

from seqarena.metrics.base import Blocks, RowMetric, Rows
from seqarena.metrics.ratios import Z, wilson_interval

RESAMPLES = 2000
MAX_BLOCKS = 1000

Interval = tuple[float, float]


@dataclass(frozen=True)
class PairedDifference:
    other: float
    difference: float
    """The first file's value less the other's."""
    interval: Interval | None
    p_value: float
    test: str


def _blocks(metric: RowMetric, rows: Rows) -> Blocks:
    """Rows assigned at random make independent blocks, so the cost of resampling does not grow with the file."""
    size = len(rows[metric.reads[0]])
    if "unit" in rows:  # a task's rows that are alike, such as neighbours in a text, stay together
        units, of_row = np.unique(rows["unit"], return_inverse=True)
        return Blocks(of_row, len(units))
    if size <= MAX_BLOCKS:
        return Blocks(np.arange(size), size)
    return Blocks(np.random.default_rng(0).integers(MAX_BLOCKS, size=size, dtype=np.int16), MAX_BLOCKS)


def _successes(metric: RowMetric, rows: Rows) -> Bool[ndarray, " row"] | None:
    """Whether each row is correct, if the metric is the share of those and the rows are independent."""
    first = rows[metric.reads[0]]
    independent = metric.count_key not in rows and "unit" not in rows
    return first if len(metric.reads) == 1 and first.dtype == bool and independent else None


@lru_cache(maxsize=2)
def _resamples(blocks: int) -> Float64[ndarray, "resample block"]:
    """How often each block is drawn."""
    draws = np.random.default_rng(1).integers(blocks, size=(RESAMPLES, blocks)) + blocks * np.arange(RESAMPLES)[:, None]
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(np.float64)


def _percentiles(values: Float64[ndarray, " resample"], blocks: int) -> Interval | None:
    """Widened as Student's interval is (Hesterberg 2015), since plain percentiles are too narrow for few rows."""
    defined, df = values[~np.isnan(values)], blocks - 1
    if not df or not len(defined):
        return None
    # Fisher's expansion of the t quantile spares each `score` the import of SciPy.
    t_quantile = Z + (Z**3 + Z) / (4 * df) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * df**2)
    tail = NormalDist().cdf(-t_quantile * math.sqrt(blocks / df))
    low, high = np.quantile(defined, [tail, 1 - tail]).tolist()
    # Rows that are all alike say nothing of the spread, so an interval of no width would mislead.
    return (low, high) if math.isfinite(low + high) and not math.isclose(low, high, rel_tol=1e-12) else None


def estimate_metric(metric: RowMetric, rows: Rows) -> tuple[float, Interval | None]:
    """The value is not finite where the metric is undefined."""
    if (correct := _successes(metric, rows)) is not None:
        return float(correct.mean()), wilson_interval(float(np.count_nonzero(correct)), len(correct))
    blocks = _blocks(metric, rows)
    with np.errstate(all="ignore"):
        totals = metric.block_totals(rows, blocks)
        resampled = metric.formula(_resamples(blocks.count) @ totals)
        return float(metric.formula(totals.sum(axis=0))), _percentiles(resampled, blocks.count)


def paired_test(metric: RowMetric, first: Rows, second: Rows) -> PairedDifference:
    """For predictions of the same rows, in the same order. The test is two-sided."""
    blocks = _blocks(metric, first)
    with np.errstate(all="ignore"):
        ours, theirs = _same_width(metric.block_totals(first, blocks), metric.block_totals(second, blocks))
        other = float(metric.formula(theirs.sum(axis=0)))
        difference = float(metric.formula(ours.sum(axis=0))) - other
        weights = _resamples(blocks.count)
        interval = _percentiles(metric.formula(weights @ ours) - metric.formula(weights @ theirs), blocks.count)
        if (correct := _successes(metric, first)) is not None and (rival := _successes(metric, second)) is not None:
            return PairedDifference(other, difference, interval, _mcnemar(correct, rival), "McNemar")
        swapped = np.random.default_rng(2).integers(2, size=weights.shape) @ (theirs - ours)
        permuted = metric.formula(ours.sum(axis=0) + swapped) - metric.formula(theirs.sum(axis=0) - swapped)
    as_extreme = np.count_nonzero(~(np.abs(permuted) < abs(difference) * (1 - 1e-9)))
    return PairedDifference(other, difference, interval, (1 + int(as_extreme)) / (1 + RESAMPLES), "permutation")


def _same_width(*totals: Float64[ndarray, "block _total"]) -> list[Float64[ndarray, "block total"]]:
    """One side may predict labels that the other never does."""
    width = max(each.shape[1] for each in totals)
    return [np.pad(each, ((0, 0), (0, width - each.shape[1]))) for each in totals]


def _mcnemar(first: Bool[ndarray, " row"], second: Bool[ndarray, " row"]) -> float:
    from scipy.special import bdtr  # slow to import

    won, lost = np.count_nonzero(first & ~second), np.count_nonzero(second & ~first)
    return min(1.0, 2 * float(bdtr(min(won, lost), won + lost, 0.5)))
