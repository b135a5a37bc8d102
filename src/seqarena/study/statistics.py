"""Means and intervals across seeds."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import stdtrit


@dataclass(frozen=True)
class Estimate:
    mean: float
    half_width: float | None
    """Of the 95% interval; one seed gives none."""


def estimate(values: Sequence[float]) -> Estimate:
    """Student's t interval for the mean."""
    mean, count = statistics.fmean(values), len(values)
    if count == 1:
        return Estimate(mean, None)
    return Estimate(mean, float(stdtrit(count - 1, 0.975)) * statistics.stdev(values) / math.sqrt(count))
