"""What the probe tasks share: rows of tokens, each from a seed of its own, with targets at some positions."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, ClassVar, TypeVar

import numpy as np
from jaxtyping import Float, Int64
from numpy import ndarray
from numpy.random import Generator
from pydantic import Field

from seqarena.core.batch import Batch, Scored, pad_rows
from seqarena.core.metric import Metric
from seqarena.core.prompting import Answerable, Prompt
from seqarena.core.task import BatchRequest
from seqarena.metrics.classification import ACCURACY
from seqarena.tasks.base import Indices
from seqarena.tasks.labels import guessing
from seqarena.tasks.lengths import GradedConfig, GradedTask
from seqarena.utils.errors import InputError

Ids = Int64[ndarray, " length"]
Example = tuple[Ids, Ids]
"""The inputs, and the target at each of their positions."""

UNSCORED = -1
_ENDLESS = 1_000_000  # the training examples that are exported or scored, where there is no end of them


class ProbeConfig(GradedConfig):
    train_size: int | None = Field(None, ge=1, le=100_000_000)  # type: ignore[assignment]
    """Distinct training examples; none draws fresh ones at every step."""


P = TypeVar("P", bound=ProbeConfig)


def unscored(length: int) -> Ids:
    return np.full(length, UNSCORED)


class Probe(GradedTask[P], Answerable):
    metrics: Sequence[Metric] = (ACCURACY,)
    wants_causal = True
    input_form: ClassVar[str] = 'tokens as whole numbers, up to where the answer is due, as in "3 9 5 12 3"'

    @abstractmethod
    def example(self, generator: Generator, length: int, training: bool) -> Example: ...

    def trivial_answers(self, batch: Batch) -> Int64[ndarray, " target"] | int:
        return 0

    def draw_length(self, name: str, generator: Generator) -> int:
        return self.length_of(name)

    def examples(self, name: str, indices: Indices) -> list[Example]:
        generators = self.generators(name, indices)
        return [self.example(each, self.draw_length(name, each), name == "train") for each in generators]

    def batch(self, split: str, indices: Indices) -> Batch:
        rows, answers = zip(*self.examples(split, indices), strict=True)
        (inputs, lengths), targets = pad_rows(rows), np.concatenate(answers)
        scored = np.arange(inputs.shape[1]) < lengths[:, None]
        scored[scored.copy()] = is_due = targets != UNSCORED
        return Batch(inputs, targets[is_due], scored, lengths if lengths.min() < lengths.max() else None)

    def size(self, name: str) -> int:
        return super().size(name) or _ENDLESS

    def train_batches(self, request: BatchRequest) -> Sequence[Batch]:
        if self.settings.train_size is not None:
            return super().train_batches(request)
        fresh = np.random.default_rng([request.seed, request.step]).integers(2**62, size=request.size)
        return [self.batch("train", fresh)]

    def baseline_scores(self, batch: Batch) -> Scored:
        return guessing(batch, self.signature.targets.size, self.trivial_answers(batch))

    def training_only(self, split: str) -> Sequence[str]:
        return (*super().training_only(split), *(() if split == "train" else ("dense_targets", "shortest")))

    def typed(self, text: str) -> Ids:
        with suppress(ValueError, OverflowError):
            if len(tokens := np.array([int(word) for word in text.replace(",", " ").split()], np.int64)):
                if 0 <= tokens.min() <= tokens.max() < (size := self.signature.inputs.size):
                    return tokens
                raise InputError(f"This task's tokens are whole numbers from 0 to {size - 1:,}. Give only those.")
        raise self.unreadable(text)

    def prompt(self, text: str) -> Prompt:
        return Prompt(self.typed(text))

    def reply(self, outputs: Float[ndarray, "read size"]) -> dict[str, Any]:
        return {"answer": " ".join(map(str, outputs.argmax(axis=1)))}
