"""Means, differences and ranks across seeds."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

from scipy.special import stdtr, stdtrit

ALPHA = 0.05
_MOST_FOR_SHAFFER = 50  # entrants; past it the multipliers are Holm's own
_ROUNDING = 1e-12  # of a score's size: 0.9 − 0.8 and 0.8 − 0.7 are the same difference


@dataclass(frozen=True)
class Estimate:
    mean: float
    half_width: float | None
    """Of the 95% interval; one seed gives none."""

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.half_width is None else (self.mean - self.half_width, self.mean + self.half_width)


@dataclass(frozen=True)
class Difference(Estimate):
    p_value: float
    """Two-sided and uncorrected."""
    paired: bool


def estimate(values: Sequence[float]) -> Estimate:
    """Student's t interval for the mean."""
    if len(values) == 1:
        return Estimate(values[0], None)
    return Estimate(fmean(values), _critical(len(values) - 1) * _standard_error(values))


def difference(first: Mapping[int, float], second: Mapping[int, float]) -> Difference:
    """`first` − `second`, each by seed: paired if their seeds are the same, or else Welch's, so that none is lost."""
    a, b, paired = list(first.values()), list(second.values()), first.keys() == second.keys()
    rounding = _ROUNDING * max(map(abs, a + b))
    mean = gap if abs(gap := fmean(a) - fmean(b)) > rounding else 0.0
    if min(len(a), len(b)) == 1:
        return Difference(mean, None, 1.0, paired)
    samples = [[first[seed] - second[seed] for seed in first]] if paired else [a, b]
    errors = [_standard_error(sample) for sample in samples]
    error = math.hypot(*errors)
    if error <= rounding:
        return Difference(mean, 0.0, float(mean == 0), paired)
    freedom = 1 / sum((own / error) ** 4 / (len(sample) - 1) for own, sample in zip(errors, samples, strict=True))
    return Difference(mean, _critical(freedom) * error, 2 * float(stdtr(freedom, -abs(mean) / error)), paired)


def correct(p_values: Sequence[float], entrants: int) -> list[float]:
    """Holm's step-down correction for all pairs of `entrants`, with Shaffer's (1986) multipliers.

    Equality is transitive: once one pair of three entrants differs, at most one pair can still be equal, and not two.
    Pairs whose p-values are not given count as 1.
    """
    corrected, highest, pairs = [1.0] * len(p_values), 0.0, math.comb(entrants, 2)
    possible = _equal_pairs(entrants) if entrants <= _MOST_FOR_SHAFFER else range(pairs + 1)
    for rejected, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        multiplier = possible[bisect_right(possible, pairs - rejected) - 1]
        corrected[index] = highest = min(1.0, max(highest, multiplier * p_values[index]))
    return corrected


@cache
def _equal_pairs(entrants: int) -> Sequence[int]:
    """The numbers of pairs that can be equal at once, rising."""
    sizes = range(1, entrants + 1)
    return sorted({math.comb(size, 2) + rest for size in sizes for rest in _equal_pairs(entrants - size)}) or [0]


def ranks(values: Sequence[float]) -> list[float]:
    """1 for the highest. Equal values share the mean of their places."""
    return [sum(other > value for other in values) + (values.count(value) + 1) / 2 for value in values]


def expected_best(scores: Sequence[float], higher_is_better: bool) -> list[float]:
    """For 1, 2, ... trials, the mean over every choice of that many of `scores` of the best among them."""
    ordered, total, curve = sorted(scores, reverse=higher_is_better), len(scores), []
    for trials in range(1, total + 1):
        expected, chance = 0.0, trials / total  # that the score at this place is the best of those chosen
        for place, score in enumerate(ordered[: total - trials + 1]):
            expected += chance * score
            chance *= (total - trials - place) / max(total - 1 - place, 1)
        curve.append(expected)
    return curve


def _standard_error(values: Sequence[float]) -> float:
    if min(values) == max(values):
        return 0.0
    mean, count = fmean(values), len(values)
    return math.hypot(*(value - mean for value in values)) / math.sqrt(count * (count - 1))


def _critical(freedom: float) -> float:
    return float(stdtrit(freedom, 1 - ALPHA / 2))
