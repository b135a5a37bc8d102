"""A target at each step of a user's series: its next value, or a label or number of the step itself."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Bool, Float32, Int64, Shaped, UInt64
from numpy import ndarray
from pydantic import Field

from seqarena.core.batch import Batch
from seqarena.core.config import Config
from seqarena.core.prompting import Prompt
from seqarena.core.provenance import Provenance
from seqarena.core.registry import SPLITS
from seqarena.core.signature import Signature, Vectors
from seqarena.core.task import BatchRequest
from seqarena.core.units import Units
from seqarena.tasks.base import Indices, shuffled
from seqarena.tasks.custom.base import Numbers, OwnTask
from seqarena.tasks.custom.config import SeriesConfig
from seqarena.tasks.custom.examples import Sequences
from seqarena.tasks.custom.splits import stretch_hashes
from seqarena.tasks.custom.splits.duplicates import Hashed
from seqarena.tasks.custom.splits.splitting import LEFT_OUT, SETS, TEST, TRAIN, VALID, WITH_COPIES
from seqarena.tasks.custom.splits.units import of_steps
from seqarena.tasks.custom.target_types import TargetType, Values, target_type_for
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint


class StepConfig(SeriesConfig):
    window: int = Field(64, ge=1, le=100_000)
    """How many steps a model is shown for each target."""
    horizon: int = Field(1, ge=1, le=100_000)
    """For next-step prediction, how many steps ahead the target lies."""


def _with_changes(values: Numbers, first: Indices | int) -> Numbers:
    """`first` is the first step of each one's series."""
    return np.hstack([values, values - values[np.maximum(np.arange(len(values)) - 1, first)]])


class Stepwise(OwnTask[StepConfig]):
    """Each target is scored once, from the true steps before it, which may lie in an earlier split.

    Models read each input's level and its change since the step before. Where they see the target's own past, they
    predict its change, so that a series that drifts out of the training range can still be followed.
    """

    config_class: ClassVar[type[Config]] = StepConfig
    hashed = f"stretches of {stretch_hashes.STRETCH} steps"
    _typed_last: Values | None = None
    """The end of the latest prompt, to which the model's answer is added."""

    @cached_property
    def data(self) -> Sequences:
        return self.table()

    @property
    def _horizon(self) -> int:
        return self.settings.horizon if self.data.ahead else 0

    @cached_property
    def _first(self) -> Int64[ndarray, " step"]:
        """The first step of each one's series."""
        return np.repeat(self.data.starts, self.data.lengths)

    @cached_property
    def _members(self) -> dict[str, Indices]:
        reachable = np.arange(len(self._first)) - self._first >= self._horizon
        if self.data.missing is not None:
            reachable &= ~self.data.missing
        members = {name: (steps := self.data.splits.members(name))[reachable[steps]] for name in SETS}
        if empty := next((split for split in SPLITS if not len(members[split])), None):
            raise InputError(
                f"In {self.path}, all of the {empty} split lies within the first {self._horizon:,} steps of a series. "
                "Lower task.horizon, give longer series, or check task.sequence."
            )
        return members

    def _last(self, steps: Indices) -> Values | None:
        return self.data.targets[steps - self._horizon] if self.data.targets_at else None

    @cached_property
    def target_type(self) -> TargetType:
        steps = self._members["train"]
        return target_type_for(self.data.classes, self.data.targets[steps], self.resources.fitted, self._last(steps))

    def training_features(self) -> Numbers:
        return _with_changes(self.data.values, self._first)[self.data.splits.parts == TRAIN]

    @cached_property
    def _inputs(self) -> Float32[ndarray, "step feature"]:
        return self.standardised(_with_changes(self.data.values, self._first))

    @property
    def signature(self) -> Signature:
        return Signature(Vectors(len(self.scaler["mean"])), self.target_type.kind, self.settings.window, next_step=True)

    def provenance(self, split: str) -> Provenance:
        steps = self.data.splits.members(split + WITH_COPIES)
        parts = self.data.values[steps], self.data.targets[steps], steps - self._first[steps]
        missing = [] if self.data.missing is None else [self.data.missing[steps]]
        return self.own_provenance(split, fingerprint(*parts, *missing, *self.data.classes))

    def size(self, name: str) -> int:
        return len(self._members[name])

    def units(self, name: str, limit: int | None) -> Units:
        steps = self._members[name][:limit]
        return of_steps(self.data.splits, steps, self._first[steps], self._horizon)

    def _spans(self, split: str, indices: Indices) -> tuple[Indices, Indices]:
        """Where each target's window starts, and its length."""
        ends = self._members[split][indices] - self._horizon + 1
        starts = np.maximum(ends - self.settings.window, self._first[ends - 1])
        return starts, ends - starts

    def as_given(self, split: str, numbers: Indices) -> list[Shaped[ndarray, "_length ..."]]:
        return [self.data.values[start : start + n] for start, n in zip(*self._spans(split, numbers), strict=True)]

    def _batch(self, split: str, indices: Indices, dense: bool) -> Batch:
        starts, lengths = self._spans(split, indices)
        offsets = np.arange(lengths.max())
        inside: Bool[ndarray, "batch length"] = offsets < lengths[:, None]
        places = np.where(inside, starts[:, None] + offsets, 0)
        scored = inside & (offsets >= lengths[:, None] // 2) if dense else None
        if scored is not None and self.data.missing is not None:
            scored &= ~self.data.missing[places + self._horizon]
        steps = (starts + lengths - 1 if scored is None else places[scored]) + self._horizon
        batch = Batch(
            self._inputs[places] * inside[..., None],
            self.data.targets[steps],
            scored,
            None if inside.all() else lengths,
        )
        return self.target_type.complete(batch, self._last(steps))

    def batch(self, split: str, indices: Indices) -> Batch:
        return self._batch(split, indices, dense=False)

    def train_batches(self, request: BatchRequest) -> Sequence[Batch]:
        """Training learns from the later half of each window."""
        return [self._batch("train", shuffled(request, self.size("train")), dense=True)]

    @cached_property
    def _stretches(self) -> UInt64[ndarray, " step"]:
        """A hash of the steps up to each."""
        return stretch_hashes.of_stretches(stretch_hashes.of_steps(self.data.values), self._first)

    def hashes(self, split: str) -> UInt64[ndarray, " step"]:
        # A short start, such as a single zero, may well recur.
        depth = np.arange(len(self._first)) - self._first + 1
        long = depth >= np.minimum(stretch_hashes.STRETCH, np.repeat(self.data.lengths, self.data.lengths))
        steps = self.data.splits.members(split)
        return self._stretches[steps[long[steps]]]

    def tested_again(self, trained_on: Hashed) -> Bool[ndarray, " member"]:
        tested = self.data.splits.members("test")
        if not isinstance(trained_on, Stepwise):
            return np.zeros(len(tested), bool)
        ours, theirs = self.data, trained_on.data
        earlier = np.where(np.isin(theirs.splits.parts, (TRAIN, VALID)), TRAIN, LEFT_OUT)
        parts = np.r_[np.where(ours.splits.parts == TEST, TEST, LEFT_OUT), earlier].astype(np.int8)
        steps = np.concatenate([stretch_hashes.of_steps(data.values) for data in (ours, theirs)])
        return stretch_hashes.copied_steps(steps, np.r_[ours.lengths, theirs.lengths], parts)[tested]

    def warnings(self, split: str) -> list[str]:
        return [
            *self.data.cautions,
            *self.copies_left_out(split, "steps"),
            *self.duplicates(split),
            *self.target_type.warnings(self.data.targets[self._members[split]], split),
        ]

    def prompt(self, text: str) -> Prompt:
        values, window = self.typed(text), self.settings.window
        self._typed_last = values[-1:, self.data.targets_at] if self.data.targets_at else None
        cut = f"Only the last {window:,} steps were read." * (len(values) > window)
        return Prompt(self.standardised(_with_changes(values, 0)[-window:]), note=cut)

    def reply(self, outputs: Values) -> dict[str, Any]:
        return self.target_type.reply(outputs, self._typed_last)

    def inactive(self) -> dict[str, str]:
        return super().inactive() | ({} if self.data.ahead else {"horizon": "task.goal=next-step"})

    def training_only(self, split: str) -> Sequence[str]:
        return (*super().training_only(split), "horizon")

    def protocol(self) -> dict[str, Any]:
        return super().protocol() | ({"horizon": self._horizon} if self.data.ahead else {})

    def context(self) -> dict[str, Any]:
        return {"window": self.settings.window}
