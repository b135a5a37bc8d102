"""Decides, for pairs of entrants on one task, which is better. docs/reports.md gives the rules and their limits.

`ranking.py` then makes a win `not comparable` if the winner had an advantage that nobody asked for.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, count
from math import comb
from typing import Literal

from seqarena.metrics.holm import holm
from seqarena.metrics.sampling_error import ALPHA, Deviations, Difference, difference

Verdict = Literal["better", "worse", "no detectable difference", "too few seeds to tell", "not comparable"]
DECIDED, UNDECIDED = ("better", "worse"), ("no detectable difference", "too few seeds to tell")
Reason = Literal["tested", "few seeds", "few units", "both at chance", "all or nothing", "failures forgiven", "crashed"]

# Two seeds that each either learn or fail would set identical models apart one time in eight.
MIN_SEEDS = 3


@dataclass(frozen=True)
class Sample:
    """One entrant's scores by seed, signed so that higher is better. A diverged run has an imputed score."""

    scores: Mapping[int, float]
    failures: frozenset[int] = frozenset()
    """The seeds that diverged or stayed at chance."""
    crashed: bool = False
    """Whether a run or a trial ended in an error, whose score nobody knows."""
    deviations: Deviations | None = None
    """None leaves the test set's error out."""

    @property
    def learned(self) -> list[float]:
        return [score for seed, score in self.scores.items() if seed not in self.failures]

    def winsorised(self) -> "Sample":
        """With its worst good run in place of each failure that lies below it."""
        worst = min(self.scores.keys() - self.failures, key=self.scores.__getitem__)
        source = {seed: worst if score < self.scores[worst] else seed for seed, score in self.scores.items()}
        found = self.deviations
        deviations = found and replace(found, by_seed={seed: found.by_seed[each] for seed, each in source.items()})
        return Sample({seed: self.scores[each] for seed, each in source.items()}, deviations=deviations)

    def minus(self, other: "Sample") -> Difference:
        both = (self.deviations, other.deviations) if self.deviations and other.deviations else None
        return difference(self.scores, other.scores, both)


@dataclass(frozen=True)
class PairwiseTest:
    verdict: Verdict
    """Of the pair's first entrant against its second."""
    reason: Reason
    difference: Difference | None
    p_value: float | None
    """Corrected; None where no test was made."""


@dataclass(frozen=True)
class _Test:
    reason: Reason
    difference: Difference | None
    p_value: float | None = None


def compare_pairs(
    samples: Sequence[Sample], pairs: Sequence[tuple[int, int]] | None = None
) -> dict[tuple[int, int], PairwiseTest]:
    """The correction is for every pair that could be tested, even where `pairs` asks for only some."""
    asked = combinations(range(len(samples)), 2) if pairs is None else pairs
    tests = {(a, b): _test(samples[a], samples[b]) for a, b in asked}
    made = {pair: test.p_value for pair, test in tests.items() if test.p_value is not None}
    corrected = holm(made, _testable(samples))
    return {(a, b): _conclude(test, corrected.get((a, b)), samples[a], samples[b]) for (a, b), test in tests.items()}


def family_size(samples: Sequence[Sample]) -> int:
    return comb(_testable(samples), 2)


def seeds_to_rule_out_luck(family: int) -> int:
    return next(seeds for seeds in count(MIN_SEEDS) if family * _all_or_nothing_p(seeds, seeds) <= ALPHA)


def _testable(samples: Sequence[Sample]) -> int:
    return sum(len(sample.scores) >= MIN_SEEDS for sample in samples)


def _test(first: Sample, second: Sample) -> _Test:
    if min(len(first.scores), len(second.scores)) < MIN_SEEDS:
        reason: Reason = (
            "crashed" if any(each.crashed and len(each.scores) < MIN_SEEDS for each in (first, second)) else "few seeds"
        )
        return _Test(reason, first.minus(second) if first.scores and second.scores else None)
    diff = first.minus(second)
    if not first.learned and not second.learned:
        return _Test("both at chance", diff, 1.0)
    # With no spread to go by, a few units may all favour one side by luck, as coins may all show heads.
    p_floor_of_units = 0.5 ** (diff.units - 1) if diff.units and not diff.half_width else 0.0
    trailing = second if diff.mean > 0 else first
    p_floor = _all_or_nothing_p(len(first.scores), len(second.scores))
    if p_floor_of_units > p_floor and (diff.mean or diff.units == 1):
        return _Test("few units", diff, p_floor_of_units)
    if (diff.half_width == 0 or not trailing.learned) and diff.p_value < p_floor:
        return _Test("all or nothing", diff, p_floor)
    # A failure widens the spread, and would so shield a model that loses even on its good seeds.
    if trailing.failures and len(trailing.learned) > 1:
        least = first.minus(second.winsorised()) if trailing is second else first.winsorised().minus(second)
        p_value = least.p_value if least.half_width else max(least.p_value, p_floor)
        if least.mean * diff.mean > 0 and p_value < min(diff.p_value, ALPHA):
            return _Test("failures forgiven", least, p_value)
    return _Test("tested", diff, diff.p_value)


def _all_or_nothing_p(first: int, second: int) -> float:
    """The highest chance that, of two identical models, one learns on all its seeds and the other on none."""
    share = first / (first + second)
    return 2 * share**first * (1 - share) ** second


def _conclude(test: _Test, p_value: float | None, first: Sample, second: Sample) -> PairwiseTest:
    diff = test.difference
    if diff is None or p_value is None:
        untested: Verdict = "not comparable" if test.reason == "crashed" else "too few seeds to tell"
        return PairwiseTest(untested, test.reason, diff, None)
    if p_value > ALPHA:
        verdict: Verdict = "too few seeds to tell" if test.reason == "all or nothing" else "no detectable difference"
        return PairwiseTest(verdict, test.reason, diff, p_value)
    if (first if diff.mean > 0 else second).crashed:
        return PairwiseTest("not comparable", "crashed", diff, None)
    return PairwiseTest("better" if diff.mean > 0 else "worse", test.reason, diff, p_value)
