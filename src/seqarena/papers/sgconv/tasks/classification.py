"""The bases of tasks that give one label to a whole sequence."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from jaxtyping import Float, Int64
from numpy import ndarray
from pydantic import Field

from seqarena.core.batch import Batch, Scored
from seqarena.core.config import Config, S
from seqarena.core.provenance import Provenance
from seqarena.core.signature import Classes, Signature, Tokens
from seqarena.core.task import BatchRequest
from seqarena.datasets.store import DataStore, MissingData
from seqarena.metrics.classification import ACCURACY
from seqarena.metrics.language import NLL
from seqarena.papers.sgconv.readers.examples import Examples, ExampleSource
from seqarena.tasks.base import IndexedTask, Indices, hold_out
from seqarena.tasks.buckets import bucketed, longest_first, padded_length
from seqarena.utils.errors import InputError


class Classification(IndexedTask[S]):
    metrics = (ACCURACY, NLL)
    in_random_order = True  # generated, or in the order of a hash
    classes: ClassVar[Sequence[str]]
    commonest: ClassVar[int] = 0
    """What the trivial baseline answers."""

    @abstractmethod
    def open(self, split: str) -> ExampleSource: ...

    @cached_property
    def store(self) -> DataStore:
        return DataStore(self.resources.data_dir)

    @cached_property
    def _opened(self) -> dict[str, ExampleSource]:
        return {}

    def examples(self, name: str) -> ExampleSource:
        split = name.partition("/")[0]
        if split not in self._opened:
            examples = self.open(split)
            if not len(examples):
                raise InputError(
                    f"The files are too few to leave an example for the {split} split. "
                    "Name a folder with more of the data set with --data-dir."
                )
            self._opened[split] = examples
        return self._opened[split]

    def provenance(self, split: str) -> Provenance:
        return self.examples(split).provenance

    def size(self, name: str) -> int:
        return len(self.examples(name))

    def examples_in(self, batch: Batch) -> int:
        return len(batch.targets)

    def baseline_scores(self, batch: Batch) -> Scored:
        loss = np.full(len(batch.targets), math.log(len(self.classes)))
        return Scored(batch, loss, np.full_like(batch.targets, self.commonest))

    def protocol(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json", exclude=set(self.settings.inactive()))

    def reply(self, outputs: Float[ndarray, "1 classes"]) -> dict[str, Any]:
        likeliest = {self.classes[label]: math.exp(outputs[0, label]) for label in np.argsort(-outputs[0])[:3]}
        return {"answer": next(iter(likeliest)), "probabilities": likeliest}


def part_of(training: Examples, split: str) -> Examples:
    """For training data that has no published validation split."""
    return training.select(hold_out(len(training))[split])


class TokenClassification(Classification[S]):
    """Examples differ in length, so they are batched with others of about their own."""

    vocabulary_size: ClassVar[int] = 256
    unit: ClassVar[str] = "bytes"
    paired: ClassVar[bool] = False

    @property
    @abstractmethod
    def max_length(self) -> int:
        """Whatever lies beyond it is cut off."""

    @property
    def signature(self) -> Signature:
        inputs, targets = Tokens(self.vocabulary_size), Classes(len(self.classes))
        return Signature(inputs, targets, self.max_length, causal=False, pooled=True, paired=self.paired)

    def batch(self, split: str, indices: Indices) -> Batch:
        rows, labels = self.examples(split).take(indices)
        lengths = np.array([min(len(row), self.max_length) for row in rows], np.int64)
        inputs = np.zeros((len(rows), min(padded_length(int(lengths.max())), self.max_length)), np.int64)
        for padded, row, length in zip(inputs, rows, lengths, strict=True):
            padded[:length] = row[:length]
        return Batch(inputs, labels, lengths=lengths)

    def _lengths(self, split: str, indices: Indices) -> Int64[ndarray, " batch"]:
        return self.examples(split).lengths(indices).max(axis=1).clip(max=self.max_length)

    def train_batches(self, request: BatchRequest) -> Sequence[Batch]:
        return [self.batch("train", bucketed(request, self.size("train"), partial(self._lengths, "train")))]

    def eval_batches(self, name: str, batch_size: int, limit: int | None) -> Iterator[Batch]:
        batches = longest_first(self.within(name, limit), batch_size, partial(self._lengths, name))
        return (self.batch(name, indices).numbered(indices) for indices in batches)

    def warnings(self, split: str) -> list[str]:
        examples = self.examples(split)
        if not isinstance(examples, Examples):
            return []  # a generator keeps within the length
        cut = examples.lengths(np.arange(len(examples))) > self.max_length
        share = f"{cut.sum():,} of the {cut.size:,} {split} sequences ({cut.mean():.1%})"
        return [f"{share} are cut off after {self.max_length:,} {self.unit}"] if cut.any() else []


class SourceConfig(Config):
    """For a task that can read the official files or generate its like."""

    source: Literal["official", "generated"] = "official"
    """official reads Long Range Arena's files; generated draws other examples by the same rules."""
    train_size: int = Field(96_000, ge=1, le=2_000_000)
    """Distinct training examples to generate."""
    eval_size: int = Field(2000, ge=1, le=1_000_000)
    """Examples to generate for the validation split, and for the test split."""

    official_only: ClassVar[tuple[str, ...]] = ()
    for_both: ClassVar[tuple[str, ...]] = ()
    """Every other field is the generator's."""

    def inactive(self) -> dict[str, str]:
        if self.source == "generated":
            return dict.fromkeys(self.official_only, "task.source=official")
        fields = (
            name for name in type(self).model_fields if name not in ("source", *self.official_only, *self.for_both)
        )
        return dict.fromkeys(fields, "task.source=generated")

    def size_of(self, split: str) -> int:
        return self.train_size if split == "train" else self.eval_size

    def departures(self) -> dict[str, tuple[int, int]]:
        """The settings of difficulty that differ, each with its published value, the default. Less is easier."""
        ignored = {*SourceConfig.model_fields, *self.official_only, *self.inactive()}
        return {
            name: (getattr(self, name), field.default)
            for name, field in type(self).model_fields.items()
            if name not in ignored and getattr(self, name) != field.default
        }


G = TypeVar("G", bound=SourceConfig)


class TwoSources(Classification[G]):
    @abstractmethod
    def read(self, split: str) -> ExampleSource: ...

    @abstractmethod
    def generate(self, split: str, size: int) -> ExampleSource: ...

    def open(self, split: str) -> ExampleSource:
        if self.settings.source == "generated":
            return self.generate(split, self.settings.size_of(split))
        try:
            return self.read(split)
        except MissingData as error:
            raise InputError(f"{error} Or train on generated examples, with --set task.source=generated.") from None

    def training_only(self, split: str) -> Sequence[str]:
        return () if split == "train" else ("train_size",)

    def warnings(self, split: str) -> list[str]:
        departures = self.settings.departures()
        changed = ", ".join(f"{name}={own} instead of {published}" for name, (own, published) in departures.items())
        easier = all(own < published for own, published in departures.values())
        kind = "an easier task than" if easier else "not the same task as"
        own = [f"this is {kind} the published one ({changed})"] if changed else []
        return own + super().warnings(split)
