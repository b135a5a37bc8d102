"""Draws figures in the reports' style, as SVG and PDF."""

import io
import math
import warnings
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from seqarena.reporting.blocks import RenderedFigure, one_line
from seqarena.reporting.line_chart import LineChart, Search, Series
from seqarena.runs.record import Trace

# Okabe and Ito's colours, which the colour-blind can tell apart. Markers say the same without colour, and dashes take
# over when both run out.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^DvPX"
_DASHES = ("-", "--", "-.", ":")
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
_MARGIN = 1.5  # of an axis of bytes
_GREY = "0.3"


@contextmanager
def styled() -> Iterator[None]:
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # SVG keeps the text, for the reader's own fonts
        yield


def render(name: str, caption: str, figure: Figure, with_pdf: bool = False) -> RenderedFigure:
    svg, pdf = io.StringIO(), io.BytesIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    if with_pdf:
        figure.set_layout_engine(None)  # it is laid out already
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return RenderedFigure(name, caption, svg.getvalue()[svg.getvalue().index("<svg") :], pdf.getvalue() or None)


def draw(content: LineChart | Trace) -> Figure:
    return _draw_states(content) if isinstance(content, Trace) else _draw_lines(content)


def _draw_states(trace: Trace) -> Figure:
    planes = np.frombuffer(b64decode(trace.values), dtype=np.int8).reshape(trace.shape) / 127
    figure = Figure(figsize=SIZE, layout="constrained")
    grid = figure.subplots(-(-len(planes) // 3), 3, sharex=True, sharey=True, squeeze=False)
    for axes, channel, plane in zip(grid.flat, trace.channels, planes, strict=False):
        image = axes.imshow(plane, cmap="RdBu", vmin=-1, vmax=1, interpolation="none", aspect="auto")
        axes.set_title(f"channel {channel}", fontsize=9)
        axes.grid(False)
    figure.colorbar(image, ax=grid, shrink=0.6, ticks=[-1, 0, 1])
    figure.supxlabel("position", fontsize=10)
    figure.supylabel("step", fontsize=10)
    return figure


def _draw_lines(chart: LineChart) -> Figure:
    figure = Figure(figsize=SIZE)
    axes, extras = figure.subplots(), dict[str, Artist]()
    drawn = [(curve.label, _draw_curve(axes, curve, chart.labels.index(curve.label))) for curve in chart.curves]
    low, high = axes.dataLim.intervaly
    if low > 0 and high > 20 * low:
        _logarithmic_values(axes)
    for place, curve in enumerate(chart.curves):
        if curve.search:
            extras |= _mark_search(axes, curve, curve.search, chart.labels.index(curve.label), 0.97 - 0.04 * place)
    axes.set(xlabel=one_line(chart.x_name), ylabel=one_line(chart.y_name))
    _set_x_axis(axes, chart)
    if (trained := chart.trained_up_to) is not None:
        left = min(trained, chart.ticks[0]) / 2
        extras["training range"] = axes.axvspan(left, trained, color="0.92", lw=0, zorder=0)
        axes.set(xlim=(left, None))
    if chart.y_axis == "logarithmic":
        _logarithmic_values(axes)
    elif chart.y_axis == "shares":
        axes.set(yscale="linear", ylim=(-0.04, 1.04))
    axes.yaxis.set_major_formatter(_tick_label)
    if isinstance(chart.baseline, float | int):
        extras["baseline"] = axes.axhline(chart.baseline, color=_GREY, ls=":", lw=1.2)
    elif chart.baseline:
        (extras["baseline"],) = axes.plot(*zip(*chart.baseline.items(), strict=True), color=_GREY, ls=":", lw=1.2)
    _add_legend(figure, axes, [*drawn, *extras.items()])
    return figure


def _style(place: int) -> dict[str, Any]:
    return {"color": _COLOURS[place % len(_COLOURS)], "marker": _MARKERS[place % len(_MARKERS)]}


def _draw_curve(axes: Axes, curve: Series, place: int) -> Artist:
    dash = _DASHES[place // len(_COLOURS) % len(_DASHES)]
    style: dict[str, Any] = _style(place) | {"mew": 0}
    if curve.dots:
        axes.plot(*zip(*curve.dots, strict=True), ls="", ms=3.5, alpha=0.8 if curve.is_fit else 0.4, **style)
    if curve.band:
        axes.fill_between(
            list(curve.band), *np.transpose([*curve.band.values()]), color=style["color"], alpha=0.15, lw=0
        )
    # One artist for all seeds, with a gap after each: drawing time goes by the number of artists.
    points = [point for line in curve.lines for point in (*line.items(), (math.nan, math.nan))]
    every: Any = [] if curve.is_fit else -(-max(map(len, curve.lines)) // _MAX_MARKERS) or 1
    return axes.plot(*zip(*points, strict=True), ls=dash, lw=1.2, ms=4.5, alpha=0.85, markevery=every, **style)[0]


def _mark_search(axes: Axes, curve: Series, search: Search, place: int, top: float) -> dict[str, Artist]:
    """Trials that diverged have no score, so they stand at the height `top`. It returns what the legend gains."""
    style, colour = _style(place), _style(place)["color"]
    axes.plot(*zip(*search.scores.items(), strict=True), ls=":", lw=0.8, color=colour, zorder=1)
    axes.plot(search.chosen, search.scores[search.chosen], marker="o", ms=11, mfc="none", mew=1.2, color=colour)
    legend: dict[str, Artist] = {"chosen": Line2D([], [], ls="", marker="o", ms=11, mfc="none", color=_GREY)}
    if dropped := [point for point in search.scores.items() if point[0] not in curve.lines[0]]:
        axes.plot(*zip(*dropped, strict=True), ls="", ms=4.5, mfc="white", **style)
        legend["dropped early"] = Line2D([], [], ls=":", lw=0.8, marker="o", ms=4.5, mfc="white", color=_GREY)
    if search.diverged:
        axes.plot(
            search.diverged, [top] * len(search.diverged), "x", color=colour, transform=axes.get_xaxis_transform()
        )
        legend["diverged"] = Line2D([], [], ls="", marker="x", color=_GREY)
    return legend


def _set_x_axis(axes: Axes, chart: LineChart) -> None:
    (least, most), ticks = axes.dataLim.intervalx, chart.ticks
    match chart.x_axis:
        case "logarithmic":
            _logarithmic_ticks(axes, ticks, _MAX_TICKS, _tick_label)
        case "rates":
            _logarithmic_ticks(axes, ticks, _MAX_TICKS // 2, "{:.2g}".format)
            axes.set_xlim(ticks[0] / 1.4, ticks[-1] * 1.4)
        case "named":
            every = -(-len(ticks) // 8)
            axes.set_xticks(ticks[::every], chart.tick_names[::every])
        case "distances" if most > 30:
            axes.set_xscale("symlog", linthresh=1, linscale=0.4)
            powers = [0, *(10**power for power in range(len(str(int(most)))))]
            axes.set_xticks(powers, map(_tick_label, powers))
            axes.set_xlim(-0.2, 1.2 * most)
        case "costs":
            axes.set(xscale="log", xlim=(least / _MARGIN**0.5, most * _MARGIN**0.5))
            _tick_decades(axes.xaxis, *axes.get_xlim())
            axes.xaxis.set_major_formatter(_tick_label if most < 1e9 else _power_label)
            # A band that is all doubt must not flatten the curves.
            losses = [y for curve in chart.curves for _, y in (*curve.dots, *curve.lines[0].items())]
            margin = 0.06 * (max(losses) - min(losses)) or 0.01
            axes.set_ylim(min(losses) - margin, max(losses) + margin)
        case "bytes":
            axes.set(xscale="log", xlim=(least / _MARGIN, most * _MARGIN))
            _tick_decades(axes.xaxis, *axes.get_xlim())
            axes.xaxis.set_major_formatter(_tick_label)
            for line in axes.lines:
                line.set_markersize(1.6 * line.get_markersize())  # a model may be a single point
        case _:
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            axes.xaxis.set_major_formatter(_tick_label)


def _logarithmic_ticks(axes: Axes, ticks: Sequence[float], most: int, label: Callable[[float], str]) -> None:
    """Less those that would crowd the one before."""
    kept, room = [ticks[0]], math.log(ticks[-1] / ticks[0]) / most
    for tick in ticks[1:]:
        if math.log(tick / kept[-1]) >= room:
            kept.append(tick)
    axes.set_xscale("log")
    axes.set_xticks(kept, list(map(label, kept)))
    axes.xaxis.set_minor_locator(NullLocator())


def _logarithmic_values(axes: Axes) -> None:
    axes.set_yscale("log")
    _tick_decades(axes.yaxis, *axes.dataLim.intervaly)


def _tick_decades(axis: Axis, low: float, high: float) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,), numticks=9))
    axis.set_minor_locator(NullLocator())


def _tick_label(value: float, _position: object = None) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e10 and abs(value) >= 1e4:
            return f"{value / size:.4g}{suffix}"
    return f"{value:,.7g}"


def _power_label(value: float, _position: object = None) -> str:
    return f"{value:.0e}".replace("+", "")


def _add_legend(figure: Figure, axes: Axes, entries: Sequence[tuple[str, Artist]]) -> None:
    names, artists = zip(*entries, strict=True)
    texts = [one_line(name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…") for name in names]
    columns = max(1, min(len(texts), 60 // (max(map(len, texts)) + 7)))
    _lay_out(figure, axes, legend_rows=-(-len(texts) // columns))
    # Set afterwards, so that none is dropped for a leading "_".
    box = figure.legend(artists, ["-"] * len(texts), loc="lower center", ncols=columns, frameon=False)
    for text, label in zip(box.get_texts(), texts, strict=True):
        text.set_text(label)


def _lay_out(figure: Figure, axes: Axes, legend_rows: int) -> None:
    """Margins in inches. Matplotlib's layout engines find the same by drawing the figure twice."""
    widest = max((len(_tick_label(tick)) for tick in axes.yaxis.get_majorticklocs()), default=0)
    left, below = 0.4 + _DIGIT * widest, 0.65 + _LEGEND_ROW * legend_rows
    width, height = SIZE[0], SIZE[1] + _LEGEND_ROW * (legend_rows - 1)
    figure.set_figheight(height)
    figure.subplots_adjust(left / width, below / height, 1 - 0.25 / width, 1 - 0.1 / height)
