"""The page's figures, as SVG."""

import io
from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from seqarena.reporting.summary import Table
from seqarena.reporting.sweeps import sweeps
from seqarena.runs.record import Trace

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
_SIZE = (4.8, 3.6)
_LONGEST_LABEL = 60


@dataclass(frozen=True)
class Curve:
    label: str
    points: dict[int, float]


def figures(table: Table, labels: Sequence[str]) -> list[tuple[str, str]]:
    """Each figure's caption and SVG. A label keeps its colour across the page, by its place in `labels`."""
    with rc_context(_STYLE):
        return [*_sweep_figures(table, labels), *_learning_figures(table, labels), *_trace_figures(table)]


def _sweep_figures(table: Table, labels: Sequence[str]) -> Iterator[tuple[str, str]]:
    scoring, curves = table.first.scoring, dict[str, list[Curve]]()
    for row in table.rows:
        for record in row.records:
            for key, results in sweeps(record).items():
                points = {value: result.metrics[scoring.metric] for value, result in results.items()}
                curves.setdefault(key, []).append(Curve(row.label, points))
    for key, found in curves.items():
        with _chart(found, labels, key, scoring.metric) as (figure, axes, legend):
            ticks = sorted({value for curve in found for value in curve.points})
            axes.set_xscale("log")
            axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
            axes.xaxis.set_minor_locator(NullLocator())
            if (trained := scoring.training_range.get(key)) is not None:
                left = min(trained, ticks[0]) / 2
                legend["training range"] = axes.axvspan(left, trained, color="0.88", lw=0)
                axes.set(xlim=(left, None), yscale="linear", ylim=(-0.04, 1.04))
        yield f"By {key}, one line for each seed", _svg(figure)


def _learning_figures(table: Table, labels: Sequence[str]) -> Iterator[tuple[str, str]]:
    metric = table.first.scoring.metric
    histories = [(row.label, record.history) for row in table.rows for record in row.records if record.history]
    if not histories:
        return
    valid = [Curve(label, {v.step: v.result.metrics[metric] for v in history}) for label, history in histories]
    with _chart(valid, labels, "step", metric) as (figure, axes, legend):
        trivial = histories[0][1][0].result.baseline[metric]
        legend["baseline"] = axes.axhline(trivial, color="0.3", ls=":", lw=1.2)
    yield "Validation, one line for each seed", _svg(figure)
    losses = [
        Curve(label, {v.step: v.train_loss for v in history if v.train_loss is not None})
        for label, history in histories
    ]
    with _chart(losses, labels, "step", "loss") as (figure, _, _):
        pass
    yield "Training loss, averaged between validations", _svg(figure)


def _trace_figures(table: Table) -> Iterator[tuple[str, str]]:
    for row in table.rows:
        if record := next((record for record in row.records if record.trace), None):
            assert record.trace is not None
            caption = f"The state of {row.label}, seed {record.spec.seed}, on one example: its most varied channels"
            yield caption, _svg(_trace(record.trace))


def _trace(trace: Trace) -> Figure:
    planes = np.frombuffer(b64decode(trace.values), dtype=np.int8).reshape(trace.shape) / 127
    figure = Figure(figsize=_SIZE, layout="constrained")
    grid = figure.subplots(-(-len(planes) // 3), 3, sharex=True, sharey=True, squeeze=False)
    for axes, channel, plane in zip(grid.flat, trace.channels, planes, strict=False):
        image = axes.imshow(plane, cmap="RdBu", vmin=-1, vmax=1, interpolation="none", aspect="auto")
        axes.set_title(f"channel {channel}", fontsize=9)
        axes.grid(False)
    figure.colorbar(image, ax=grid, shrink=0.6, ticks=[-1, 0, 1])
    figure.supxlabel("position", fontsize=10)
    figure.supylabel("step", fontsize=10)
    return figure


@contextmanager
def _chart(
    curves: Sequence[Curve], labels: Sequence[str], x_name: str, y_name: str
) -> Iterator[tuple[Figure, Axes, dict[str, Artist]]]:
    """Draw the curves, let the caller add to them, and finish with the legend."""
    figure = Figure(figsize=_SIZE, layout="constrained")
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
    # Labels are the user's text: set afterwards so that none is dropped for a leading "_", and never read as TeX.
    box = figure.legend(legend.values(), ["-"] * len(legend), loc="outside lower center", ncols=columns, frameon=False)
    for text, label in zip(box.get_texts(), legend, strict=True):
        text.set(text=label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…", parse_math=False)


def _svg(figure: Figure) -> str:
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return buffer.getvalue()[buffer.getvalue().index("<svg") :]
