"""Deals examples into training, validation and test, the same way in every process."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Int, Int8, Int64, Shaped
from numpy import ndarray

from seqarena.core.registry import SPLITS
from seqarena.core.units import UnitKind
from seqarena.own_data.config import ShareConfig
from seqarena.tasks.base import fixed_permutation
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint

TRAIN, VALID, TEST = range(3)
LEFT_OUT = -1
WITH_COPIES = "/copies=included"
"""Ends the name of the set that holds a whole split, where the split's own leaves copies out."""
SETS = (*SPLITS, *(split + WITH_COPIES for split in SPLITS))
Parts = Int8[ndarray, " example"]


@dataclass(frozen=True)
class Ordering:
    """Training takes the lowest keys and the test split the highest. Equal keys stay together."""

    keys: Shaped[ndarray, " example"]
    how: str
    unit: str
    kind: UnitKind = "stretches"
    """What is independent: any examples, those whose keys differ, or those whose keys lie far apart."""
    originals: Int64[ndarray, " example"] | None = None
    """Where examples are in a random order but for copies: the first of each one's copies."""


@dataclass(frozen=True)
class Splits:
    parts: Parts
    how: str
    shares_unused: tuple[str, ...] = ()
    ordering: Ordering | None = None
    copies: Bool[ndarray, " example"] | None = None
    """The held-out examples that are not scored, since an earlier split has them too; None if there are none."""
    why_left_out: str = "repeat part of another split"

    def members(self, name: str) -> Int64[ndarray, " member"]:
        inside = self.parts == SPLITS.index(name.removesuffix(WITH_COPIES))
        return np.flatnonzero(inside if self.copies is None or name.endswith(WITH_COPIES) else inside & ~self.copies)

    def copies_in(self, split: str) -> int:
        return 0 if self.copies is None else int(self.copies[self.parts == SPLITS.index(split)].sum())

    def describe(self, unit: str) -> str:
        counts = [len(self.members(split)) for split in SPLITS]
        return (
            f"Split {self.how}: {counts[0]:,} {unit} to train on, {counts[1]:,} to validate and {counts[2]:,} to test."
            + f" Left out, since they {self.why_left_out}: {len(self.parts) - sum(counts):,}."
            * (sum(counts) < len(self.parts))
        )


def by_group(codes: Int[ndarray, " example"], names: Sequence[str], what: str) -> Ordering:
    """By a hash of each name, so that the order of the rows does not matter."""
    keys = np.array([int(fingerprint(name)[:15], 16) for name in names])
    return Ordering(keys[codes], f"by {what}, each within one split", f"values of {what}", "groups")


def at_random(size: int, labels: Int[ndarray, " example"] | None = None) -> Ordering:
    """With labels, each is dealt in the same shares."""
    keys = fixed_permutation(size, key=0)
    if labels is None:
        return Ordering(keys, "at random", "examples", "examples")
    counts, order = np.bincount(labels), np.lexsort((keys, labels))
    ranks = np.empty(size)
    ranks[order] = np.arange(size) - np.repeat(np.cumsum(counts) - counts, counts)
    places = (ranks + 0.5) / counts[labels]
    within = Ordering(places, "at random within each label", "examples", "examples")
    return within if len(set(places[:99])) > 2 else at_random(size)


def assign_splits(ordering: Ordering, shares: ShareConfig, given: Parts | None, name: str) -> Splits:
    """`given` is the split that the data itself names for each example."""
    return replace(_deal(ordering, shares, given, name), ordering=ordering)


def _deal(ordering: Ordering, shares: ShareConfig, given: Parts | None, name: str) -> Splits:
    if given is None:
        return Splits(cut(ordering, None, [shares.valid_share, shares.test_share], name), ordering.how)
    present = set(np.unique(given).tolist())
    if len(present) == 3:
        return Splits(given, "as the data says", ("valid_share", "test_share"))
    if TRAIN not in present or len(present) == 1:
        raise InputError(
            f"{name} names splits, but only {' and '.join(SPLITS[p] for p in present)}. Give train and test."
        )
    parts, training = np.full(len(given), TEST, np.int8), given == TRAIN
    parts[training] = cut(ordering, training, [shares.valid_share], name)
    own = "as the data says" if TEST in present else "with the data's validation split as the test split"
    return Splits(parts, f"{own}, and validation held out of training {ordering.how}", ("test_share",))


def cut(ordering: Ordering, among: ndarray | None, held: Sequence[float], name: str) -> Parts:
    keys = ordering.keys if among is None else ordering.keys[among]
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    if len(counts) <= len(held):
        raise InputError(
            f"{name} has only {len(counts)} {ordering.unit}, too few to fill the training, validation and test splits. "
            "Give more data."
        )
    shares, end, edges = np.cumsum(counts) / len(keys), len(counts), []
    for number in reversed(range(len(held))):  # each split gets at least one key
        end = int(np.clip(np.abs(shares - (1 - sum(held[number:]))).argmin() + 1, number + 1, end - 1))
        edges.append(end)
    return np.searchsorted(edges[::-1], places, side="right").astype(np.int8)
