"""A target at each step of a user's series: its next value, or a label or number of the step itself."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Bool, Float32, Int64, Shaped, UInt64
from numpy import ndarray
from pydantic import Field

from seqarena.core.batch import Batch
from seqarena.core.errors import InputError
from seqarena.core.hashing import fingerprint
from seqarena.core.prompting import Prompt
from seqarena.core.provenance import Provenance
from seqarena.core.registry import SPLITS
from seqarena.core.settings import Settings
from seqarena.core.signature import Signature, Vectors
from seqarena.core.task import Draw
from seqarena.core.units import Units
from seqarena.tasks.indexed import Indices, shuffled
from seqarena.tasks.own.base import Numbers, OwnTask
from seqarena.tasks.own.examples import Sequences
from seqarena.tasks.own.fields import SeriesFields
from seqarena.tasks.own.goals import Goal, Values, goal_for
from seqarena.tasks.own.splitting import TRAIN
from seqarena.tasks.own.units import of_steps

_STRETCH = 32  # steps that must be equal to count as a duplicate
_ODD = np.uint64(0x9E3779B97F4A7C15)


class StepFields(SeriesFields):
    window: int = Field(64, ge=1, le=100_000)
    """How many steps a model is shown for each target."""
    horizon: int = Field(1, ge=1, le=100_000)
    """For next-step prediction, how many steps ahead the target lies."""


def _with_changes(values: Numbers, first: Indices | int) -> Numbers:
    """`first` is the first step of each one's series."""
    return np.hstack([values, values - values[np.maximum(np.arange(len(values)) - 1, first)]])


class Stepwise(OwnTask[StepFields]):
    """Each target is scored once, from the true steps before it, which may lie in an earlier split.

    Models read each input's level and its change since the step before. Where they see the target's own past, they
    predict its change, so that a series that drifts out of the training range can still be followed.
    """

    Fields: ClassVar[type[Settings]] = StepFields
    hashed = f"stretches of {_STRETCH} steps"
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
        members = {split: np.flatnonzero(reachable & (self.data.splits.parts == n)) for n, split in enumerate(SPLITS)}
        if empty := next((split for split in SPLITS if not len(members[split])), None):
            raise InputError(
                f"In {self.path}, all of the {empty} split lies within the first {self._horizon:,} steps of a series. "
                "Lower task.horizon, give longer series, or check task.sequence."
            )
        return members

    def _last(self, steps: Indices) -> Values | None:
        return self.data.targets[steps - self._horizon] if self.data.targets_at else None

    @cached_property
    def goal(self) -> Goal:
        steps = self._members["train"]
        return goal_for(self.data.classes, self.data.targets[steps], self.resources.fitted, self._last(steps))

    def training_features(self) -> Numbers:
        return _with_changes(self.data.values, self._first)[self.data.splits.parts == TRAIN]

    @cached_property
    def _inputs(self) -> Float32[ndarray, "step feature"]:
        return self.standardised(_with_changes(self.data.values, self._first))

    @property
    def signature(self) -> Signature:
        return Signature(Vectors(len(self.scaler["mean"])), self.goal.kind, self.settings.window, next_step=True)

    def provenance(self, split: str) -> Provenance:
        steps = self.data.splits.members(split)
        parts = self.data.values[steps], self.data.targets[steps], steps - self._first[steps]
        return Provenance(origin="own", fingerprint=fingerprint(*parts, *self.data.classes))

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
        steps = (starts + lengths - 1 if scored is None else places[scored]) + self._horizon
        batch = Batch(
            self._inputs[places] * inside[..., None],
            self.data.targets[steps],
            scored,
            None if inside.all() else lengths,
        )
        return self.goal.complete(batch, self._last(steps))

    def batch(self, split: str, indices: Indices) -> Batch:
        return self._batch(split, indices, dense=False)

    def train_batches(self, draw: Draw) -> Sequence[Batch]:
        """Training learns from the later half of each window."""
        return [self._batch("train", shuffled(draw, self.size("train")), dense=True)]

    @cached_property
    def _stretches(self) -> UInt64[ndarray, " step"]:
        """A hash of the steps up to each."""
        rows = np.zeros(len(self._first), np.uint64)
        for channel in (self.data.values.astype(np.float64) + 0.0).T:
            bits = np.ascontiguousarray(channel).view(np.uint64)
            rows = (rows ^ bits ^ (bits >> np.uint64(32))) * _ODD
            rows ^= rows >> np.uint64(29)
        hashes, steps = np.zeros_like(rows), np.arange(len(rows))
        for back in range(_STRETCH):
            hashes = hashes * _ODD + rows[np.maximum(steps - back, self._first)]
        return hashes

    def hashes(self, split: str) -> UInt64[ndarray, " step"]:
        # A short start, such as a single zero, may well recur.
        depth = np.arange(len(self._first)) - self._first + 1
        long = depth >= np.minimum(_STRETCH, np.repeat(self.data.lengths, self.data.lengths))
        return self._stretches[long & (self.data.splits.parts == SPLITS.index(split))]

    def warnings(self, split: str) -> list[str]:
        return [
            *self.data.cautions,
            *self.duplicates(split),
            *self.goal.warnings(self.data.targets[self._members[split]], split),
        ]

    def prompt(self, text: str) -> Prompt:
        values, window = self.typed(text), self.settings.window
        self._typed_last = values[-1:, self.data.targets_at] if self.data.targets_at else None
        cut = f"Only the last {window:,} steps were read." * (len(values) > window)
        return Prompt(self.standardised(_with_changes(values, 0)[-window:]), note=cut)

    def reply(self, outputs: Values) -> dict[str, Any]:
        return self.goal.reply(outputs, self._typed_last)

    def inactive(self) -> dict[str, str]:
        return super().inactive() | ({} if self.data.ahead else {"horizon": "task.goal=next-step"})

    def training_only(self, split: str) -> Sequence[str]:
        return (*super().training_only(split), "horizon")

    def protocol(self) -> dict[str, Any]:
        return self.data.protocol | ({"horizon": self._horizon} if self.data.ahead else {})

    def context(self) -> dict[str, Any]:
        return {"window": self.settings.window}
