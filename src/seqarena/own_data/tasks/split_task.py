"""A task on a user's own splits, which scores no copy of what an earlier split holds, or else says that it does."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Bool, Shaped
from numpy import ndarray

from seqarena.core.config import S
from seqarena.core.registry import SPLITS
from seqarena.core.units import Units, grouped, independent, stretches, stretches_by
from seqarena.own_data.splits.splitting import COPIES_LEFT_OUT, WITH_COPIES, Splits
from seqarena.tasks.base import IndexedTask


class SplitTask(IndexedTask[S]):
    counted: ClassVar[str]
    """What is dealt into the splits, in the plural."""
    compared: ClassVar[str | None] = None
    """What `hashes` are of, if not of those."""

    @property
    @abstractmethod
    def splits(self) -> Splits: ...

    @abstractmethod
    def hashes(self, split: str) -> Shaped[ndarray, " item"]: ...

    @property
    def path(self) -> Path:
        assert self.resources.path is not None
        return self.resources.path

    def size(self, name: str) -> int:
        return len(self.splits.members(name))

    def eval_sets(self, split: str, limit: int | None) -> Sequence[str]:
        return (split, split + WITH_COPIES) if self.splits.copies_in(split) else (split,)

    def protocol(self) -> dict[str, Any]:
        return {} if self.splits.copies is None else dict(COPIES_LEFT_OUT)

    def units(self, name: str, limit: int | None) -> Units:
        """What splitting kept together stays together."""
        ordering, members = self.splits.ordering, self.splits.members(name)[:limit]
        if ordering is not None and ordering.originals is not None:
            return grouped(ordering.originals[members])
        if ordering is None or ordering.kind == "examples":
            return independent(len(members))
        keys = ordering.keys[members]
        if keys.min() == keys.max():
            return stretches(len(members))
        return grouped(keys) if ordering.kind == "groups" else stretches_by(keys)

    def warnings(self, split: str) -> list[str]:
        copies, total = self.splits.copies_in(split), len(self.splits.whole(split))
        left_out = (
            f"{copies:,} of the {total:,} {split} {self.counted} ({copies / total:.1%}) are duplicates of some in "
            f"{' or '.join(SPLITS[: SPLITS.index(split)])}, or overlap them, and are left out of the score"
        )
        return [left_out] * bool(copies) + self.duplicates(split)

    def among(self, split: str, other: "SplitTask[Any]", theirs: Sequence[str]) -> Bool[ndarray, " item"]:
        return np.isin(self.hashes(split), np.concatenate([other.hashes(name) for name in theirs]))

    def duplicates(self, split: str, trained_on: "SplitTask[Any] | None" = None) -> list[str]:
        """A warning, if an earlier split has some of this one: of the same data, or of the data `trained_on`."""
        earlier = SPLITS[: SPLITS.index(split)] if trained_on is None else SPLITS[:2]
        if not earlier or not (repeated := self.among(split, trained_on or self, earlier)).any():
            return []
        where = "the data that the weights come from" if trained_on else " or ".join(earlier)
        return [
            f"{repeated.sum():,} of the {len(repeated):,} {split} {self.compared or self.counted} "
            f"({repeated.mean():.1%}) are duplicates of some in {where}, which flatters the score"
        ]
