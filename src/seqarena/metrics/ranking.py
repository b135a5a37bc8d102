"""How well a score sets the positive rows above the others: the area under the ROC curve, and average precision.

Neither is a sum over rows. So each row gives its share of the value and, to first order, its effect on the shares of
the others. Those effects add up to zero over the whole file, and make a resample's value right.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float64, Int64
from numpy import ndarray

from seqarena.core.metric import Totals
from seqarena.metrics.base import Blocks, FileMetric, Rows, Values

_READS = ("positive_score", "is_positive_target")


def _levels(rows: Rows) -> tuple[Int64[ndarray, " row"], Bool[ndarray, " row"], Float64[ndarray, "2 level"]]:
    """Each row's place among the distinct scores, from the lowest; and the negatives and positives at each."""
    scores, positive = (rows[key] for key in _READS)
    levels = np.unique(scores, return_inverse=True)[1]
    return levels, positive, np.stack([np.bincount(levels, side) for side in (~positive, positive)])


@dataclass(frozen=True)
class AreaUnderRoc(FileMetric):
    """By the placements of DeLong et al. (1988). A tie counts half."""

    def block_totals(self, rows: Rows, blocks: Blocks) -> Float64[ndarray, "block 4"]:
        levels, positive, counts = _levels(rows)
        below = (counts.cumsum(axis=1) - counts / 2) / counts.sum(axis=1, keepdims=True)
        shares = np.where(positive, below[0, levels], 0)
        effects = np.where(positive, 0, 1 - below[1, levels] - shares.sum() / counts[1].sum())
        return np.stack([blocks.sum(each) for each in (shares, positive, effects, ~positive)], axis=1)

    def formula(self, totals: Totals) -> Values:
        return (totals[..., 0] / totals[..., 1] + totals[..., 2] / totals[..., 3]).clip(0, 1)


@dataclass(frozen=True)
class AveragePrecision(FileMetric):
    """The mean over the positive rows of the precision at their score, without interpolation."""

    def block_totals(self, rows: Rows, blocks: Blocks) -> Float64[ndarray, "block 2"]:
        levels, positive, counts = _levels(rows)
        at_least = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
        precision, weight = at_least[1] / at_least.sum(axis=0), counts[1] / at_least.sum(axis=0)
        shares = positive * (precision + weight.cumsum())[levels] - (weight * precision).cumsum()[levels]
        return np.stack([blocks.sum(shares), blocks.sum(positive)], axis=1)

    def formula(self, totals: Totals) -> Values:
        return (totals[..., 0] / np.where(totals[..., 1] > 0, totals[..., 1], np.nan)).clip(0, 1)


AUROC = AreaUnderRoc("auroc", True, 1.0, needs="scores", reads=_READS)
AVERAGE_PRECISION = AveragePrecision("average_precision", True, 1.0, needs="scores", reads=_READS)
