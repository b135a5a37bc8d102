"""What `seqarena profile` measures: each model's cost against the length."""

import math
import statistics
from typing import Literal

from pydantic import computed_field

from seqarena.runs.result import RecordPart

MEASURES = ("forward_seconds", "train_seconds", "peak_bytes", "forward_flops")
DECODING = ("token_seconds", "state_bytes")


class Point(RecordPart):
    length: int
    status: Literal["done", "out_of_memory", "timed_out", "failed", "skipped"]
    message: str = ""
    parameters: int | None = None
    receptive_field: int | None = None
    forward_seconds: float | None = None
    train_seconds: float | None = None
    positions_per_second: float | None = None
    """In training."""
    peak_bytes: int | None = None
    """What a training step needs beyond the weights, the optimiser's state and the libraries."""
    forward_flops: int | None = None
    token_seconds: float | None = None
    """Decoding one further token of one sequence that is this long."""
    state_bytes: int | None = None
    """What the model remembers of that sequence."""
    not_decoded: str = ""
    """Why a point that is done has neither, or only the second."""


class Curve(RecordPart):
    model: str
    causal: bool
    settings: dict[str, object]
    points: list[Point]

    def values(self, measure: str) -> dict[int, float]:
        return {point.length: value for point in self.points if (value := getattr(point, measure))}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def exponents(self) -> dict[str, float | None]:
        """The slope of each measure against the length, by least squares on logarithms."""
        return {measure: _slope(self.values(measure)) for measure in (*MEASURES, *DECODING)}


class Profile(RecordPart):
    batch_size: int
    environment: dict[str, str]
    models: list[Curve]


def _slope(values: dict[int, float]) -> float | None:
    if len(values) < 2:
        return None
    return statistics.linear_regression([*map(math.log, values)], [*map(math.log, values.values())]).slope
