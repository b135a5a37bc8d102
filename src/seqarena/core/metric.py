"""The contract of a metric."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64, Int64
from numpy import ndarray

from seqarena.core.batch import Scored

Totals = Float64[ndarray, "*resample _total"]


@dataclass(frozen=True)
class Metric(ABC):
    """Totals that add over batches and processes, and are divided or exponentiated once, at the end."""

    name: str
    higher_is_better: bool
    perfect: float
    """The value of a model that is never wrong."""

    @abstractmethod
    def totals(self, scored: Scored) -> Totals: ...

    def totals_by_part(self, scored: Scored, parts: Int64[ndarray, " target"], count: int) -> Sequence[Totals]:
        """The totals of each of `count` parts of a batch. A metric overrides this only to be faster."""
        return [self.totals(scored.part(parts == part)) for part in range(count)]

    def merge(self, parts: Sequence[Totals]) -> Totals:
        """The totals of several batches as one. A metric of ranks keeps every value instead of adding."""
        return np.sum(parts, axis=0)

    @abstractmethod
    def value(self, totals: Totals) -> float | None:
        """None where the metric is undefined, as a ratio over nothing is."""

    def interval(self, totals: Totals) -> tuple[float, float] | None:
        """The 95% interval that follows from the number of examples, for the metrics that have one."""
        return None
