"""Line charts in the reports' style, as SVG and PDF."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from seqarena.reporting.blocks import RenderedFigure, one_line

# Okabe and Ito's colours, which the colour-blind can tell apart. Markers say the same without colour, and dashes take
# over when both run out.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^DvPX"
_DASHES = ("-", "--", "-.", ":")
STYLES = len(_COLOURS) * len(_DASHES)
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "seqarena",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # labels are the user's text
    "text.usetex": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.titley": 1.0,  # or every drawing measures all ticks to place a title that is not there
    "grid.alpha": 0.25,
}
SIZE = (4.8, 3.6)
_LEGEND_ROW = 0.21  # inches
_DIGIT = 0.09  # inches
_LONGEST_LABEL = 44
_MAX_MARKERS = 10  # on a line
_MAX_TICKS = 12

Points = Mapping[Any, float]


@dataclass(frozen=True)
class Series:
    label: str
    lines: Sequence[Points]
    dots: Sequence[tuple[float, float]] = ()


@contextmanager
def styled() -> Iterator[None]:
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # SVG keeps the text, for the reader's own fonts
        yield


def logarithmic_ticks(axes: Axes, ticks: Sequence[float], most: int = _MAX_TICKS) -> None:
    """Ticks at positive values in rising order, less those that would crowd the one before."""
    kept, room = [ticks[0]], math.log(ticks[-1] / ticks[0]) / most
    for tick in ticks[1:]:
        if math.log(tick / kept[-1]) >= room:
            kept.append(tick)
    axes.set_xscale("log")
    axes.set_xticks(kept, [tick_label(tick) for tick in kept])
    axes.xaxis.set_minor_locator(NullLocator())


def logarithmic_values(axes: Axes) -> None:
    axes.set_yscale("log")
    low, high = axes.dataLim.intervaly
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,), numticks=9))
    axes.yaxis.set_minor_locator(NullLocator())


def tick_label(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e10 and abs(value) >= 1e4:
            return f"{value / size:.4g}{suffix}"
    return f"{value:,.7g}"


@contextmanager
def chart(
    curves: Sequence[Series], labels: Sequence[str], x_name: str, y_name: str
) -> Iterator[tuple[Figure, Axes, dict[str, Artist]]]:
    """Draw the curves, let the caller add to them, and finish with the legend. Styles follow `labels`' order."""
    figure = Figure(figsize=SIZE)
    axes, extras = figure.subplots(), dict[str, Artist]()
    drawn = [(curve.label, _draw(axes, curve, labels.index(curve.label))) for curve in curves]
    low, high = axes.dataLim.intervaly
    if low > 0 and high > 20 * low:
        logarithmic_values(axes)
    axes.set(xlabel=one_line(x_name), ylabel=one_line(y_name))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: tick_label(value)))
    yield figure, axes, extras
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: tick_label(value)))
    names, artists = zip(*drawn, *extras.items(), strict=True)
    texts = [one_line(name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…") for name in names]
    columns = max(1, min(len(texts), 60 // (max(map(len, texts)) + 7)))
    _lay_out(figure, axes, legend_rows=-(-len(texts) // columns))
    # Set afterwards, so that none is dropped for a leading "_".
    box = figure.legend(artists, ["-"] * len(texts), loc="lower center", ncols=columns, frameon=False)
    for text, label in zip(box.get_texts(), texts, strict=True):
        text.set_text(label)


def render(name: str, caption: str, figure: Figure, with_pdf: bool = False) -> RenderedFigure:
    svg, pdf = io.StringIO(), io.BytesIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    if with_pdf:
        figure.set_layout_engine(None)  # it is laid out already
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return RenderedFigure(name, caption, svg.getvalue()[svg.getvalue().index("<svg") :], pdf.getvalue() or None)


def _lay_out(figure: Figure, axes: Axes, legend_rows: int) -> None:
    """Margins in inches. Matplotlib's layout engines find the same by drawing the figure twice."""
    widest = max((len(tick_label(tick)) for tick in axes.yaxis.get_majorticklocs()), default=0)
    left, below = 0.4 + _DIGIT * widest, 0.65 + _LEGEND_ROW * legend_rows
    width, height = SIZE[0], SIZE[1] + _LEGEND_ROW * (legend_rows - 1)
    figure.set_figheight(height)
    figure.subplots_adjust(left / width, below / height, 1 - 0.25 / width, 1 - 0.1 / height)


def line_style(place: int) -> dict[str, Any]:
    """The colour and the marker of the label at this place."""
    return {"color": _COLOURS[place % len(_COLOURS)], "marker": _MARKERS[place % len(_MARKERS)]}


def _draw(axes: Axes, curve: Series, place: int) -> Artist:
    dash = place % STYLES // len(_COLOURS)
    style: dict[str, Any] = line_style(place) | {"mew": 0}
    if curve.dots:
        axes.plot(*zip(*curve.dots, strict=True), ls="", ms=3.5, alpha=0.4, **style)
    # One artist for all seeds, with a gap after each: drawing time goes by the number of artists.
    points = [point for line in curve.lines for point in (*line.items(), (math.nan, math.nan))]
    every = -(-max(map(len, curve.lines)) // _MAX_MARKERS) or 1
    xs, ys = zip(*points, strict=True)
    return axes.plot(xs, ys, ls=_DASHES[dash], lw=1.2, ms=4.5, alpha=0.85, markevery=every, **style)[0]
