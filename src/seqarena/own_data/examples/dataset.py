"""A user's data once it is read."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Int64, Shaped
from numpy import ndarray

from seqarena.own_data.splits.splitting import Splits
from seqarena.own_data.splits.stretch_hashes import of_sequences
from seqarena.own_data.tables.table import listed
from seqarena.utils.natural_order import in_natural_order

MAX_NUMBERS = 500_000_000
MAX_CLASSES = 10_000


def with_labels(classes: Sequence[str]) -> str:
    """Ends the sentence that tells a user what the goal is."""
    return f", with {len(classes):,} labels ({listed(classes, 6)})" if classes else ""


def numbered(labels: Sequence[str]) -> tuple[Int64[ndarray, " label"], list[str]]:
    """Each one's place among the classes, and those: in their natural order, whatever the order of the labels."""
    classes = in_natural_order(list(set(labels)))
    places = {label: place for place, label in enumerate(classes)}
    return np.array([places[label] for label in labels]), classes


def hash_texts(rows: Sequence[tuple[str, ...]], by_character: bool) -> Int64[ndarray, " example"]:
    """Case tells symbols apart, but not words."""
    return np.array([hash(row if by_character else tuple(map(str.casefold, row))) for row in rows])


@dataclass(frozen=True)
class Targets:
    values: Shaped[ndarray, "target ..."]
    classes: list[str]
    per_step: bool


@dataclass(frozen=True, kw_only=True)
class Dataset(ABC):
    targets: Shaped[ndarray, "target ..."]
    """Labels as places among `classes`, or rows of numbers."""
    classes: Sequence[str]
    """Empty for numbers."""
    splits: Splits
    protocol: dict[str, Any]
    cautions: Sequence[str] = ()
    unused: Sequence[str] = ()
    """Fields that could change nothing about it."""

    @property
    @abstractmethod
    def hashes(self) -> Shaped[ndarray, " example"]:
        """Of the inputs, by which copies are found."""

    @cached_property
    def baselines(self) -> dict[Any, Any]:
        """Those that were fitted, by the task's settings, so that the models of a command share them."""
        return {}


@dataclass(frozen=True, kw_only=True)
class LabelledTexts(Dataset):
    rows: Sequence[tuple[str, ...]]
    by_character: bool = False

    @cached_property
    def hashes(self) -> Int64[ndarray, " example"]:
        return hash_texts(self.rows, self.by_character)


@dataclass(frozen=True, kw_only=True)
class Sequences(Dataset):
    values: Shaped[ndarray, "step ..."]
    """Of all sequences, one after another: rows of numbers, or tokens. NaN where a gap opens a sequence."""
    lengths: Int64[ndarray, " sequence"]
    features: Sequence[str]
    per_step: bool = False
    """Whether each step has a target, and not each sequence."""
    ahead: bool = False
    """Whether a target must be predicted from earlier steps alone."""
    targets_at: tuple[int, ...] = ()
    """Which of the features are the targets' own past values, if all are there."""
    missing: Bool[ndarray, "step target"] | None = None
    """The targets that were filled in, and so are neither learnt nor scored."""
    marked: tuple[int, ...] = ()
    """The features that have gaps in training. The last features say where, one for each."""
    names: Sequence[str] = ()
    """Of the sequences, where the data has any."""

    @property
    def longest_in_splits(self) -> int:
        return int(np.delete(self.lengths, [i for members in self.splits.further.values() for i in members]).max())

    @cached_property
    def starts(self) -> Int64[ndarray, " sequence"]:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def hashes(self) -> Shaped[ndarray, " sequence"]:
        return of_sequences(self.values, self.lengths)

    def sequence(self, index: int, limit: int | None = None) -> Shaped[ndarray, "length ..."]:
        return self.values[self.starts[index] : self.starts[index] + self.lengths[index]][:limit]
