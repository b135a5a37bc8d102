"""The scorecard: its picture, its place atop the page, its lines in the terminal, and its plain data."""

from collections.abc import Iterator
from pathlib import Path
from textwrap import fill
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from seqarena.arena.scorecard import SOLVED, Column, Scorecard
from seqarena.reporting import charts
from seqarena.reporting.blocks import Block, FigureGroup, Heading, Item, Items, Paragraph, TextTable, notes, one_line
from seqarena.reporting.formats.terminal import print_blocks
from seqarena.reporting.paper_tables import BOLD

_LEGEND = "Mean accuracy on each probe, and bits a character on text, where lower is better. Darker is better. " + BOLD
_NOTES = (
    f"A probe is solved from {SOLVED:.0%} on every seed. The budgets are a few hundred steps, so a layer that fails "
    "here may only be slower to learn.",
    "A rank is the range of places that the verdicts leave open. Undecided does not mean equal.",
)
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


def scorecard_blocks(card: Scorecard) -> Iterator[Block]:
    yield Heading("Scorecard")
    yield Paragraph(" ".join(card.sentences), "lead")
    with charts.styled():
        drawn = charts.render("scorecard", _LEGEND, picture(card))
    yield FigureGroup([drawn])
    yield from (Paragraph(text, "caution") for text in card.cautions)
    yield Items([Item(*card.on_task(column)) for column in card.columns])
    yield from notes(_NOTES)


def show_scorecard(card: Scorecard, page: Path) -> None:
    """The sentences come last, where a terminal leaves them in view."""
    labels = card.labels
    rows = [
        [label + " <" * (label == card.label), *(column.cell(label) for column in card.columns)] for label in labels
    ]
    tops = {(y, x) for y, name in enumerate(labels) for x, c in enumerate(card.columns, 1) if c.is_bold(name)}
    header = ["model", *(column.task.heading for column in card.columns)]
    legend = f"Mean accuracy, and on text bits a character. {_NOTES[0]}"
    print_blocks(
        [
            Heading(f"Scorecard of {card.label}"),
            *(Paragraph("\n  ".join(card.on_task(column))) for column in card.columns),
            TextTable("", header, rows, bold=frozenset(tops), notes=[legend]),
            *(Paragraph(caution, "caution") for caution in card.cautions),
            Paragraph("\n".join(card.sentences), "lead"),
            Paragraph(f"Report: {page}", "quiet"),
        ]
    )


def scorecard_document(card: Scorecard) -> dict[str, Any]:
    return {
        "model": card.label,
        "sentences": card.sentences,
        "cautions": card.cautions,
        "mean_ranks": card.mean_ranks,
        "nearest": card.nearest,
        "tasks": [_on_task(column, card.label) for column in card.columns],
    }


def _on_task(column: Column, label: str) -> dict[str, Any]:
    place, table = column.standings[label], column.table
    found = place.row.estimate(table.metric) if label in column.means else None
    return {
        "task": column.task.name,
        "ability": column.task.ability,
        "set": table.set_name,
        "metric": table.metric,
        "level": column.level(label) if column.task.is_probe or label not in column.means else None,
        "mean": found and found.mean,
        "interval": found and found.interval and list(found.interval),
        "ranks": place.ranks and list(place.ranks),
        **{name: getattr(place, name) for name in ("better_than", "worse_than", "tied_with", "not_comparable_with")},
        "means": column.means,
        "diverged": len(place.row.diverged),
        "mishap": place.row.mishap,
    }
