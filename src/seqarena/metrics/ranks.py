"""Ranks, for Spearman's correlation and for a model's mean rank across tasks."""

import numpy as np
from jaxtyping import Float64, Shaped
from numpy import ndarray

_AT_ONCE = 1 << 20


def average_ranks(values: Shaped[ndarray, " row"]) -> Float64[ndarray, " row"]:
    """As scipy.stats.rankdata, which is too slow to import for `score`, and takes more memory."""
    order, ranks = np.argsort(values), np.empty(len(values))
    ordered = values[order]
    if np.isnan(ordered[-1]):
        return np.full(len(values), np.nan)
    for start in range(0, len(values), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        ranks[order[part]] = np.searchsorted(ordered, ordered[part]) + np.searchsorted(ordered, ordered[part], "right")
    ranks += 1
    ranks /= 2
    return ranks
