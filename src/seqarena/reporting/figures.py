"""The figures of a comparison's page."""

from base64 import b64decode
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from seqarena.reporting.charts import SIZE, Curve, chart, logarithmic_ticks, styled, svg
from seqarena.reporting.summary import Table
from seqarena.reporting.sweeps import sweeps
from seqarena.runs.record import Trace


def figures(table: Table, labels: Sequence[str]) -> list[tuple[str, str]]:
    """Each figure's caption and SVG. A label keeps its colour across the page, by its place in `labels`."""
    with styled():
        return [*_sweep_figures(table, labels), *_learning_figures(table, labels), *_trace_figures(table)]


def _sweep_figures(table: Table, labels: Sequence[str]) -> Iterator[tuple[str, str]]:
    scoring, curves = table.first.scoring, dict[str, list[Curve]]()
    for row in table.rows:
        for record in row.records:
            for key, results in sweeps(record).items():
                points = {value: result.metrics[scoring.metric] for value, result in results.items()}
                curves.setdefault(key, []).append(Curve(row.label, points))
    for key, found in curves.items():
        with chart(found, labels, key, scoring.metric) as (figure, axes, legend):
            ticks = sorted({value for curve in found for value in curve.points})
            logarithmic_ticks(axes, ticks)
            if (trained := scoring.training_range.get(key)) is not None:
                left = min(trained, ticks[0]) / 2
                legend["training range"] = axes.axvspan(left, trained, color="0.88", lw=0)
                axes.set(xlim=(left, None), yscale="linear", ylim=(-0.04, 1.04))
        yield f"By {key}, one line for each seed", svg(figure)


def _learning_figures(table: Table, labels: Sequence[str]) -> Iterator[tuple[str, str]]:
    metric = table.first.scoring.metric
    histories = [(row.label, record.history) for row in table.rows for record in row.records if record.history]
    if not histories:
        return
    valid = [Curve(label, {v.step: v.result.metrics[metric] for v in history}) for label, history in histories]
    with chart(valid, labels, "step", metric) as (figure, axes, legend):
        trivial = histories[0][1][0].result.baseline[metric]
        legend["baseline"] = axes.axhline(trivial, color="0.3", ls=":", lw=1.2)
    yield "Validation, one line for each seed", svg(figure)
    losses = [
        Curve(label, {v.step: v.train_loss for v in history if v.train_loss is not None})
        for label, history in histories
    ]
    with chart(losses, labels, "step", "loss") as (figure, _, _):
        pass
    yield "Training loss, averaged between validations", svg(figure)


def _trace_figures(table: Table) -> Iterator[tuple[str, str]]:
    for row in table.rows:
        if record := next((record for record in row.records if record.trace), None):
            assert record.trace is not None
            caption = f"The state of {row.label}, seed {record.spec.seed}, on one example: its most varied channels"
            yield caption, svg(_trace(record.trace))


def _trace(trace: Trace) -> Figure:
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
