"""Draws the scorecard's grid."""

from textwrap import fill
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from seqarena.arena.columns import Column
from seqarena.arena.scorecard import Scorecard
from seqarena.arena.scorecard_tables import names
from seqarena.reporting import charts

_ROW, _COLUMN, _HEADER, _LETTER = 0.27, 0.94, 0.62, 0.075  # inches
_LONGEST_NAME = 44
HIGHLIGHT = "#D55E00"


def picture(card: Scorecard) -> Figure:
    """Models by tasks, in the order of their mean ranks, with a frame around each of the user's rows."""
    labels, columns = card.labels, card.shown
    left = 0.2 + _LETTER * min(max(map(len, labels)), _LONGEST_NAME)
    width, height = left + _COLUMN * len(columns) + 0.05, _HEADER + _ROW * len(labels) + 0.05
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((left / width, 0.05 / height, 1 - (left + 0.05) / width, _ROW * len(labels) / height))
    axes.set(xlim=(0, len(columns)), ylim=(len(labels), 0))
    axes.set_axis_off()
    for x, column in enumerate(columns):
        axes.text(x + 0.5, -0.75, fill(column.heading, 9), ha="center", va="bottom", size=9.5)
        unit = f"%, {column.unit}".rstrip(", ") if column.task.is_probe else "bits a byte"
        axes.text(x + 0.5, -0.15, unit, ha="center", va="bottom", size=8, color="0.35")
        for y, label in enumerate(labels):
            _draw_cell(axes, x, y, column, label)
    for y, (label, name) in enumerate(names(card).items()):
        text = axes.annotate("", (0, y + 0.5), (-5, 0), textcoords="offset points", ha="right", va="center", size=9.5)
        charts.set_name(text, name)
        if label in card.own_labels:
            text.set_color(HIGHLIGHT)
            axes.add_patch(Rectangle((0, y), len(columns), 1, fill=False, ec=HIGHLIGHT, lw=2)).set_clip_on(False)
    return figure


def _draw_cell(axes: Axes, x: int, y: int, column: Column, label: str) -> None:
    share = column.progress(label) if label in column.means else 0.0
    colour = colormaps["Blues" if column.task.is_probe else "Greens"](0.04 + 0.8 * share)
    axes.add_patch(Rectangle((x, y), 1, 1, facecolor=colour, edgecolor="white", lw=1.5))
    ink: dict[str, Any] = {"color": "white" if share > 0.7 else "black", "va": "center"}
    weight, score = "bold" if column.is_bold(label) else "normal", column.cell(label)
    if capacity := column.capacity(label):
        axes.text(x + 0.35, y + 0.53, score.replace("%", ""), ha="right", weight=weight, size=9.5, **ink)
        axes.text(x + 0.95, y + 0.53, str(capacity), ha="right", size=8, **ink)
    else:  # a word takes more room
        axes.text(
            x + 0.5, y + 0.53, score, ha="center", weight=weight, size=9.5 if label in column.means else 8.5, **ink
        )
