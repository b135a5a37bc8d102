"""The bases of tasks that give one label to a whole sequence."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from jaxtyping import Float, Int64
from numpy import ndarray
from pydantic import Field

from seqarena.core.batch import Batch, Scored
from seqarena.core.config import Config, S
from seqarena.core.prompting import Prompt
from seqarena.core.signature import Classes, Signature, Tokens
from seqarena.datasets.store import MissingData
from seqarena.metrics.classification import ACCURACY
from seqarena.metrics.language import NLL
from seqarena.papers.sgconv.common.examples import Examples, ExampleSource, Row
from seqarena.tasks.base import Indices, hold_out
from seqarena.tasks.buckets import padded_length
from seqarena.tasks.labels import guessing, likeliest
from seqarena.tasks.stored import BucketedTask, StoredTask
from seqarena.utils.errors import InputError


class Classification(StoredTask[S, ExampleSource]):
    metrics = (ACCURACY, NLL)
    in_random_order = True  # generated, or in the order of a hash
    classes: ClassVar[Sequence[str]]
    commonest: ClassVar[int] = 0
    """What the trivial baseline answers."""
    aids: ClassVar[tuple[str, ...]] = ()
    """The fields that change how training shows its examples, and nothing that is scored."""

    def examples_in(self, batch: Batch) -> int:
        return len(batch.targets)

    def baseline_scores(self, batch: Batch) -> Scored:
        return guessing(batch, len(self.classes), self.commonest)

    def protocol(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json", exclude={*self.settings.inactive(), *self.aids})

    def training_only(self, split: str) -> Sequence[str]:
        return self.aids

    def reply(self, outputs: Float[ndarray, "1 classes"]) -> dict[str, Any]:
        return likeliest(outputs, self.classes.__getitem__)


def part_of(training: Examples, split: str) -> Examples:
    """For training data that has no published validation split."""
    return training.select(hold_out(len(training))[split])


def left_out(kind: str, skipped: Sequence[str]) -> list[str]:
    """The warning about files that could not be read, if there are any."""
    named = ", ".join([*skipped[:3], "..."] if skipped[3:] else skipped)
    return [f"unreadable {kind} were left out, {len(skipped):,} in all: {named}"] if skipped else []


class TokenClassification(Classification[S], BucketedTask[S, ExampleSource]):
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
        return self.padded(*self.examples(split).take(indices))

    def padded(self, rows: Sequence[Row], labels: Int64[ndarray, " example"]) -> Batch:
        lengths = np.array([min(len(row), self.max_length) for row in rows], np.int64)
        inputs = np.zeros((len(rows), min(padded_length(int(lengths.max())), self.max_length)), np.int64)
        for padded, row, length in zip(inputs, rows, lengths, strict=True):
            padded[:length] = row[:length]
        return Batch(inputs, labels, lengths=lengths)

    def prompt_of(self, ids: bytes, expected: str | None = None) -> Prompt:
        note = f"Only the first {self.max_length:,} {self.unit} were read." if len(ids) > self.max_length else ""
        return Prompt(np.array(list(ids[: self.max_length]), np.int64), expected=expected, note=note)

    def lengths(self, name: str, indices: Indices) -> Int64[ndarray, " batch"]:
        return self.examples(name).lengths(indices).max(axis=1).clip(max=self.max_length)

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

    def open(self, name: str) -> ExampleSource:
        if self.settings.source == "generated":
            return self.generate(name, self.settings.size_of(name))
        try:
            return self.read(name)
        except MissingData as error:
            raise InputError(f"{error} Or train on generated examples, with --set task.source=generated.") from None

    def training_only(self, split: str) -> Sequence[str]:
        return self.aids if split == "train" else (*self.aids, "train_size")

    def warnings(self, split: str) -> list[str]:
        departures = {name: pair for name, pair in self.settings.departures().items() if name not in self.aids}
        changed = ", ".join(f"{name}={own} instead of {published}" for name, (own, published) in departures.items())
        easier = all(own < published for own, published in departures.values())
        kind = "an easier task than" if easier else "not the same task as"
        own = [f"this is {kind} the published one ({changed})"] if changed else []
        return own + super().warnings(split)
