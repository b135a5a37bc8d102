"""A split that is drawn a block at a time, when an example of that block is first needed."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, Generic, TypeVar

import numpy as np
from jaxtyping import Int64
from numpy import ndarray

from seqarena.core.provenance import Provenance
from seqarena.core.registry import SPLITS
from seqarena.papers.sgconv.common.examples import Row
from seqarena.tasks.base import Indices
from seqarena.utils.caching import cached_method
from seqarena.utils.hashing import fingerprint

Item = TypeVar("Item")


class Generated(ABC, Generic[Item]):
    """Each block has its own seed, made of its split and number, so an example does not depend on a split's size."""

    block_size: ClassVar[int]

    def __init__(self, split: str, size: int) -> None:
        self._stream, self._size = SPLITS.index(split), size

    @abstractmethod
    def draw(self, generator: np.random.Generator, count: int) -> list[Item]: ...

    @abstractmethod
    def present(self, items: Sequence[Item]) -> tuple[list[Row], Int64[ndarray, " example"]]:
        """The rows and labels of what was drawn."""

    def __len__(self) -> int:
        return self._size

    def take(self, indices: Indices) -> tuple[list[Row], Int64[ndarray, " example"]]:
        return self.present(self.items(indices))

    def items(self, indices: Indices) -> list[Item]:
        return [self._block(index // self.block_size)[index % self.block_size] for index in indices.tolist()]

    @cached_method
    def _block(self, number: int) -> list[Item]:
        return self.draw(np.random.default_rng([self._stream, number]), self.block_size)

    @cached_property
    def provenance(self) -> Provenance:
        # A few examples are enough to notice a NumPy whose generators have changed.
        rows, labels = self.present(self.draw(np.random.default_rng([self._stream, 0]), 4))
        return Provenance(origin="generated", fingerprint=fingerprint(*rows, labels))
