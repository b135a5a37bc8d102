"""Everything that a report says, worked out once for all its formats."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqarena.analysis.eval_sets import beyond_training
from seqarena.analysis.formatting import join_names
from seqarena.analysis.results_table import ResultsTable, summarise
from seqarena.analysis.suites import Overview, overviews
from seqarena.analysis.sweeps import Sweep, sweeps
from seqarena.analysis.verdicts.ranking import Ranking, ranking_of
from seqarena.runs.record import RunRecord


@dataclass(frozen=True)
class Analysis:
    tables: list[ResultsTable]
    rankings: list[Ranking]
    """For each table of several entrants, and again for its longest set beyond the training range."""
    sweeps: list[Sweep]
    overviews: list[Overview]
    commands: list[str]
    left_out: str | None = None
    """A sentence on the runs of older code that it does not show."""

    @property
    def title(self) -> str:
        return join_names(dict.fromkeys(table.task for table in self.tables), 4)

    @property
    def records(self) -> list[RunRecord]:
        return [record for table in self.tables for record in table.records]


def analyse(records: Sequence[RunRecord]) -> Analysis:
    tables = summarise(records)
    swept = sweeps(tables)
    tables = [table for table in tables if table.first.setup.sweep is None]
    tables += [table for sweep in swept for table in sweep.points.values()]
    rankings = [
        ranking_of(view) for table in tables if len(table.rows) > 1 for view in (table, *beyond_training(table))
    ]
    commands = dict.fromkeys(r.setup.command for r in records if r.setup.command and not r.setup.is_trial)
    return Analysis(tables, rankings, swept, overviews(tables), list(commands))
