"""The bases of tasks whose examples can be counted off: read from files, or generated."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from copy import copy
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Int64
from numpy import ndarray
from pydantic import Field

from seqarena.core.batch import Batch
from seqarena.core.config import Config, S
from seqarena.core.provenance import Provenance
from seqarena.core.registry import SPLITS
from seqarena.core.task import BatchRequest, Task
from seqarena.utils.hashing import fingerprint
from seqarena.utils.rolling_hash import ODD

Indices = Int64[ndarray, " batch"]

_FEISTEL_ROUNDS = 4


@lru_cache(maxsize=4)
def epoch_order(seed: int, epoch: int, size: int) -> Int64[ndarray, " size"]:
    return np.random.default_rng([seed, epoch]).permutation(size)


def shuffled(request: BatchRequest, size: int) -> Indices:
    """A step's share of an endless run of shuffled epochs. A batch may span the end of one."""
    epochs, offsets = np.divmod(request.step * request.size + np.arange(request.size), size)
    return np.concatenate([epoch_order(request.seed, int(e), size)[offsets[epochs == e]] for e in np.unique(epochs)])


def shuffled_without_memory(request: BatchRequest, size: int) -> Indices:
    """The same for more than is worth listing: a Feistel network, repeated until its result is in range."""
    epochs, places = np.divmod(request.step * request.size + np.arange(request.size, dtype=np.uint64), np.uint64(size))
    half, keys = np.uint64((size.bit_length() + 1) // 2), (epochs + np.uint64(1)) * ODD ^ np.uint64(request.seed)
    waiting = np.ones(request.size, bool)
    while waiting.any():
        left, right = np.divmod(places, np.uint64(1) << half)
        for turn in range(_FEISTEL_ROUNDS):
            mixed = (right ^ keys * ODD + np.uint64(turn)) * ODD
            left, right = right, left ^ (mixed ^ mixed >> np.uint64(32)) * ODD >> np.uint64(64) - half
        places = np.where(waiting, left << half | right, places)
        waiting &= places >= size
    return places.astype(np.int64)


def in_order(size: int, batch_size: int, limit: int | None) -> Iterator[Indices]:
    end = min(size, limit or size)
    return (np.arange(start, min(start + batch_size, end)) for start in range(0, end, batch_size))


def fixed_permutation(size: int, key: int) -> Int64[ndarray, " size"]:
    """The same in every process and release: NumPy promises never to change this generator."""
    return np.random.RandomState(key).permutation(size)


def hold_out(size: int) -> dict[str, Int64[ndarray, " _part"]]:
    """Split training data that has no published validation split: a fixed tenth is held out."""
    order = fixed_permutation(size, key=0)
    held = max(1, size // 10)
    return {"train": np.sort(order[held:]), "valid": order[:held]}


def spread_over(size: int, count: int) -> Int64[ndarray, " count"]:
    """One from each of `count` equal parts. Even steps could fall in with a rhythm such as yes, no, yes."""
    edges = np.arange(count + 1) * size // count
    return edges[:-1] + (np.random.RandomState(0).random_sample(count) * np.diff(edges)).astype(np.int64)


class Sampled(Task[S]):
    """A task whose first examples may be unlike the rest, as in a file that is sorted by label or by time."""

    in_random_order: ClassVar[bool] = False
    """True where the validation split is shuffled or drawn at random, so that any part of it is a fair sample."""
    spreads = False
    """Whether a limit takes a sample of the whole, and not the first."""

    def sampled(self, split: str, limit: int | None) -> Self:
        if self.in_random_order or limit is None or limit >= self.size(split):
            return self
        task = copy(self)
        task.spreads = True
        return task

    def within(self, name: str, limit: int | None) -> Int64[ndarray, " example"]:
        """The examples that a limit leaves."""
        count = self.scored_size(name, limit)
        return spread_over(self.size(name), count) if self.spreads else np.arange(count)


class IndexedTask(Sampled[S]):
    @abstractmethod
    def batch(self, split: str, indices: Indices) -> Batch: ...

    def train_batches(self, request: BatchRequest) -> Sequence[Batch]:
        return [self.batch("train", shuffled(request, self.size("train")))]

    def eval_batches(self, name: str, batch_size: int, limit: int | None) -> Iterator[Batch]:
        examples = self.within(name, limit)
        batches = (examples[places] for places in in_order(len(examples), batch_size, None))
        return (self.batch(name, indices).numbered(indices) for indices in batches)


class GeneratedConfig(Config):
    train_size: int = Field(1_000_000, ge=1, le=100_000_000)
    """Distinct training examples."""
    eval_size: int = Field(1000, ge=1, le=1_000_000)
    """Examples in the validation split, and in the test split."""


class GeneratedTask(IndexedTask[S]):
    """Each example comes from its own seed, made of its split and index, so every run sees the same splits."""

    in_random_order = is_generated = True

    def size(self, name: str) -> int:
        assert isinstance(self.settings, GeneratedConfig)
        return self.settings.train_size if name == "train" else self.settings.eval_size

    def training_only(self, split: str) -> Sequence[str]:
        return () if split == "train" else ("train_size",)

    def generators(self, name: str, indices: Indices) -> Iterator[np.random.Generator]:
        stream = SPLITS.index(name.partition("/")[0])
        # The words into which NumPy would cut [stream, index], which takes it longer than all the rest.
        words = np.stack([np.full(len(indices), stream), indices & 0xFFFFFFFF, indices >> 32], axis=1).astype(np.uint32)
        return (np.random.Generator(np.random.PCG64(each)) for each in words)

    def provenance(self, split: str) -> Provenance:
        # A few examples are enough to notice a NumPy whose generators have changed.
        sample = self.batch(split, np.arange(4))
        return Provenance(origin="generated", fingerprint=fingerprint(sample.inputs, sample.targets))
