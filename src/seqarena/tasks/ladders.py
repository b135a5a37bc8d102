"""Ladders: one run trains on a mixture of difficulties, and is scored on each of them and on harder ones.

Easy rungs start the learning, so seeds agree. Hard ones are beyond most layers, so scores differ.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from jaxtyping import Int64, Shaped
from numpy import ndarray
from numpy.random import Generator
from pydantic import model_validator

from seqarena.core.batch import Batch, Scored
from seqarena.core.metric import Metric
from seqarena.core.task import BatchRequest, Resources, Task
from seqarena.tasks.base import Indices, in_order
from seqarena.tasks.lengths import LONGEST, GradedConfig, GradedTask, Lengths

HARD_PART = 4
"""Where most positions are easy, a ladder scores only the hardest quarter."""
_WITHOUT_GRADIENTS = 4  # times as many positions fit in a batch that is only scored


class LadderConfig(GradedConfig):
    unit: ClassVar[str] = "length"
    """What a rung counts. It names the rung's set, as in test/pairs=16."""
    length_of_a_unit: ClassVar[int] = 1
    replaced_by_rungs: ClassVar[tuple[str, ...]] = ()

    rungs: Lengths = ()
    """Train on a mixture of these difficulties, score each, and rank by the mean; none for one length."""
    test_rungs: Lengths = ()
    """Harder rungs, which are scored too and never trained on."""

    @property
    def ladder(self) -> tuple[int, ...]:
        return (*self.rungs, *self.test_rungs) if self.rungs else ()

    def inactive(self) -> dict[str, str]:
        if not self.rungs:
            return super().inactive() | {"test_rungs": "task.rungs"}
        return dict.fromkeys(("length", "test_lengths", "train_size", *self.replaced_by_rungs), "task.rungs=none")

    def lengths_by_field(self) -> dict[str, Sequence[int]]:
        return {} if self.rungs else super().lengths_by_field()

    @model_validator(mode="after")
    def _can_be_climbed(self) -> Self:
        if self.rungs and self.test_rungs and self.test_rungs[0] <= self.rungs[-1]:
            raise ValueError(f"task.test_rungs should all lie above the highest of task.rungs, {self.rungs[-1]:,}")
        for rung in self.ladder:
            length = rung * self.length_of_a_unit
            if obstacle := f"it would take over {LONGEST:,} positions" if length > LONGEST else self.obstacle(length):
                raise ValueError(f"task.{'test_' * (rung not in self.rungs)}rungs cannot hold {rung:,}: {obstacle}")
        return self


L = TypeVar("L", bound=LadderConfig)


class LadderTask(GradedTask[L]):
    """Without `task.rungs` it is any graded task.

    With them, `test/pairs=16` holds `task.eval_size` examples of that rung, and `test` those of all rungs in turn.
    """

    measures_state = True
    ladder_metrics: ClassVar[Sequence[Metric]]
    """Every example weighs alike in the first, so a split's score is the mean of its rungs'."""

    def __init__(self, settings: L, resources: Resources) -> None:
        super().__init__(settings, resources)
        if settings.rungs:
            self.metrics = self.ladder_metrics

    @abstractmethod
    def fresh_batch(self, generator: Generator, rows: int, length: int) -> Batch:
        """For training, by arrays: a generator for each row would take as long as a small model's step."""

    @property
    def lengths(self) -> Sequence[int]:
        settings = self.settings
        rungs = (*settings.rungs[-1:], *settings.rungs[:-1], *settings.test_rungs)
        return [rung * settings.length_of_a_unit for rung in rungs] if settings.rungs else super().lengths

    @property
    def reach(self) -> int:
        """Nothing would train the taps of a convolution that only longer rungs reach."""
        return self.training_length if self.settings.rungs else super().reach

    @property
    def memory(self) -> int | None:
        return self.training_length if self.settings.rungs else super().memory

    def _rungs_of(self, name: str) -> Sequence[int]:
        split, _, rung = name.partition("=")
        return [int(rung)] if rung else self.settings.rungs if split == "train" else self.settings.ladder

    def eval_sets(self, split: str, limit: int | None) -> Sequence[str]:
        if not self.settings.rungs:
            return super().eval_sets(split, limit)
        return (split, *(f"{split}/{self.settings.unit}={rung}" for rung in self.settings.ladder if split != "train"))

    def size(self, name: str) -> int:
        return super().size(name) * (len(self._rungs_of(name)) if self.settings.rungs and name != "train" else 1)

    def sources(self, name: str, indices: Indices) -> Iterator[tuple[Generator, int]]:
        if not self.settings.rungs:
            return super().sources(name, indices)
        numbers, places = np.divmod(indices, len(rungs := np.array(self._rungs_of(name))))
        # Examples of two rungs must not begin alike, since a split's error counts them as independent.
        generators = self.generators(name, rungs[places] << 32 | numbers)
        return zip(generators, (rungs[places] * self.settings.length_of_a_unit).tolist(), strict=True)

    def train_batches(self, request: BatchRequest) -> Sequence[Batch]:
        """One rung a step, and every rung before any comes again. A shorter one has more rows, to as many positions."""
        if not (rungs := self.settings.rungs):
            return super().train_batches(request)
        turn, place = divmod(request.step, len(rungs))
        rung = rungs[np.random.default_rng([request.seed, turn, 1]).permutation(len(rungs))[place]]
        generator = np.random.default_rng([request.seed, request.step])
        return [self.fresh_batch(generator, request.size * rungs[-1] // rung, rung * self.settings.length_of_a_unit)]

    @property
    def cycle(self) -> int:
        return len(self.settings.rungs) or 1

    def eval_batches(self, name: str, batch_size: int, limit: int | None) -> Iterator[Batch]:
        if not self.settings.rungs:
            yield from super().eval_batches(name, batch_size, limit)
            return
        rungs, examples = self._rungs_of(name), self.within(name, limit)
        for place, rung in enumerate(rungs):
            own = examples[place :: len(rungs)]
            rows = max(1, _WITHOUT_GRADIENTS * batch_size * self.settings.rungs[-1] // rung)
            yield from (self.batch(name, own[some]).numbered(own[some]) for some in in_order(len(own), rows, None))

    def as_counted(self, name: str, scored: Scored) -> Scored:
        """An overflow on an untrained rung must not cost a layer the others. That rung's own set still says so."""
        if not self.settings.rungs or "=" in name or np.isfinite(scored.loss).all():
            return scored
        is_trained = scored.batch.ids_after(0)[0] % len(self._rungs_of(name)) < len(self.settings.rungs)
        return scored if is_trained else self.baseline_scores(scored.batch)

    def example_for_state(self, split: str) -> Shaped[ndarray, "1 length ..."]:
        """Of the highest rung that is trained."""
        top = [f"{split}/{self.settings.unit}={rung}" for rung in self.settings.rungs[-1:]]
        return super().example_for_state(*top or [split])

    def training_only(self, split: str) -> Sequence[str]:
        return (*super().training_only(split), *["test_rungs"] * (split == "train"))

    def protocol(self) -> dict[str, Any]:
        """Fields that are switched off stay out of it, so that exports and tables of one length keep their ids."""
        idle = self.settings.inactive() if self.settings.rungs else ("rungs", "test_rungs")
        return {name: value for name, value in super().protocol().items() if name not in idle}

    def selection(self) -> str:
        if not (settings := self.settings).rungs:
            return super().selection()
        trained, further = (", ".join(map(str, each)) for each in (settings.rungs, settings.test_rungs))
        beyond = f" and the untrained {further}" * bool(further)
        return f"Training mixed the rungs {trained} ({settings.unit}), and a score is the mean over these{beyond}."

    def training_range(self) -> dict[str, int]:
        return {self.settings.unit: self.settings.rungs[-1]} if self.settings.rungs else super().training_range()


def ladder_of(task: Task[Any]) -> tuple[int, ...]:
    """All its rungs, if it has any."""
    return task.settings.ladder if isinstance(task, LadderTask) else ()


def distinct(generator: Generator, rows: int, count: int, among: int) -> Int64[ndarray, "rows count"]:
    """In each row, a draw without replacement. One row takes NumPy's own draw, which defines the held-out sets."""
    if rows == 1 or among > 16 * count:
        return np.stack([generator.choice(among, count, replace=False) for _ in range(rows)])
    return generator.random((rows, among)).argsort(axis=1)[:, :count]
