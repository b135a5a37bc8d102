"""A suite's average, which exists only for a model that has every one of its tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from seqarena.presets.library import suites
from seqarena.reporting.summary import Row, Table
from seqarena.reporting.sweeps import Grid
from seqarena.reporting.wording import interval
from seqarena.study.statistics import estimate


@dataclass(frozen=True)
class Average:
    grid: Grid
    """Without rows if no model has an average."""
    notes: list[str]


def averages(tables: Sequence[Table]) -> Iterator[Average]:
    for name, suite in suites().items():
        by_task = {task: [table for table in tables if table.first.spec.task.name == task] for task in suite.tasks}
        if suite.averaged and sum(map(bool, by_task.values())) > 1:
            yield _average(name, by_task)


def _average(suite: str, by_task: dict[str, list[Table]]) -> Average:
    grid = Grid(f"{suite}: the average over its {len(by_task)} tasks", ["model", "average", "seeds"], [])
    if obstacle := _obstacle(by_task):
        return Average(grid, [f"No {suite} average: {obstacle}."])
    tables, notes, found = [table for (table,) in by_task.values()], [], {}
    for label in dict.fromkeys(row.label for table in tables for row in table.rows):
        scores = [_by_seed(next((row for row in table.rows if row.label == label), None)) for table in tables]
        tried = {record.spec.seed for t in tables for row in t.rows if row.label == label for record in row.records}
        if whole := [fmean(each[seed] for each in scores) for seed in tried if all(seed in each for each in scores)]:
            found[label] = estimate(whole), f"{len(whole)} of {len(tried)}"
        else:
            notes.append(f"{label} has no average: none of its seeds finished every task.")
    ranked = sorted(found.items(), key=lambda item: -item[1][0].mean)
    rows = [[label, interval(mean), seeds] for label, (mean, seeds) in ranked]
    unofficial = ", ".join(task for task, (table,) in by_task.items() if not all(map(_is_official, table.rows)))
    if rows and unofficial:
        notes.append(f"Not comparable with published averages: the data of {unofficial} is not the official set.")
    return Average(Grid(grid.caption, grid.header, rows), notes)


def _obstacle(by_task: dict[str, list[Table]]) -> str:
    if missing := [task for task, tables in by_task.items() if not tables]:
        return f"it needs {', '.join(missing)} too"
    if several := [task for task, tables in by_task.items() if len(tables) > 1]:
        return f"{several[0]} was scored in several ways. Report on a folder that holds one of them"
    firsts = [table.first.spec for (table,) in by_task.values()]
    if len({spec.split for spec in firsts}) > 1:
        return "its tasks were scored on different splits"
    if any(result.partial for (table,) in by_task.values() for row in table.rows for result in row.results):
        return "some scores are partial"
    return ""


def _is_official(row: Row) -> bool:
    return all(data.origin == "official" for data in (row.first.training.data | row.first.spec.data).values())


def _by_seed(row: Row | None) -> dict[int, float]:
    records = row.records if row else ()
    return {r.spec.seed: r.result.metrics[r.scoring.metric] for r in records if r.result is not None}
