"""Results in the terminal."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from seqarena.analysis.analysis import Analysis
from seqarena.analysis.blocks import Commands, Heading, Items, Paragraph, TextTable
from seqarena.analysis.eval_sets import every_set, set_tables
from seqarena.analysis.fairness import facts
from seqarena.analysis.formatting import subtitle, title
from seqarena.analysis.parts import baseline_tables, part_tables
from seqarena.analysis.results_table import ResultsTable, table_of_run
from seqarena.analysis.state_sizes import state_tables
from seqarena.reporting.audit_tables import tuning_line
from seqarena.reporting.console import say, show_table
from seqarena.reporting.outline import verdict
from seqarena.reporting.paper_tables import models_by_value, task_table
from seqarena.reporting.score_table import score_notes, score_table
from seqarena.runs.folder import StoredRun

_MOST_METRICS = 2  # in a main table; the page has them all


def show_analysis(analysis: Analysis, page: Path, others: Sequence[Path] = ()) -> None:
    """The verdict comes last, where a terminal leaves it in view."""
    for table in analysis.tables:
        _show_table(table, task_table(analysis, table, _MOST_METRICS))
        for cells in (*set_tables(table), *state_tables(table)):
            show_captioned(cells)
    for sweep in analysis.sweeps:
        say(f"\n{sweep.title}", "bold")
        say((values := models_by_value(analysis, sweep)).caption)
        _show_cells(values)
        say("\n".join(values.notes))
    for overview in analysis.overviews:
        say(f"\n{overview.title}", "bold")
        if overview.mean_ranks:
            _show_cells(overview.text_table)
        say("\n".join(overview.notes))
    if analysis.rankings:
        _show_verdict(analysis)
    elif analysis.left_out:
        say(f"\n{analysis.left_out}", "yellow")
    say(f"\nReport: {page}")
    if others:
        say(f"Other formats: {others[0].parent}")


def show_run(run: StoredRun) -> None:
    table = table_of_run(run.record)
    _show_table(table, replace(score_table(table, _MOST_METRICS), notes=list(score_notes(table))))
    if run.record.results:
        show_captioned(every_set([run.record]))
    say(f"\nRun: {run.folder.path}")


def show_captioned(cells: TextTable) -> None:
    say(f"\n{cells.caption}")
    _show_cells(cells)
    for note in cells.notes:
        say(note)


def _show_cells(cells: TextTable) -> None:
    rows = [*cells.rows, *([cells.footer] if cells.footer else [])]
    show_table(cells.header, rows, numeric=True, bold=cells.bold, prose=cells.text_columns)


def _show_table(table: ResultsTable, scores: TextTable) -> None:
    say(f"\n{title(table)}", "bold")
    say(subtitle(table))
    _show_cells(scores)
    for note in scores.notes:
        say(note)
    contexts = {facts.context(row) for row in table.rows}
    if len(contexts) == 1 and (context := contexts.pop()):
        say(f"Context: {context}.")
    for row in table.rows:
        if tuning := row.tuning:
            say(tuning_line(row.label, tuning))
    for cells in (*baseline_tables(table), *part_tables(table, short=True)):
        show_captioned(cells)


def _show_verdict(analysis: Analysis) -> None:
    explained: dict[str, None] = {}
    for block in verdict(analysis, with_pairs=True):
        match block:
            case TextTable():
                _show_cells(block)
                for note in (note for note in block.notes if note not in explained):
                    say(note)
                explained |= dict.fromkeys(block.notes)
            case Heading(level=3):
                say(f"\nVerdict on {block.text}", "bold")
            case Paragraph():
                say(block.text, {"lead": "bold", "caution": "yellow"}.get(block.style))
            case Commands():
                say("\n".join(f"  {line}" for line in block.lines))
            case Items():
                say("\n".join(f"  {item.claim} {item.detail}" for item in block.items))
