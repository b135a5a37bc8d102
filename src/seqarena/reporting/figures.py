"""The page's figures, as SVG."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from seqarena.reporting.summary import Row, Table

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
Series = tuple[Row, Sequence[float], Sequence[float]]


def figures(table: Table, labels: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each figure's caption and SVG. A label keeps its colour across the page, by its place in `labels`."""
    metric = table.first.scoring.metric
    trained = [(row, record) for row in table.rows for record in row.records if record.history]
    if trained:
        valid: list[Series] = [
            (row, [v.step for v in r.history], [v.result.metrics[metric] for v in r.history]) for row, r in trained
        ]
        baseline = trained[0][1].history[0].result.baseline[metric]
        yield "Validation, one line for each seed", _plot(valid, labels, "step", metric, baseline)
        losses: list[Series] = [
            (row, [v.step for v in r.history if v.step], [v.train_loss or 0 for v in r.history if v.step])
            for row, r in trained
        ]
        yield "Training loss, averaged between validations", _plot(losses, labels, "step", "loss")
    for key, series in _swept(table).items():
        yield f"By {key}, one line for each seed", _plot(series, labels, key, metric, doubling=True)


def _swept(table: Table) -> dict[str, list[Series]]:
    """Results named `split/key=number`, as one curve for each key and run."""
    curves: dict[str, list[Series]] = {}
    for row in table.rows:
        for record in row.records:
            points: dict[str, dict[float, float]] = {}
            for name, result in record.results.items():
                key, _, value = name.partition("/")[2].partition("=")
                if value.isdigit():
                    points.setdefault(key, {})[int(value)] = result.metrics[record.scoring.metric]
            for key, found in points.items():
                curves.setdefault(key, []).append((row, list(found), list(found.values())))
    return curves


def _plot(
    series: Sequence[Series],
    labels: Sequence[str],
    x_name: str,
    y_name: str,
    baseline: float | None = None,
    doubling: bool = False,
) -> str:
    with rc_context(_STYLE):
        figure = Figure(figsize=(4.8, 3.5), layout="constrained")
        axes = figure.subplots()
        legend: dict[str, Line2D] = {}
        for row, xs, ys in series:
            dash, colour = divmod(labels.index(row.label), len(_COLOURS))
            marker = "o" if len(xs) < 15 else None
            style = _DASHES[dash % len(_DASHES)]
            (legend[row.label],) = axes.plot(xs, ys, style, color=_COLOURS[colour], lw=1.2, marker=marker, ms=2.5)
        if baseline is not None:
            legend["trivial baseline"] = axes.axhline(baseline, color="0.4", ls=":", lw=1.2)
        _scale(axes, [y for _, _, ys in series for y in ys], doubling)
        axes.set(xlabel=x_name, ylabel=y_name)
        # Labels are the user's text: blank at first so that none is dropped for a leading "_", and never TeX.
        columns = 4 if max(map(len, legend)) <= 16 and len(legend) <= 4 else 3 if max(map(len, legend)) <= 16 else 1
        box = figure.legend(
            legend.values(), [""] * len(legend), loc="outside lower center", ncols=columns, frameon=False
        )
        for text, label in zip(box.get_texts(), legend, strict=True):
            text.set(text=label if len(label) <= 60 else f"{label[:59]}…", parse_math=False)
        buffer = io.StringIO()
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return buffer.getvalue()[buffer.getvalue().index("<svg") :]


def _scale(axes: Axes, values: Sequence[float], doubling: bool) -> None:
    if values and min(values) > 0 and max(values) > 20 * min(values):
        axes.set_yscale("log")
    if doubling:
        axes.set_xscale("log", base=2)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
