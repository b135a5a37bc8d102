"""Correlations between real answers and targets. They keep every pair, since ranks cannot be added up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64, Int64
from numpy import ndarray

from seqarena.core.batch import Scored
from seqarena.core.metric import Metric


@dataclass(frozen=True)
class Correlation(Metric):
    of_ranks: bool

    def totals(self, scored: Scored) -> Float64[ndarray, " 2*target"]:
        assert scored.answers is not None
        return np.stack([scored.batch.targets.ravel(), scored.answers.ravel()], axis=1, dtype=np.float64).ravel()

    def totals_by_part(
        self, scored: Scored, parts: Int64[ndarray, " target"], count: int
    ) -> Sequence[Float64[ndarray, " _total"]]:
        pairs = self.totals(scored).reshape(len(parts), -1)
        return [pairs[parts == part].ravel() for part in range(count)]

    def merge(self, parts: Sequence[Float64[ndarray, " _total"]]) -> Float64[ndarray, " total"]:
        return np.concatenate(parts)

    def value(self, totals: Float64[ndarray, " total"]) -> float | None:
        """Undefined if all targets are equal. A constant answer tells nothing, so it gets 0 where SciPy gives NaN."""
        true, answered = totals[::2], totals[1::2]
        if not np.ptp(true):
            return None
        if not np.ptp(answered):
            return 0.0
        if self.of_ranks:
            from scipy.stats import rankdata  # slow to import

            true, answered = rankdata(true), rankdata(answered)
        return float(np.corrcoef(true, answered)[0, 1])


PEARSON = Correlation("pearson", True, 1.0, of_ranks=False)
SPEARMAN = Correlation("spearman", True, 1.0, of_ranks=True)
