"""Holm's step-down correction of the p-values of several tests."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TypeVar

_MAX_FOR_SHAFFER = 50  # entrants; past it the multipliers are Holm's own

Test = TypeVar("Test")


def holm(p_values: Mapping[Test, float], entrants: int | None = None) -> dict[Test, float]:
    """With `entrants`, the tests are of all their pairs, and the multipliers are Shaffer's (1986).

    Equality is transitive: once one pair of three entrants differs, at most one pair can still be equal, and not two.
    Pairs whose p-values are not given count as 1.
    """
    tests = len(p_values) if entrants is None else math.comb(entrants, 2)
    possible = range(tests + 1) if entrants is None or entrants > _MAX_FOR_SHAFFER else _equal_pairs(entrants)
    corrected, highest = dict(p_values), 0.0
    for rejected, test in enumerate(sorted(p_values, key=p_values.__getitem__)):
        multiplier = possible[bisect_right(possible, tests - rejected) - 1]
        corrected[test] = highest = min(1.0, max(highest, multiplier * p_values[test]))
    return corrected


@cache
def _equal_pairs(entrants: int) -> Sequence[int]:
    """The numbers of pairs that can be equal at once, rising."""
    sizes = range(1, entrants + 1)
    return sorted({math.comb(size, 2) + rest for size in sizes for rest in _equal_pairs(entrants - size)}) or [0]
