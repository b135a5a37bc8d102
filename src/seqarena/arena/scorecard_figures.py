"""Draws accuracy against difficulty on every probe, and the capacity for recall against the size of the state."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter

from seqarena.arena.columns import SOLVED, Column
from seqarena.arena.scorecard import Scorecard
from seqarena.arena.scorecard_tables import names
from seqarena.arena.tasks import baseline_labels
from seqarena.reporting import charts
from seqarena.reporting.seed_curves import across_sets

_PANEL, _PANELS_ON_A_LINE, _LINE_OF_THE_LEGEND = (2.8, 2.25), 3, 0.19  # inches
_SOLVED_LINE: dict[str, Any] = {"color": "0.3", "ls": ":", "lw": 0.8}
_TRAINED_LINE: dict[str, Any] = {"color": "0.3", "ls": "-.", "lw": 0.8}
_SHORT_NAME = 18  # letters, of which three fit across a legend
_OWN_COLOURS = ("#B2182B", "#6A3D9A", "#8C510A", "#01665E")  # none is a baseline's


def ladders(card: Scorecard) -> Figure | None:
    if not (probes := [column for column in card.columns if column.rung_sets]):
        return None
    across = min(len(probes), _PANELS_ON_A_LINE)
    down, width = -(-len(probes) // across), max(_PANEL[0] * across, charts.SIZE[0])
    figure = Figure(figsize=(width, _PANEL[1] * down), layout="constrained")
    grid = figure.subplots(down, across, sharey=True, squeeze=False)
    for axes, column in zip(grid.flat, probes, strict=False):
        _draw_ladder(axes, card, column)
    for axes in grid.flat[len(probes) :]:
        axes.set_axis_off()
    for axes in grid[:, 0]:
        axes.set_ylabel("accuracy")
    extras = {"trained up to": Line2D([], [], **_TRAINED_LINE), "solved": Line2D([], [], **_SOLVED_LINE)}
    _add_legend(figure, card, card.labels, extras, 5 if across == _PANELS_ON_A_LINE else 3)
    return figure


def _draw_ladder(axes: Axes, card: Scorecard, column: Column) -> None:
    rungs, rows = list(column.rung_sets), column.table.rows
    for curve in across_sets(column.table, column.rung_sets, rows):
        style = _style(card, str(curve.label))
        axes.plot(list(curve.line), list(curve.line.values()), **style)
        if curve.band:
            alpha = 0.2 if curve.label in card.own_labels else 0.05
            lows, highs = np.transpose([*curve.band.values()])
            axes.fill_between(list(curve.band), lows, highs, color=style["color"], alpha=alpha, lw=0)
    axes.axvline(column.trained_up_to, **_TRAINED_LINE)
    axes.axhline(SOLVED, **_SOLVED_LINE)
    axes.set(xscale="log", xlim=(rungs[0] / 1.25, rungs[-1] * 1.25), ylim=(-0.03, 1.03), xlabel=column.unit)
    axes.set_title(column.heading, size=10)
    ticks = rungs if len(rungs) <= 7 else rungs[::-2][::-1]
    axes.set_xticks(ticks, map(str, ticks), size=8)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def sized_capacities(column: Column) -> dict[str, tuple[int, int, bool]]:
    """Of the models whose state is known: its bytes, the capacity, and whether that may be higher."""
    found = ((label, size, column.capacity(label)) for label, size in column.state_sizes.items())
    return {label: (size, each.rung, each.at_least) for label, size, each in found if each}


def capacity_against_state(card: Scorecard, column: Column) -> Figure | None:
    if not (points := sized_capacities(column)):
        return None
    figure = Figure(figsize=(charts.SIZE[0], 3.1), layout="constrained")
    axes, heights = figure.subplots(), {rung: place for place, rung in enumerate([0, *column.rung_sets])}
    crowds: dict[tuple[int, int], list[str]] = defaultdict(list)
    for label, (size, rung, _) in points.items():
        crowds[round(16 * np.log10(size)), rung].append(label)
    for crowd in crowds.values():
        for place, label in enumerate(crowd):  # those that would hide one another stand a little apart
            size, rung, at_least = points[label]
            x, y, style = size / 1000, heights[rung] + 0.22 * (place - (len(crowd) - 1) / 2), _style(card, label)
            style.update(ls="", ms=2 * style["ms"])
            axes.plot(x, y, **style)
            if at_least:
                arrow = {"arrowstyle": "->", "color": style["color"], "lw": 0.8, "shrinkA": 0, "shrinkB": 0}
                axes.annotate("", (x, y + 0.5), (x, y), arrowprops=arrow, annotation_clip=False)
    axes.set(xscale="log", xlabel="state (kB)", ylabel=f"{column.unit} recalled", ylim=(-0.5, len(heights) - 0.3))
    axes.set_yticks([*heights.values()], map(str, heights))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:,g}")
    columns = 3 if max(map(len, points)) <= _SHORT_NAME else 2
    _add_legend(figure, card, [label for label in card.labels if label in points], {}, columns, {"ls": "", "ms": 6})
    return figure


def _style(card: Scorecard, label: str) -> dict[str, Any]:
    """A baseline looks the same on every scorecard, and the user's layers stand out."""
    if label in card.own_labels or label not in baseline_labels():
        place = [each for each in card.analysis.labels if each in card.own_labels or each == label].index(label)
        own = {"color": _OWN_COLOURS[place % len(_OWN_COLOURS)], "ls": "-", "lw": 2.2, "ms": 4.5, "zorder": 3}
        return charts.style_of(place) | own
    return charts.style_of(baseline_labels().index(label)) | {"lw": 0.9, "ms": 3.2, "mew": 0}


def _add_legend(
    figure: Figure, card: Scorecard, labels: list[str], extras: dict[str, Any], columns: int,
    changes: dict[str, Any] | None = None,
) -> None:  # fmt: skip
    known = names(card)
    entries: list[tuple[str, Artist]] = [
        *((known[label], Line2D([], [], **_style(card, label) | (changes or {}))) for label in labels),
        *extras.items(),
    ]
    figure.set_figheight(figure.get_figheight() + _LINE_OF_THE_LEGEND * -(-len(entries) // columns))
    # Named afterwards, so that none is dropped for a leading "_".
    options: dict[str, Any] = {"loc": "outside lower center", "frameon": False, "fontsize": 8.5, "columnspacing": 1.2}
    legend = figure.legend([artist for _, artist in entries], ["-"] * len(entries), ncols=columns, **options)
    for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
        charts.set_name(text, name)
