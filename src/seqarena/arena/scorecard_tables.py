"""The scorecard as tables: the scores, and the capacities beside the sizes."""

from collections.abc import Sequence
from dataclasses import replace

from seqarena.analysis.formatting import MISSING, about_marks, join_names
from seqarena.arena.columns import SOLVED, Column
from seqarena.arena.scorecard import Scorecard
from seqarena.arena.tasks import RECALL_TASK
from seqarena.reporting.blocks import TextTable
from seqarena.reporting.names import names_of
from seqarena.reporting.paper_tables import BOLD
from seqarena.reporting.score_table import state_column

CAPACITY = (
    f"A capacity is the highest rung up to which most seeds get {SOLVED:.0%} or more. ≥ marks one that may be "
    "higher: the runs were still improving, or the ladder ends there. * marks one that some seeds miss."
)
RANKS = "A rank is the range of places that the verdicts leave open. Undecided does not mean equal."


def names(card: Scorecard) -> dict[str, str]:
    """By label, in the scorecard's order."""
    found = names_of(row for column in card.columns for row in column.table.rows)
    return {label: found.get(label, label) for label in card.labels}


def about_scores(card: Scorecard) -> str:
    text = next((column for column in card.columns if not column.task.is_probe), None)
    parts = ["mean accuracy over the rungs of each generated probe"] * any(c.task.is_probe for c in card.columns)
    if text:
        limit = text.table.first.spec.limit if text.table.is_partial else None
        scored = f"the first {limit:,} tokens of " if limit else ""
        parts.append(f"bits a byte on {scored}{text.task.name}'s {text.table.set_name} split, where lower is better")
    said = ", and ".join(parts)
    return f"{said[0].upper()}{said[1:]}."


def score_table(card: Scorecard) -> TextTable:
    labels, columns = card.labels, card.shown
    cells = {"model": [*names(card).values()]} | {c.heading: [c.cell(label) for label in labels] for c in columns}
    tops = {(y, x) for y, label in enumerate(labels) for x, column in enumerate(columns, 1) if column.is_bold(label)}
    marks = about_marks([row for column in columns for row in column.table.rows if row.label in column.means])
    notes = [about_scores(card), BOLD, *marks]
    return TextTable.of_columns("Scores", cells, bold=frozenset(tops), notes=notes, name="scorecard")


def ranked_table(card: Scorecard) -> TextTable:
    """For a paper, where a mean must not stand without what the verdicts make of it."""

    def ranked(cell: str, column: Column, label: str) -> str:
        place = column.standings.get(label)
        return f"{cell} ({place.rank})" if place and place.ranks else cell

    table = score_table(card)
    rows = [
        [name, *(ranked(cell, column, label) for cell, column in zip(cells, card.shown, strict=True))]
        for label, (name, *cells) in zip(card.labels, table.rows, strict=True)
    ]
    rising = [c.heading for c in card.columns if any(map(c.still_improving, card.labels))]
    notes = [f"Ranks are in brackets. {RANKS}", *["Rows are in the order of their mean rank."] * bool(card.mean_ranks)]
    notes += [f"Some runs were still improving on {join_names(rising, len(rising))}."] * bool(rising)
    return replace(table, rows=rows, notes=[*table.notes, *notes])


def capacity_table(card: Scorecard) -> TextTable | None:
    if not (probes := [column for column in card.columns if column.rung_sets]):
        return None
    sized = next((column for column in probes if column.task.name == RECALL_TASK), probes[0])
    sizes = _sizes(sized, card.labels)
    cells = {c.heading: [str(c.capacity(label) or MISSING) for label in card.labels] for c in probes}
    trained = join_names((f"{c.trained_up_to:,} on {c.heading}" for c in probes), len(probes))
    notes = [
        CAPACITY,
        f"Training went up to {trained}.",
        f"Sizes are those on {sized.heading}. The state is measured after an example of its highest trained rung.",
    ]
    if unknown := [label for label in card.labels if label not in sized.state_sizes]:
        notes.append(f"The state of {join_names(unknown)} could not be measured.")
    return TextTable.of_columns(
        "Capacities", {"model": [*names(card).values()]} | sizes | cells, notes=notes, name="capacities",
        subheader=[*[""] * (1 + len(sizes)), *(column.unit for column in probes)],
    )  # fmt: skip


def _sizes(column: Column, labels: Sequence[str]) -> dict[str, list[str]]:
    rows = [column.row(label) for label in labels]
    return {"parameters": [f"{row.first.parameters:,}" for row in rows]} | state_column(rows)
