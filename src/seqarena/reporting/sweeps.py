"""Results beyond the main one: sets named `split/key=number`, and harder ones named `split/key=number/kind`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from seqarena.reporting.summary import Row, Table
from seqarena.runs.outcome import number
from seqarena.runs.record import Result, RunRecord


@dataclass(frozen=True)
class Grid:
    caption: str
    header: list[str]
    rows: list[list[str]]


def sweeps(record: RunRecord) -> dict[str, dict[int, Result]]:
    """For each key, the result at each of its values."""
    found: dict[str, dict[int, Result]] = {}
    for name, result in record.results.items():
        key, _, value = name.partition("/")[2].partition("=")
        if value.isdigit():
            found.setdefault(key, {})[int(value)] = result
    return found


def sweep_grids(table: Table) -> Iterator[Grid]:
    metric = table.first.scoring.metric
    swept = [sweeps(record) for row in table.rows for record in row.records]
    for key in dict.fromkeys(key for found in swept for key in found):
        values = sorted({value for found in swept for value in found.get(key, ())})
        rows = [[row.label, *(_across_seeds(row, key, value, metric) for value in values)] for row in table.rows]
        caption = f"{metric} by {key}"
        if table.first.scoring.training_range:
            caption += ": the mean, and how many seeds are right on every example"
        elif len({row.first.spec.task.settings.get("window") for row in table.rows}) > 1:
            caption += ": rows with different windows are measured on different targets"
        yield Grid(caption, ["model", *(f"{value:,}" for value in values)], rows)


def hard_set_grid(table: Table) -> Grid | None:
    metric = table.first.scoring.metric
    names = dict.fromkeys(n for row in table.rows for record in row.records for n in record.results if n.count("/") > 1)
    rows = [[name.partition("/")[2], *(_tallies(row, name, metric) for row in table.rows)] for name in names]
    header = ["hard set", *(row.label for row in table.rows)]
    return Grid("Hard sets: the examples that each seed gets right", header, rows) if rows else None


def every_set(records: Sequence[RunRecord]) -> Grid:
    """Each metric of each set, with the intervals that follow from the number of examples."""
    metrics = list(dict.fromkeys(name for r in records for result in r.results.values() for name in result.metrics))
    several = len(records) > 1
    rows = [
        [
            (f"{record.label}, seed {record.spec.seed}: " if several else "") + name + " (partial)" * result.partial,
            f"{result.count:,}",
            *(_with_interval(result, metric) for metric in metrics),
        ]
        for record in records
        for name, result in record.results.items()
    ]
    bracketed = any(result.intervals for record in records for result in record.results.values())
    return Grid("Every set" + ", with Wilson's 95% intervals" * bracketed, ["set", "targets", *metrics], rows)


def _across_seeds(row: Row, key: str, value: int, metric: str) -> str:
    scores = [found[value].metrics[metric] for r in row.records if value in (found := sweeps(r).get(key, {}))]
    if not scores:
        return "–"
    if not row.first.scoring.training_range:
        return number(fmean(scores))
    return f"{number(fmean(scores))} ({scores.count(1.0)}/{len(row.records)})"


def _tallies(row: Row, name: str, metric: str) -> str:
    results = (record.results.get(name) for record in row.records)
    return ", ".join("–" if r is None else f"{round(r.metrics[metric] * r.count)}/{r.count}" for r in results)


def _with_interval(result: Result, metric: str) -> str:
    if metric not in result.metrics:
        return "–"
    bounds = result.intervals.get(metric)
    return number(result.metrics[metric]) + (f" [{bounds[0]:.3f}, {bounds[1]:.3f}]" if bounds else "")
