"""Everything that a report says, worked out once for all its formats."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from seqarena.analysis.breakdown import on_recall_tokens
from seqarena.analysis.eval_sets import beyond_training
from seqarena.analysis.formatting import join_names
from seqarena.analysis.results_table import ResultsTable, summarise
from seqarena.analysis.scaling.study import ScalingStudy, scaling_studies
from seqarena.analysis.selection import Selection, about_hidden, select
from seqarena.analysis.suites import Overview, overviews
from seqarena.analysis.sweeps import Sweep, sweeps
from seqarena.analysis.verdicts.ranking import Ranking, ranking_of
from seqarena.runs.record import RunRecord


@dataclass(frozen=True)
class Analysis:
    tables: list[ResultsTable]
    rankings: list[Ranking]
    """For each table of several entrants, and again on its longest set beyond the training range, or recall tokens."""
    sweeps: list[Sweep]
    overviews: list[Overview]
    commands: list[str]
    labels: list[str]
    """Of all entrants, as they were named or selected."""
    left_out: str | None = None
    """A sentence or two on the runs that it does not show."""

    @cached_property
    def scalings(self) -> list[ScalingStudy]:
        return scaling_studies(self.sweeps)

    def scaling(self, sweep: Sweep) -> ScalingStudy | None:
        return next((study for study in self.scalings if study.sweep is sweep), None)

    @property
    def title(self) -> str:
        return join_names(dict.fromkeys(table.task for table in self.tables), 4)

    @property
    def records(self) -> list[RunRecord]:
        return [record for table in self.tables for record in table.records]

    def ranking(self, table: ResultsTable) -> Ranking:
        """That of a single model has no pairs."""
        return next((each for each in self.rankings if each.table is table), None) or Ranking(table, [])


def analyse(records: Sequence[RunRecord], models: Selection | None = None, left_out: str | None = None) -> Analysis:
    """`models` selects, orders and renames entrants. `left_out` says which runs are missing from `records`."""
    tables = everything = summarise(records)
    labels = list(dict.fromkeys(row.label for table in tables for row in table.rows_as_entered))
    if models is not None:
        tables, labels = select(everything, models)
        left_out = " ".join(filter(None, [left_out, about_hidden(everything, tables)])) or None
    swept = sweeps(tables)
    tables = [table for table in tables if table.point is None]
    tables += [table for sweep in swept for table in sweep.points.values()]
    rankings = [
        ranking_of(view)
        for table in tables
        if len(table.rows) > 1
        for view in (table, *beyond_training(table), *on_recall_tokens(table))
    ]
    commands = dict.fromkeys(r.setup.command for r in records if r.setup.command and not r.setup.is_trial)
    return Analysis(tables, rankings, swept, overviews(tables), list(commands), labels, left_out)
