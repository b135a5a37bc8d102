"""A column once it is read: a value, or a list of values, in each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Int, Int64, Shaped
from numpy import ndarray


def places_in(starts: Int[ndarray, " span"], lengths: Int[ndarray, " span"]) -> Int64[ndarray, " place"]:
    """Those of each span, one span after another."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


@dataclass(frozen=True)
class Column:
    values: Shaped[ndarray, " value"]
    """Those of all rows, one after another."""
    lengths: Int[ndarray, " row"] | None = None
    """How many values each row has; None where cells are not lists."""
    width: int | None = None
    """For lists of lists, the size of the innermost."""

    @classmethod
    def of(cls, array: Shaped[ndarray, "row ..."]) -> "Column":
        lengths = np.full(len(array), array[0].size, np.int32) if array.ndim > 1 else None
        return cls(array.ravel(), lengths, array.shape[-1] if array.ndim > 2 else None)

    @classmethod
    def joined(cls, parts: Sequence["Column"]) -> "Column":
        lists = any(part.lengths is not None for part in parts)
        lengths = np.concatenate([part.sizes for part in parts]) if lists else None
        return cls(np.concatenate([part.values for part in parts]), lengths, parts[0].width)

    def __len__(self) -> int:
        return len(self.values if self.lengths is None else self.lengths)

    @property
    def sizes(self) -> Int[ndarray, " row"]:
        return np.broadcast_to(np.int32(1), len(self)) if self.lengths is None else self.lengths

    @cached_property
    def starts(self) -> Int64[ndarray, " row"]:
        return np.cumsum(self.sizes, dtype=np.int64) - self.sizes

    @cached_property
    def size(self) -> int | None:
        """How many values a row has, if all have the same number."""
        return None if np.ptp(self.sizes) else int(self.sizes[0])

    def row_of(self, index: int) -> int:
        return int(np.searchsorted(self.starts, index, side="right")) - 1

    def take(self, rows: Int[ndarray, " taken"]) -> "Column":
        lengths = None if self.lengths is None else self.lengths[rows]
        if lengths is None or self.size:
            return Column(self.values.reshape(len(self), -1)[rows].ravel(), lengths, self.width)
        return Column(self.values[places_in(self.starts[rows], lengths)], lengths, self.width)

    def sums(self, amounts: Shaped[ndarray, " value"]) -> Shaped[ndarray, " row"]:
        """Add up, for each row, something that is known of each value."""
        return amounts if self.lengths is None else np.add.reduceat(amounts, self.starts, dtype=np.float64)
