"""What a record keeps of a score: on a set, on its units and parts, and at each validation."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from jaxtyping import Float64
from numpy import ndarray
from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, field_validator, model_serializer

from seqarena.core.units import UnitKind, Units

_STEPS = 32_767


class RecordPart(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())

    def updated(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Sampling(RecordPart):
    """How far each unit of a set moves each metric: the jackknife's pseudo-values, centred.

    They add across seeds, models and metrics, so a report needs neither the data nor the metric's code.
    """

    kind: UnitKind
    size: int
    packed: dict[str, tuple[float, str]]
    """By metric: the largest deviation, and base64 of zlib of little-endian int16, in which 32,767 stands for it."""

    @classmethod
    def of(cls, units: Units, deviations: Mapping[str, Float64[ndarray, " unit"]]) -> "Sampling":
        packed = {name: _pack(values) for name, values in deviations.items() if np.isfinite(values).all()}
        return cls(kind=units.kind, size=units.size, packed=packed)

    @field_validator("packed")
    @classmethod
    def _require_readable(cls, packed: dict[str, tuple[float, str]]) -> dict[str, tuple[float, str]]:
        try:
            for each in packed.values():
                _unpack(*each)
        except zlib.error as error:
            raise ValueError(str(error)) from None
        return packed

    def deviations(self, metric: str) -> Float64[ndarray, " unit"] | None:
        return _unpack(*self.packed[metric]) if metric in self.packed else None


def _pack(values: Float64[ndarray, " unit"]) -> tuple[float, str]:
    largest = float(f"{np.abs(values).max():.6g}")
    steps = np.round(values / (largest or 1) * _STEPS).clip(-_STEPS, _STEPS).astype("<i2")
    return largest, b64encode(zlib.compress(steps.tobytes(), 9)).decode()


def _unpack(largest: float, text: str) -> Float64[ndarray, " unit"]:
    return np.frombuffer(zlib.decompress(b64decode(text)), "<i2") * (largest / _STEPS)


class Part(RecordPart):
    count: int
    metrics: dict[str, float]
    baseline: dict[str, float]
    chance: dict[str, float]


class Result(RecordPart):
    count: int
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    """Wilson's 95% intervals, for shares of whole examples; on a part of running text, the jackknife's."""
    loss: float
    baseline: dict[str, float]
    """The metrics of the baseline to beat, on the same targets."""
    at_chance: bool
    """Whether it is hardly better than the trivial baseline."""
    partial: bool
    """Whether a limit left some of the split out."""
    sampling: Sampling | None = None
    """None in the validation history, and in records of format 1. A further set has it for the first metric only."""
    baselines: dict[str, dict[str, float]] = {}
    """Where a task has several: all, the best on validation first. That one is `baseline`."""
    chance: dict[str, float] | None = None
    """There, the trivial one's metrics."""
    baseline_sampling: Sampling | None = None
    parts: dict[str, Part] = {}
    """Such as `series=a` or `step=12`."""

    @model_serializer(mode="wrap")
    def _without_unused(self, write: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Most tasks have none of them, and a record holds a result for every validation."""
        optional = ("baselines", "chance", "baseline_sampling", "parts")
        return {name: value for name, value in write(self).items() if value or name not in optional}


class Validation(RecordPart):
    step: int
    train_loss: float | None
    """The mean since the validation before."""
    result: Result
    stage: int | None = None
    """How far the curriculum had come."""
    progress: float | None = None
    """The share of the budget, in steps or in seconds, that was spent."""
