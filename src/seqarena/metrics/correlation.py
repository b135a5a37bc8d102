"""Correlations between real predictions and targets. A run keeps every pair, since ranks cannot be added up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64, Int64
from numpy import ndarray

from seqarena.core.batch import Scored
from seqarena.core.metric import Totals
from seqarena.metrics.base import Blocks, RowMetric, Rows, Values
from seqarena.metrics.ranks import average_ranks

_LEVELS = 60_000  # of rank, which `_reranking` tells apart
_PAIRS = ("true_value", "predicted_value")


@dataclass(frozen=True)
class Correlation(RowMetric):
    of_ranks: bool

    def totals(self, scored: Scored) -> Float64[ndarray, " 2*target"]:
        assert scored.answers is not None
        return np.stack([scored.batch.targets.ravel(), scored.answers.ravel()], axis=1, dtype=np.float64).ravel()

    def totals_by_part(self, scored: Scored, parts: Int64[ndarray, " target"], count: int) -> Sequence[Totals]:
        pairs = self.totals(scored).reshape(len(parts), -1)
        return [pairs[parts == part].ravel() for part in range(count)]

    def merge(self, parts: Sequence[Totals]) -> Totals:
        return np.concatenate(parts)

    def value(self, totals: Totals) -> float | None:
        y_true, y_pred = totals[::2], totals[1::2]
        if not np.ptp(y_true):
            return None
        rows = dict(zip(self.reads, (y_true, y_pred), strict=True))
        with np.errstate(all="ignore"):
            return super().value(self.block_totals(rows, Blocks(np.zeros(len(y_true), np.int64), 1))[0])

    def block_totals(self, rows: Rows, blocks: Blocks) -> Float64[ndarray, "block 7"]:
        """The count, five moments, and what resampling would add by changing the ranks."""
        x, y = (
            _standardise(average_ranks(rows[key]) if self.of_ranks else rows[key].astype(np.float64))
            for key in self.reads
        )
        counts, shifts = blocks.sum(), np.zeros(blocks.count)
        if self.of_ranks and blocks.count > 1:
            shifts = _reranking(x, y, blocks) + _reranking(y, x, blocks)
            shifts -= counts * shifts.sum() / len(x)
        products = (blocks.sum(a * b) for a, b in ((x, x), (y, y), (x, y)))
        return np.stack([counts, blocks.sum(x), blocks.sum(y), *products, shifts], axis=1)

    def formula(self, totals: Totals) -> Values:
        """Undefined if all targets are equal. A constant prediction tells nothing, so it gets 0 where SciPy has NaN."""
        _, x, y, xx, yy, xy, shift = np.moveaxis(totals / totals[..., :1], -1, 0)
        var_x, var_y = xx - x * x, yy - y * y
        spread = np.where(var_x > 1e-12, var_x, np.nan) * np.where(var_y > 1e-12, var_y, np.inf)
        return ((xy - x * y) / np.sqrt(spread) + shift).clip(-1, 1)


def _standardise(values: Float64[ndarray, " row"]) -> Float64[ndarray, " row"]:
    """In place."""
    values -= values[0]
    values /= np.ptp(values) or 1  # so that squares neither overflow nor vanish
    values -= values.mean()
    values /= np.sqrt(values @ values / len(values)) or 1
    return values


def _reranking(x: Float64[ndarray, " row"], y: Float64[ndarray, " row"], blocks: Blocks) -> Float64[ndarray, " block"]:
    """Drawing a row once more raises every rank above it. This is that effect on the correlation, to first order.

    Without it, the interval of a high correlation is too narrow.
    """
    if not (span := np.ptp(x)):
        return np.zeros(blocks.count)
    levels = ((x - x.min()) * (_LEVELS / span)).astype(np.uint16)
    counts = np.bincount(levels)
    pulls = np.bincount(levels, y) - (x @ y / len(x)) * np.bincount(levels, x)
    rank_spread = (len(x) - (counts[0] + counts[-1]) / 2) / span
    return blocks.sum(((pulls.sum() - pulls.cumsum() + pulls / 2) / rank_spread)[levels])


PEARSON = Correlation("pearson", True, 1.0, of_ranks=False, needs="values", reads=_PAIRS)
SPEARMAN = Correlation("spearman", True, 1.0, of_ranks=True, needs="values", reads=_PAIRS)
