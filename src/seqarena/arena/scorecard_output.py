"""The scorecard atop the page, in the terminal, and as plain data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seqarena.arena.scorecard import SOLVED, Column, Scorecard
from seqarena.arena.scorecard_picture import picture
from seqarena.reporting import charts
from seqarena.reporting.blocks import Block, FigureGroup, Heading, Item, Items, Paragraph, TextTable, notes
from seqarena.reporting.formats.terminal import print_blocks
from seqarena.reporting.paper_tables import BOLD

_LEGEND = "Mean accuracy on each probe, and bits a character on text, where lower is better. Darker is better. " + BOLD
_NOTES = (
    f"A probe is solved from {SOLVED:.0%} on every seed. The budgets are a few hundred steps, so a layer that fails "
    "here may only be slower to learn.",
    "A rank is the range of places that the verdicts leave open. Undecided does not mean equal.",
)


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
