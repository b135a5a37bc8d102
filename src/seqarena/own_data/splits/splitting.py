"""Deals examples into training, validation and test, the same way in every process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Bool, Int, Int8, Int64, Shaped
from numpy import ndarray

from seqarena.core.provenance import Provenance
from seqarena.core.registry import SPLITS
from seqarena.core.units import UnitKind
from seqarena.own_data.config import ShareConfig
from seqarena.tasks.base import fixed_permutation
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint

TRAIN, VALID, TEST = range(3)
LEFT_OUT, FURTHER = -1, -2
WITH_COPIES = "/copies=included"
"""Ends the name of the set that holds a whole split, where the split's own leaves copies out."""
SETS = (*SPLITS, *(split + WITH_COPIES for split in SPLITS))
COPIES_LEFT_OUT = {"copies": "left out"}
"""Joins the protocol, so that such a score never shares a table with one that includes them."""
Members = Int64[ndarray, " member"]
Parts = Int8[ndarray, " example"]


def marked(provenance: Provenance, copies: int) -> Provenance:
    """The fingerprint stays that of the whole split, by which stored runs know their data."""
    note = f"copies of what an earlier split holds are not scored ({copies:,})"
    return provenance.model_copy(update={"note": note}) if copies else provenance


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
    further: Mapping[str, Members] = field(default_factory=dict)
    """Sets such as test/length=N, whose examples belong to no split."""

    @cached_property
    def _members(self) -> dict[str, Members]:
        found = dict(self.further)
        for part, split in enumerate(SPLITS):
            found[split + WITH_COPIES] = whole = np.flatnonzero(self.parts == part)
            found[split] = whole if self.copies is None else whole[~self.copies[whole]]
        return found

    def members(self, name: str) -> Members:
        return self._members[name]

    def whole(self, name: str) -> Members:
        """Those of a set's split, with the copies."""
        return self._members[name.removesuffix(WITH_COPIES) + WITH_COPIES]

    def leaving_out(self, copies: Bool[ndarray, " example"]) -> Self:
        return replace(self, copies=copies if copies.any() else None)

    def copies_in(self, name: str) -> int:
        return len(self.whole(name)) - len(self.members(name))

    def provenance(self, name: str, content: str) -> Provenance:
        """`content` is the fingerprint of the whole split."""
        return marked(Provenance(origin="own", fingerprint=content), self.copies_in(name))

    def describe(self, unit: str) -> str:
        train, valid, test = (len(self.members(split)) for split in SPLITS)
        dealt = f"Split {self.how}: {train:,} {unit} to train on, {valid:,} to validate and {test:,} to test."
        rest = np.count_nonzero(self.parts != FURTHER) - train - valid - test
        return f"{dealt} Left out, since they {self.why_left_out}: {rest:,}." if rest else dealt


def by_group(codes: Int[ndarray, " example"], names: Sequence[str], what: str) -> Ordering:
    """By a hash of each name, so that the order of the rows does not matter."""
    keys = np.array([int(fingerprint(name)[:15], 16) for name in names])
    return Ordering(keys[codes], f"by {what}, each within one split", f"values of {what}", "groups")


def by_time(values: Shaped[ndarray, " example"], what: str) -> Ordering:
    return Ordering(values, f"by {what}", "times")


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
    if given is None:
        return Splits(cut(ordering, None, [shares.valid_share, shares.test_share], name), ordering.how, (), ordering)
    present = set(np.unique(given).tolist())
    if len(present) == 3:
        return Splits(given, "as the data says", ("valid_share", "test_share"), ordering)
    if TRAIN not in present or len(present) == 1:
        only = " and ".join(SPLITS[part] for part in present)
        raise InputError(f"{name} names splits, but only {only}. Give train and test.")
    parts, training = np.full(len(given), TEST, np.int8), given == TRAIN
    parts[training] = cut(ordering, training, [shares.valid_share], name)
    own = "as the data says" if TEST in present else "with the data's validation split as the test split"
    return Splits(parts, f"{own}, and validation held out of training {ordering.how}", ("test_share",), ordering)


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
