"""What a record keeps of a set's units, and how it is packed."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Mapping

import numpy as np
from jaxtyping import Float64
from numpy import ndarray
from pydantic import BaseModel, ConfigDict, field_validator

from seqarena.core.units import UnitKind, Units

_STEPS = 32_767


class Sampling(BaseModel):
    """How far each unit of a set moves each metric: the jackknife's pseudo-values, centred.

    They add across seeds, models and metrics, so a report needs neither the data nor the metric's code.
    """

    model_config = ConfigDict(frozen=True)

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
