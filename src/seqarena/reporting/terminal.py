"""Results in the terminal."""

from collections.abc import Sequence
from pathlib import Path

from seqarena.reporting.averages import averages
from seqarena.reporting.console import say, show_grid
from seqarena.reporting.summary import Table, summarise
from seqarena.reporting.sweeps import Grid, every_set, sweep_grids
from seqarena.reporting.wording import word
from seqarena.runs.folder import StoredRun
from seqarena.runs.record import RunRecord

_MOST_METRICS = 2  # in a main table; the page has them all


def show_report(records: Sequence[RunRecord], page: Path) -> None:
    tables = summarise(records)
    for table in tables:
        _show_table(table)
        for grid in sweep_grids(table):
            show_captioned(grid)
    for average in averages(tables):
        if average.grid.rows:
            show_captioned(average.grid)
        say("\n".join(["", *average.notes]))
    say(f"\nReport: {page}")


def show_run(run: StoredRun) -> None:
    (table,) = summarise([run.record])
    _show_table(table)
    if run.record.results:
        show_captioned(every_set([run.record]))
    say(f"\nRun: {run.folder.path}")


def _show_table(table: Table) -> None:
    text = word(table, _MOST_METRICS)
    say()
    say(text.title, "bold")
    say(text.subtitle)
    show_grid(text.header, [*text.rows, *([text.baseline] if text.baseline else [])], numeric=True)
    for note in text.notes:
        say(note)


def show_captioned(grid: Grid) -> None:
    say(f"\n{grid.caption}")
    show_grid(grid.header, grid.rows, numeric=True)
