"""What a result shows in a notebook. Its dictionary holds the rest."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from seqarena.analysis.analysis import Analysis
from seqarena.analysis.blocks import Block, Heading, Paragraph, TextTable
from seqarena.analysis.eval_sets import every_set, set_tables
from seqarena.analysis.formatting import subtitle, title
from seqarena.analysis.results_table import table_of_run
from seqarena.reporting.outline import across_tasks, by_task, has_few_pairs, verdict
from seqarena.reporting.paper_tables import MAX_METRICS, models_by_value, task_table
from seqarena.reporting.score_table import score_notes, score_table
from seqarena.runs.record import RunRecord


def analysis_blocks(analysis: Analysis, page: str, unscored: Mapping[str, str]) -> Iterator[Block]:
    """The scores and then the verdict, as in the terminal. Several tasks share one table."""
    unswept = [table for table in analysis.tables if table.first.setup.sweep is None]
    if len(unswept) == 1:
        (table,) = unswept
        yield from (Heading(title(table)), Paragraph(subtitle(table), "quiet"), task_table(analysis, table))
        yield from set_tables(table)
    else:
        yield from by_task(analysis)
        yield from across_tasks(analysis)
    for sweep in analysis.sweeps:
        yield from (Heading(sweep.title), models_by_value(analysis, sweep))
    yield from verdict(analysis, has_few_pairs(analysis))
    yield from (Paragraph(f"{path} was not scored: {cause}", "caution") for path, cause in unscored.items())
    yield Paragraph(f"Report: {page}", "quiet")


def run_blocks(record: RunRecord, folder: str) -> Iterator[Block]:
    table = table_of_run(record)
    yield from (Heading(title(table)), Paragraph(subtitle(table), "quiet"))
    yield replace(score_table(table, MAX_METRICS), notes=list(score_notes(table)))
    if record.results:
        yield every_set([record])
    yield Paragraph(f"Run: {folder}", "quiet")


def check_blocks(document: Mapping[str, Any]) -> Iterator[Block]:
    words = {True: "passed", False: "FAILED", None: "–"}
    checks = document["checks"].items()
    rows = [[key, words[each["passed"]], f"It {each['detail']}. {each['cause']}".rstrip()] for key, each in checks]
    failed = frozenset((index, 1) for index, (_, each) in enumerate(checks) if each["passed"] is False)
    yield TextTable(
        f"Checks of {document['model']}", ["check", "result", "finding"], rows, text_columns=(2,), bold=failed
    )
