"""The bases of tasks that open each set of examples once, and keep it."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Generic, Protocol, TypeVar

from jaxtyping import Int64
from numpy import ndarray

from seqarena.core.batch import Batch
from seqarena.core.config import S
from seqarena.core.provenance import Provenance
from seqarena.core.task import BatchRequest
from seqarena.datasets.store import DataStore
from seqarena.tasks.base import IndexedTask, Indices
from seqarena.tasks.buckets import bucketed, longest_first
from seqarena.utils.caching import cached_method
from seqarena.utils.errors import InputError


class ExampleSet(Protocol):
    @property
    def provenance(self) -> Provenance: ...

    def __len__(self) -> int: ...


E = TypeVar("E", bound=ExampleSet)


class StoredTask(IndexedTask[S], Generic[S, E]):
    @abstractmethod
    def open(self, name: str) -> E: ...

    @cached_property
    def store(self) -> DataStore:
        return DataStore(self.resources.data_dir)

    @cached_method
    def examples(self, name: str) -> E:
        if not len(examples := self.open(name)):
            fix = "Give more data" if self.resources.path else "Name a folder with more of them with --data-dir"
            raise InputError(f"The examples are too few to leave one for the {name} split. {fix}.")
        return examples

    def provenance(self, split: str) -> Provenance:
        return self.examples(split).provenance

    def size(self, name: str) -> int:
        return len(self.examples(name))


class BucketedTask(StoredTask[S, E]):
    """Examples differ in length, so they are batched with others of about their own."""

    @abstractmethod
    def lengths(self, name: str, indices: Indices) -> Int64[ndarray, " batch"]:
        """Near enough for batching, and the same for every model."""

    def train_batches(self, request: BatchRequest) -> Sequence[Batch]:
        return [self.batch("train", self.train_indices(request))]

    def train_indices(self, request: BatchRequest) -> Indices:
        return bucketed(request, self.size("train"), partial(self.lengths, "train"))

    def eval_batches(self, name: str, batch_size: int, limit: int | None) -> Iterator[Batch]:
        batches = longest_first(self.within(name, limit), batch_size, partial(self.lengths, name))
        return (self.batch(name, indices).numbered(indices) for indices in batches)
