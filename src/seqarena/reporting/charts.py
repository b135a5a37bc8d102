"""Line charts in the pages' style, as SVG."""

import io
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

# Okabe and Ito's colours, which the colour-blind can tell apart; dashes take over when they run out.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":")
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "seqarena",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}
SIZE = (4.8, 3.6)
_LEGEND_ROW = 0.21  # inches
_LONGEST_LABEL = 60


@dataclass(frozen=True)
class Curve:
    label: str
    points: dict[int, float]


def styled() -> AbstractContextManager[None]:
    return rc_context(_STYLE)


def logarithmic_ticks(axes: Axes, ticks: Sequence[int]) -> None:
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())


@contextmanager
def chart(
    curves: Sequence[Curve], labels: Sequence[str], x_name: str, y_name: str
) -> Iterator[tuple[Figure, Axes, dict[str, Artist]]]:
    """Draw the curves, let the caller add to them, and finish with the legend."""
    figure = Figure(figsize=SIZE, layout="constrained")
    axes, legend = figure.subplots(), dict[str, Artist]()
    for curve in curves:
        dash, colour = divmod(labels.index(curve.label), len(_COLOURS))
        style: Any = {
            "ls": _DASHES[dash % len(_DASHES)],
            "color": _COLOURS[colour],
            "lw": 1.2,
            "ms": 2.5,
            "alpha": 0.85,
        }
        marker = "o" if len(curve.points) < 15 else None
        (legend[curve.label],) = axes.plot(list(curve.points), list(curve.points.values()), marker=marker, **style)
    values = [value for curve in curves for value in curve.points.values()]
    if values and min(values) > 0 and max(values) > 20 * min(values):
        axes.set_yscale("log")
    axes.set(xlabel=x_name, ylabel=y_name)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    yield figure, axes, legend
    columns = max(1, min(len(legend), 54 // (max(map(len, legend)) + 3)))
    figure.set_figheight(SIZE[1] + _LEGEND_ROW * ((len(legend) - 1) // columns))
    # Labels are the user's text: set afterwards so that none is dropped for a leading "_", and never read as TeX.
    box = figure.legend(legend.values(), ["-"] * len(legend), loc="outside lower center", ncols=columns, frameon=False)
    for text, label in zip(box.get_texts(), legend, strict=True):
        text.set(text=label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…", parse_math=False)


def svg(figure: Figure) -> str:
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return buffer.getvalue()[buffer.getvalue().index("<svg") :]
