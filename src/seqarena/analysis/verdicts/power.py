"""What an undecided pair lacks, and how many fresh seeds would decide it."""

import math
from dataclasses import dataclass
from typing import Literal

from seqarena.analysis.verdicts.significance import FEWEST_SEEDS, PairwiseTest, seeds_to_rule_out_luck
from seqarena.analysis.verdicts.statistics import ALPHA, Difference, Error, quantile, total
from seqarena.experiment.config import MAX_SEEDS

Lacking = Literal["seeds", "test data"]

_POWER = 0.8
_MOST_SEEDS = 20  # a gap that needs more is seldom worth them, and is too roughly known to plan for
_MOST_GROWTH, _LEAST_GROWTH = 16, 4  # of a test set


@dataclass(frozen=True)
class Advice:
    lacking: Lacking
    seeds: int
    """For a new study. It must not reuse these seeds: testing again as seeds are added finds gaps that are luck."""
    growth: int = 1
    """How many times as large its test set should be."""
    detects: float | None = None
    """The least gap that it would probably find, where that is more than the gap seen."""


def advise(test_result: PairwiseTest, seeds: int, family: int) -> Advice | None:
    """`seeds` is the fewer of the pair's. None if the pair is decided, or if neither seeds nor data would help."""
    found, family = test_result.difference, max(family, 1)
    if test_result.verdict not in ("no detectable difference", "too few seeds to tell"):
        return None
    if test_result.ground in ("both at chance", "crashed") or found is None:
        return None
    if test_result.ground == "few units":
        return Advice("test data", max(seeds, FEWEST_SEEDS), _MOST_GROWTH)
    if test_result.ground in ("few seeds", "all or nothing"):
        return Advice("seeds", seeds_to_rule_out_luck(family))
    if not found.half_width:
        return None
    level, gap, test = ALPHA / family, abs(found.mean), found.of_test_set
    if test and test.size >= found.of_seeds and gap <= quantile(test.freedom, 1 - level / 2) * test.size:
        shortfall = min(_detectable(test, level) / gap if gap else math.inf, _MOST_GROWTH)
        return Advice("test data", seeds, max(_LEAST_GROWTH, min(math.ceil(shortfall**2), _MOST_GROWTH)))
    most = min(max(_MOST_SEEDS, 2 * seeds), MAX_SEEDS)
    for fresh in range(seeds + 1, most + 1):
        if _detectable(_error_with(found, seeds, fresh), level) <= gap:
            return Advice("seeds", fresh)
    return Advice("seeds", most, detects=_detectable(_error_with(found, seeds, most), level))


def _error_with(found: Difference, seeds: int, fresh: int) -> Error:
    return total(Error(found.of_seeds * math.sqrt(seeds / fresh), fresh - 1), found.of_test_set)


def _detectable(error: Error, level: float) -> float:
    return error.size * (quantile(error.freedom, 1 - level / 2) + quantile(error.freedom, _POWER))
