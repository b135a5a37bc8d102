"""What a line chart shows, as plain data. Only drawing it takes Matplotlib, which is slow to import."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Points = Mapping[Any, float]


@dataclass(frozen=True)
class Search:
    """What a search tried besides the points of its line."""

    scores: Points
    """Of all its trials, even those that were dropped early."""
    chosen: float
    diverged: Sequence[float]


@dataclass(frozen=True)
class Series:
    label: str
    lines: Sequence[Points]
    dots: Sequence[tuple[float, float]] = ()
    search: Search | None = None
    band: Mapping[Any, tuple[float, float]] | None = None
    """The interval around its one line."""
    is_fit: bool = False
    """Then only its dots were measured, and its line has no markers."""


@dataclass(frozen=True)
class LineChart:
    curves: Sequence[Series]
    labels: Sequence[str]
    """Colours, markers and dashes follow their order."""
    x_name: str
    y_name: str
    x_axis: Literal["counts", "logarithmic", "named", "rates", "distances", "bytes", "costs"] = "counts"
    ticks: Sequence[float] = ()
    """In rising order, for a logarithmic or named axis and for rates."""
    tick_names: Sequence[str] = ()
    y_axis: Literal["auto", "logarithmic", "shares"] = "auto"
    baseline: float | Points | None = None
    trained_up_to: float | None = None
