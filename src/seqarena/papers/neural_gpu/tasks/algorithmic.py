"""Length generalisation: train on short examples of an algorithm, and be exactly right on long ones."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count, islice, pairwise
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import BeforeValidator, Field, PositiveInt, field_validator

from seqarena.core.batch import Batch, Scored
from seqarena.core.config import Config, Fraction
from seqarena.core.provenance import Provenance
from seqarena.core.registry import SPLITS
from seqarena.core.signature import Classes, Signature, Tokens
from seqarena.core.task import BatchRequest, Task
from seqarena.metrics.classification import FULLY_CORRECT, SYMBOL_ACCURACY
from seqarena.papers.neural_gpu.tasks.algorithms import PAD, SYMBOLS, Ids, Operands, Problem
from seqarena.tasks.labels import guessing
from seqarena.tasks.lengths import listed_lengths
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint

Example = tuple[Ids, Ids]

LARGEST = 20_001
_LONG = 1000  # symbols; past this an example can cost seconds
_SYMBOLS_IN_A_BATCH = 16_384
_FIRST_STAGE = 6  # symbols
_SHORTEST_IN_CURRICULUM = 3


class AlgorithmicConfig(Config):
    length: int = Field(20, ge=2, le=1000)
    """The longest training example: digits in each operand for arithmetic, and otherwise symbols."""
    base: Literal[2, 4, 10] = 2
    """2, 4 or 10."""
    test_lengths: Annotated[tuple[int, ...], BeforeValidator(listed_lengths)] = (20, 25, 100, 200, 2000)
    """The lengths reported, in the same unit."""
    select_length: int | None = Field(None, ge=2, le=LARGEST)
    """The length of the validation examples; none selects inside the training range, at its end."""
    bins: int = Field(3, ge=1, le=64)
    """A step takes a batch from each of this many ranges of length. A curriculum takes one batch instead."""
    patterned: Fraction = 0.0
    """The share of training and validation examples that have long runs and carries."""
    valid_size: int = Field(128, ge=1, le=100_000)
    """Validation examples."""
    eval_size: int = Field(128, ge=1, le=100_000)
    """Random test examples at each length; each hard set has an eighth as many."""
    long_eval_size: PositiveInt = 32
    """The same, for lengths beyond 1,000 symbols."""

    @field_validator("test_lengths")
    @classmethod
    def _in_range(cls, lengths: tuple[int, ...]) -> tuple[int, ...]:
        if not all(2 <= length <= LARGEST for length in lengths):
            raise ValueError(f"each should be from 2 to {LARGEST:,}")
        return tuple(sorted(set(lengths)))


class Algorithmic(Task[AlgorithmicConfig]):
    """All outputs are due at once, and an example is right only if every position is, padding included."""

    config_class = AlgorithmicConfig
    metrics = (FULLY_CORRECT, SYMBOL_ACCURACY)
    baseline = "always answer padding"
    is_generated = has_curriculum = True
    problem: ClassVar[Problem]

    @property
    def unit(self) -> str:
        return "length" if self.problem.length(1) == 1 else "bits" if self.settings.base == 2 else "digits"

    @property
    def probed_lengths(self) -> Sequence[int]:
        settings = self.settings
        sizes = (settings.length, settings.select_length or settings.length, *settings.test_lengths)
        return [self.problem.length(size) for size in sizes]

    @property
    def signature(self) -> Signature:
        return Signature(Tokens(SYMBOLS), Classes(self.settings.base + 1), max(self.probed_lengths), causal=False)

    @property
    def reach(self) -> int:
        return self.signature.max_length

    @property
    def memory(self) -> None:
        """Training's examples are short, however long the test's are."""

    @property
    def validates_beyond_training(self) -> bool:
        return (self.settings.select_length or 0) > self.settings.length

    def provenance(self, split: str) -> Provenance:
        examples = self._examples(split)
        return Provenance(origin="generated", fingerprint=fingerprint(*(part for pair in examples for part in pair)))

    def train_batches(self, request: BatchRequest) -> Sequence[Batch]:
        generator = np.random.default_rng([0, request.seed, request.step])
        if request.stage is None:
            # Short examples are cheap and are where an algorithm is first found, so their ranges are narrower.
            shares = np.linspace(0, 1, self.settings.bins + 1) ** 1.3
            edges = self.problem.smallest + shares * (self.settings.length + 1 - self.problem.smallest)
            sizes = [int(generator.uniform(low, high)) for low, high in pairwise(edges)]
        else:
            sizes = [self._curriculum_size(generator, request.stage)]
        return [_batch([self._draw(generator, size, request.step) for _ in range(request.size)]) for size in sizes]

    def _curriculum_size(self, generator: Generator, stage: int) -> int:
        """The Neural GPU's: lengths lean towards a limit that rises a symbol a stage, and sometimes pass it."""
        longest = max(self.problem.length(self.settings.length), _SHORTEST_IN_CURRICULUM)
        limit = min(_FIRST_STAGE + stage, longest)
        length = generator.integers(_SHORTEST_IN_CURRICULUM, limit + 1)
        for chance, highest in ((0.6, limit), (0.25, longest)):
            if generator.random() < chance:
                length = max(length, generator.integers(_SHORTEST_IN_CURRICULUM, highest + 1))
        return max(s for s in range(1, self.settings.length + 1) if self.problem.length(s) <= length)

    def _draw(self, generator: Generator, size: int, step: int | None = None) -> Example:
        source = self.problem.patterned if generator.random() < self.settings.patterned else self.problem.random
        operands = source(generator, self.settings.base, size)
        if step is not None:
            operands = self._eased(generator, operands, step)
        return self.problem.encode(operands, self.settings.base, size)

    def _eased(self, generator: Generator, operands: Operands, step: int) -> Operands:
        """Training's operands at this step. Validation and test examples never pass through here."""
        return operands

    def eval_sets(self, split: str, limit: int | None) -> Sequence[str]:
        if split != "test":
            return (split,)
        by_length = [f"test/{self.unit}={size}" for size in self.settings.test_lengths]
        return ("test", *by_length, *(f"{name}/{kind}" for name in by_length for kind in self.problem.hard_sets))

    def _parse(self, name: str) -> tuple[int, str]:
        """A test set's size of example, and its kind if it is a hard one."""
        _, sized, kind = [*name.split("/"), "", ""][:3]
        return int(sized.partition("=")[2] or self.settings.length), kind

    def size(self, name: str) -> int:
        if not name.startswith("test"):
            return self.settings.valid_size
        size, kind = self._parse(name)
        examples = self.settings.long_eval_size if self.problem.length(size) > _LONG else self.settings.eval_size
        return math.ceil(examples / 8) if kind else examples

    def _examples(self, name: str) -> list[Example]:
        if name == "valid":
            return self._validation
        if name == "train":
            return list(islice(self._drawn("train", self.settings.length), self.size(name)))
        (size, kind), base, problem = self._parse(name), self.settings.base, self.problem
        stream = 1 + problem.hard_sets.index(kind) if kind else 0
        generator = np.random.default_rng([SPLITS.index("test"), size, stream])
        operands = (
            problem.hard(kind, index == 0, generator, base, size) if kind else problem.random(generator, base, size)
            for index in range(self.size(name))
        )
        return [problem.encode(each, base, size) for each in operands]

    def _drawn(self, split: str, size: int) -> Iterator[Example]:
        generator = np.random.default_rng([SPLITS.index(split), size])
        return (self._draw(generator, size) for _ in count())

    @cached_property
    def _validation(self) -> list[Example]:
        """Drawn like training examples, less any that a test set holds."""
        size, wanted = self.settings.select_length or self.settings.length, self.settings.valid_size
        rivals = (name for name in self.eval_sets("test", None) if self._parse(name)[0] == size)
        taken = {inputs.tobytes() for name in rivals for inputs, _ in self._examples(name)}
        candidates = islice(self._drawn("valid", size), 100 * wanted)
        examples = list(islice((pair for pair in candidates if pair[0].tobytes() not in taken), wanted))
        if len(examples) < wanted:
            raise InputError(
                f"At a length of {size} the test sets hold nearly every example, which leaves none to select on. "
                "Raise task.select_length, or lower task.eval_size."
            )
        return examples

    def eval_batches(self, name: str, batch_size: int, limit: int | None) -> Iterator[Batch]:
        examples = self._examples(name)[:limit]
        rows = max(1, min(4 * batch_size, _SYMBOLS_IN_A_BATCH // len(examples[0][0])))
        return (_batch(examples[start : start + rows]) for start in range(0, len(examples), rows))

    def count(self, batch: Batch) -> int:
        return len(batch.inputs)

    def baseline_scores(self, batch: Batch) -> Scored:
        return guessing(batch, self.settings.base + 1, PAD)

    def training_only(self, split: str) -> Sequence[str]:
        return ("bins", "patterned", "select_length", "valid_size") if split == "test" else ("bins",)

    def protocol(self) -> dict[str, Any]:
        return {
            "base": self.settings.base,
            "length": self.settings.length,
            "select_length": self.settings.select_length,
        }

    def training_range(self) -> dict[str, int]:
        return {self.unit: self.settings.length}

    def selection(self) -> str:
        size = self.settings.select_length or self.settings.length
        where = "beyond" if self.validates_beyond_training else "inside"
        return (
            f"Checkpoints were selected {where} the training range, on {self.settings.valid_size} separate examples "
            f"({self.unit}={size})."
        )


def _batch(examples: Sequence[Example]) -> Batch:
    inputs, targets = (np.stack(part) for part in zip(*examples, strict=True))
    return Batch(inputs, targets.ravel(), scored=np.ones(inputs.shape, dtype=bool))
