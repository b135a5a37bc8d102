"""The figure of recall against the size of the state."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from seqarena.analysis.results_table import ResultsTable
from seqarena.reporting.charts import Series, chart, tick_label

_MARGIN = 1.5


def recall_figure(
    scores: Mapping[str, Mapping[int, list[float]]], labels: Sequence[str], table: ResultsTable
) -> Figure:
    curves = [
        Series(label, [{size: fmean(each) for size, each in own.items()}], [(x, y) for x in own for y in own[x]])
        for label, own in scores.items()
    ]
    sizes = [size for own in scores.values() for size in own]
    low, high = min(sizes) / _MARGIN, max(sizes) * _MARGIN
    with chart(curves, labels, "bytes of state", table.metric) as (figure, axes, legend):
        axes.set(xscale="log", xlim=(low, high), yscale="linear", ylim=(-0.04, 1.04))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,), numticks=9))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(lambda value, _: tick_label(value))
        for line in axes.lines:
            line.set_markersize(1.6 * line.get_markersize())  # a model may be a single point
        if baseline := table.baseline:
            legend["baseline"] = axes.axhline(baseline[table.metric], color="0.3", ls=":", lw=1.2)
    return figure
