"""What lets one metric serve both a run, which gives it batches, and `score`, which gives it a file's rows."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
from jaxtyping import Float64, Int, Shaped
from numpy import ndarray

from seqarena.core.batch import Scored
from seqarena.core.metric import Metric, Totals

Rows = dict[str, Shaped[ndarray, " row"]]
"""Named facts about each row's prediction, such as `correct` or `loss`. row_totals.py makes them."""
Values = Float64[ndarray, "*resample"]


@dataclass(frozen=True)
class Blocks:
    """Groups of rows, each of which is kept, left out or resampled as a whole."""

    of_row: Int[ndarray, " row"]
    count: int

    def sum(self, values: Shaped[ndarray, " row"] | None = None) -> Float64[ndarray, " block"]:
        """Without values, it counts the rows."""
        return np.bincount(self.of_row, values, self.count).astype(np.float64)


@dataclass(frozen=True)
class RowMetric(Metric):
    _: KW_ONLY
    needs: Literal["values", "labels", "ranks", "loss", "scores", "outputs", "symbols"] | None = None
    """What a file must hold. None for a metric that only tasks have, which `score --metric` does not offer."""
    reads: tuple[str, ...] = ()
    """Its keys in `Rows`."""
    count_key: str = ""
    """The key that counts a row's targets, where a row may have several."""

    @abstractmethod
    def block_totals(self, rows: Rows, blocks: Blocks) -> Float64[ndarray, "block total"]:
        """If their number depends on the data, those left off the end are zeros."""

    @abstractmethod
    def formula(self, totals: Totals) -> Values:
        """For any sum of `block_totals`, or for many sums at once. NaN where the metric is undefined."""

    def value(self, totals: Totals) -> float | None:
        with np.errstate(all="ignore"):
            return float(self.formula(totals))


@dataclass(frozen=True)
class FileMetric(RowMetric):
    """One that `score` offers and no task has."""

    def totals(self, scored: Scored) -> Totals:
        raise TypeError(f"{self.name} is computed from a whole file, and not from batches")
