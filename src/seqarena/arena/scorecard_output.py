"""The scorecards of the layers that were entered together: atop the page, in the terminal, and as plain data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from seqarena.analysis.fairness.facts import state_size
from seqarena.analysis.formatting import join_names
from seqarena.analysis.row import Row
from seqarena.analysis.verdicts.budget import GROWTH
from seqarena.arena.columns import Column
from seqarena.arena.scorecard import Scorecard
from seqarena.arena.scorecard_figures import capacity_against_state, ladders, sized_capacities
from seqarena.arena.scorecard_picture import picture
from seqarena.arena.scorecard_tables import CAPACITY, RANKS, about_scores, capacity_table, ranked_table, score_table
from seqarena.arena.tasks import RECALL_TASK
from seqarena.reporting import charts
from seqarena.reporting.blocks import (
    Block,
    Commands,
    FigureGroup,
    Heading,
    Item,
    Items,
    Paragraph,
    RenderedFigure,
    notes,
)
from seqarena.reporting.formats.terminal import print_blocks
from seqarena.reporting.paper_tables import BOLD


def scorecard_blocks(cards: Sequence[Scorecard]) -> Iterator[Block]:
    """Their tables and figures are the same, and have all the layers."""
    card = cards[0]
    yield Heading("Scorecard")
    yield from (Paragraph(" ".join(each.sentences), "lead") for each in cards)
    with charts.styled():
        yield from (FigureGroup([figure], wide=figure.name != "capacity") for figure in _figures(card))
    yield from (Paragraph(text, "caution") for text in card.cautions)
    yield Items([Item(*each.on_task(column)) for column in card.shown for each in cards])
    yield from notes([RANKS, *filter(None, [card.columns[0].ranking.correction])])
    yield from _advice(cards)
    yield from (replace(table, collapsed=True) for table in (ranked_table(card), capacity_table(card)) if table)


def _figures(card: Scorecard) -> Iterator[RenderedFigure]:
    capacities = f" Beside each accuracy stands the capacity. {CAPACITY}" * any(c.rung_sets for c in card.columns)
    yield charts.render("scorecard", f"{about_scores(card)}{capacities} {BOLD}", picture(card), with_pdf=True)
    if drawn := ladders(card):
        caption = "Accuracy against difficulty on the generated probes: the mean over the seeds, and their range."
        marked = [c.heading for c in card.columns if c.rung_sets and any(row.mishap for row in c.table.rows)]
        caption += f" On {join_names(marked)}, runs diverged or failed, and count as in the tables." * bool(marked)
        yield charts.render("ladders", caption, drawn, with_pdf=True)
    for column in (column for column in card.columns if column.task.name == RECALL_TASK):
        if drawn := capacity_against_state(card, column):
            absent = join_names(label for label in card.labels if label not in sized_capacities(column))
            caption = (
                f"Capacity on generated recall against the size of the state after {column.trained_up_to} pairs, which "
                "for attention and long convolutions grows with the length. An arrow marks one that may be higher."
                " A capacity is that of most seeds."
            )
            caption += f" Without a known state or a score: {absent}." * bool(absent)
            yield charts.render("capacity", caption, drawn, with_pdf=True)


def _advice(cards: Sequence[Scorecard], most: int | None = None) -> Iterator[Block]:
    """On text every run is still improving, so the probes come first."""
    for card in cards:
        if rising := [c for c in card.columns if c.still_improving(card.label)]:
            commands = [*filter(None, map(card.longer_training, rising))]
            others = f" This does it for {rising[0].task.ability}, and the page has the others:"
            yield Paragraph(
                f"{card.label} was still improving on {join_names(c.task.ability for c in rising)}. Before adding "
                f"seeds, give it and its nearest rivals {GROWTH} times the steps."
                + others
                * (len(commands[:most]) < len(commands))
            )
            yield from [Commands(commands[:most])] * bool(commands)


def show_scorecards(cards: Sequence[Scorecard], page: Path, files: Path) -> None:
    """Each task's verdicts were printed as they came in. The sentences come last, where they stay in view."""
    card, tables = cards[0], []
    for table in filter(None, (score_table(card), capacity_table(card))):
        rows = [[f"{name} <" if name in card.own_labels else name, *cells] for name, *cells in table.rows]
        tables.append(replace(table, rows=rows, notes=table.notes[:1]))
    print_blocks(
        [
            Heading(f"Scorecard of {join_names(card.own_labels)}"),
            *tables,
            *(Paragraph(caution, "caution") for caution in card.cautions),
            *_advice(cards, most=1),
            *(Paragraph("\n" + "\n".join(each.sentences), "lead") for each in cards),
            Paragraph(f"Report: {page}\nFor a paper: {files}", "quiet"),
        ]
    )


def show_result(cards: Sequence[Scorecard]) -> None:
    """Of one task."""
    print_blocks(Paragraph("\n  ".join(card.on_task(column))) for column in cards[0].shown for card in cards)


def scorecard_document(card: Scorecard) -> dict[str, Any]:
    apart = {column.task.name: _on_set(column, card.label) for column in card.shown if column.table.further_set}
    return {
        "model": card.label,
        "sentences": card.sentences,
        "cautions": card.cautions,
        "mean_ranks": card.mean_ranks,
        "nearest": card.nearest,
        "tasks": [_on_task(card, column) | {"recall_tokens": apart.get(column.task.name)} for column in card.columns],
    }


def _on_task(card: Scorecard, column: Column) -> dict[str, Any]:
    label, row = card.label, column.row(card.label)
    capacity, rungs = column.capacity(label), column.on_rungs(label) if label in column.means else {}
    return {
        "task": column.task.name,
        "ability": column.task.ability,
        **_on_set(column, label),
        "level": column.level(label) if column.task.is_probe or label not in column.means else None,
        "diverged": len(row.diverged),
        "mishap": row.mishap,
        "unit": column.unit or None,
        "rungs": [{"rung": at, "trained": at <= column.trained_up_to, **_score(own)} for at, own in rungs.items()],
        "capacity": capacity and capacity.rung,
        "capacity_seeds": capacity and capacity.seeds,
        "capacity_is_lower_bound": capacity and capacity.at_least,
        "still_improving": row.still_improving,
        "longer_training": card.longer_training(column),
        "parameters": row.first.parameters,
        "state_bytes": state_size(row),
    }


def _on_set(column: Column, label: str) -> dict[str, Any]:
    place = column.standings[label]
    return {
        "set": column.table.set_name,
        "metric": column.table.metric,
        **_score(place.row if label in column.means else None),
        "ranks": place.ranks and list(place.ranks),
        **{name: getattr(place, name) for name in ("better_than", "worse_than", "tied_with", "not_comparable_with")},
        "means": column.means,
    }


def _score(row: Row | None) -> dict[str, Any]:
    found = row and row.estimate()
    return {"mean": found and found.mean, "interval": found and found.interval and list(found.interval)}
