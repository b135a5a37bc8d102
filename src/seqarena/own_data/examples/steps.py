"""Which steps of a user's series make examples, and which steps each is shown and asked for."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jaxtyping import Bool, Int64
from numpy import ndarray
from pydantic import Field, model_validator

from seqarena.core.registry import SPLITS
from seqarena.own_data.config import BaselineConfig, SeriesConfig
from seqarena.own_data.examples.dataset import Sequences
from seqarena.own_data.splits.splitting import SETS
from seqarena.tasks.base import Indices
from seqarena.utils.errors import InputError

MAX_FORECAST = 10_000  # values


class StepConfig(BaselineConfig, SeriesConfig):
    window: int = Field(64, ge=1, le=100_000)
    """How many steps a model is shown for each target."""
    horizon: int = Field(1, ge=1, le=100_000)
    """For next-step prediction, how many steps ahead the target lies."""
    forecast: Literal["last", "all"] = "last"
    """last predicts the step at the horizon, and all every step from 1 to there."""
    scaling: Literal["series", "shared"] = "series"
    """series scales each of several that are forecast, and cut in time, by its own training steps."""

    @model_validator(mode="before")
    @classmethod
    def _as_published(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {"window": 336, "horizon": 96, "forecast": "all"} | fields if fields.get("standard") else fields


@dataclass(frozen=True)
class StepExamples:
    """An example is known by its origin: the last step that it shows."""

    data: Sequences
    settings: StepConfig
    path: Path

    @property
    def horizon(self) -> int:
        return self.settings.horizon if self.data.ahead else 0

    @cached_property
    def leads(self) -> Int64[ndarray, " lead"]:
        """How far each target lies after the origin."""
        every = self.data.ahead and self.settings.forecast == "all"
        if every and self.horizon * self.data.targets.shape[1] > MAX_FORECAST:
            raise InputError(f"A forecast has up to {MAX_FORECAST:,} values. Lower task.horizon, or name a target.")
        return np.arange(1 if every else self.horizon, self.horizon + 1)

    @cached_property
    def first(self) -> Int64[ndarray, " step"]:
        """The first step of each one's series."""
        return np.repeat(self.data.starts, self.data.lengths)

    @cached_property
    def known(self) -> Int64[ndarray, " step"]:
        """How many targets each step has."""
        missing = self.data.missing
        return np.ones(len(self.first), np.int64) if missing is None else np.sum(~missing, axis=1)

    def _among_targets(self, flags: Bool[ndarray, " step"]) -> Int64[ndarray, " step"]:
        """For each step as an origin: how many steps of its forecast have the flag."""
        totals, steps = np.r_[0, flags.cumsum()], np.arange(len(flags))
        return totals.take(steps + self.horizon + 1, mode="clip") - totals.take(steps + self.leads[0], mode="clip")

    @cached_property
    def usable(self) -> Bool[ndarray, " step"]:
        """Whether it is an origin: its targets lie in its series, one of them is known, and they have a past."""
        data, steps = self.data, np.arange(len(self.first))
        usable = steps + self.horizon < self.first + np.repeat(data.lengths, data.lengths)
        if data.missing is not None:
            usable &= self._among_targets(self.known > 0) > 0
            usable &= ~np.isnan(data.targets).reshape(len(steps), -1).any(axis=1)
        return usable

    @cached_property
    def origins(self) -> dict[str, Indices]:
        """For each set: those whose targets all lie in it."""
        origins = {}
        for name in SETS:
            inside = np.zeros(len(self.first), bool)
            inside[self.data.splits.members(name)] = True
            origins[name] = np.flatnonzero(self.usable & (self._among_targets(inside) == len(self.leads)))
        if empty := next((split for split in SPLITS if not len(origins[split])), None):
            raise InputError(
                f"In {self.path}, the {empty} split has no known target after the first {self.horizon:,} steps of a "
                "series, or no room for a whole forecast. Lower task.horizon, give longer series, or check "
                "task.sequence."
            )
        return origins

    def spans(self, name: str, indices: Indices) -> tuple[Indices, Indices]:
        """Where each one's window starts, and its length."""
        origins = self.origins[name][indices]
        starts = np.maximum(origins + 1 - self.settings.window, self.first[origins])
        return starts, origins + 1 - starts
