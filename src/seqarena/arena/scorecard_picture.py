"""Draws the scorecard's grid."""

from textwrap import fill
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from seqarena.arena.scorecard import Scorecard
from seqarena.reporting import charts
from seqarena.reporting.blocks import one_line

_ROW, _HEADER, _NAMES = 0.3, 0.5, 1.5  # inches
_LONGEST_LINE, _LONGEST_NAME = 20, 40
_HIGHLIGHT = "#D55E00"


def picture(card: Scorecard) -> Figure:
    """Models by tasks, in the order of their mean ranks, with a frame around the layer's row."""
    labels, width = card.labels, charts.SIZE[0] + 0.4
    height = _HEADER + _ROW * len(labels) + 0.05
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((_NAMES / width, 0.05 / height, 1 - (_NAMES + 0.05) / width, _ROW * len(labels) / height))
    axes.set(xlim=(0, len(card.columns)), ylim=(len(labels), 0))
    axes.set_axis_off()
    centred: dict[str, Any] = {"ha": "center", "va": "center"}
    for x, column in enumerate(card.columns):
        axes.text(x + 0.5, -0.2, fill(column.task.heading, 9), ha="center", va="bottom", size=9)
        for y, label in enumerate(labels):
            share = column.progress(label) if label in column.means else 0.0
            colour = colormaps["Blues" if column.task.is_probe else "Greens"](0.04 + 0.8 * share)
            axes.add_patch(Rectangle((x, y), 1, 1, facecolor=colour, edgecolor="white", lw=1.5))
            ink, weight = "white" if share > 0.7 else "black", "bold" if column.is_bold(label) else "normal"
            size = 9.5 if label in column.means else 7.5  # a word takes more room
            axes.text(x + 0.5, y + 0.52, column.cell(label), color=ink, weight=weight, size=size, **centred)
    for y, label in enumerate(labels):
        style: dict[str, Any] = {"color": _HIGHLIGHT} if label == card.label else {}
        name = one_line(label if len(label) <= _LONGEST_NAME else f"…{label[1 - _LONGEST_NAME :]}")
        if len(name) > _LONGEST_LINE:
            name, style = fill(name, _LONGEST_LINE), style | {"size": 8, "linespacing": 1.0}
        axes.annotate(name, (0, y + 0.5), (-5, 0), textcoords="offset points", ha="right", va="center", **style)
    frame = Rectangle((0, labels.index(card.label)), len(card.columns), 1, fill=False, ec=_HIGHLIGHT, lw=2)
    axes.add_patch(frame).set_clip_on(False)
    return figure
