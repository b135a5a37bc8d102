"""Recall against the measured size of the state. Equal parameters do not mean equal memory."""

from collections.abc import Iterator, Sequence

from seqarena.analysis.blocks import TextTable
from seqarena.analysis.formatting import about_marks, format_score
from seqarena.analysis.results_table import ResultsTable, Row


def state_size(row: Row) -> int | None:
    """In bytes; the largest, should the seeds differ."""
    return max((record.state_bytes for record in row.records if record.state_bytes is not None), default=None)


def state_tables(table: ResultsTable) -> Iterator[TextTable]:
    sizes = [state_size(row) for row in table.rows]
    if any(size is not None for size in sizes):
        rows = [
            [row.label, "not measured" if size is None else f"{size:,}", format_score(row, table.metric)]
            for row, size in zip(table.rows, sizes, strict=True)
        ]
        yield TextTable(
            "The state of each model after one example",
            ["model", "bytes", table.metric],
            rows,
            notes=about_marks(table.rows),
        )


def scores_by_size(tables: Sequence[ResultsTable]) -> dict[str, dict[int, list[float]]]:
    """For each label, its seeds' scores at each size in rising order. Empty for one that has no size above zero."""
    found: dict[str, dict[int, list[float]]] = {}
    for table in tables:
        for row in table.rows_as_entered:
            own = found.setdefault(row.label, {})
            if (size := state_size(row)) and (scores := row.plotted):
                own.setdefault(size, []).extend(scores.values())
    return {label: dict(sorted(own.items())) for label, own in found.items()}
