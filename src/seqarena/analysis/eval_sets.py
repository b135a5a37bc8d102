"""A run's results beyond the main one.

A graded set is named `split/key=number`, and a hard one `split/key=number/kind`. Any other, such as
`test/genres=mismatched`, stands alone. One run scores them all; for one run at each value, see sweeps.py.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from seqarena.analysis.blocks import TextTable
from seqarena.analysis.formatting import MISSING, about_marks, format_score, marks
from seqarena.analysis.results_table import ResultsTable, Row, status_on
from seqarena.metrics.classification import FULLY_CORRECT
from seqarena.runs.outcome import number
from seqarena.runs.record import RunRecord
from seqarena.runs.result import Result


def graded_sets(table: ResultsTable) -> dict[str, dict[int, str]]:
    """For each key, the name of the set at each of its values, in rising order. A split stands at its own length."""
    found: dict[str, dict[int, str]] = {}
    for name in _names(table):
        key, _, value = name.partition("/")[2].partition("=")
        if value.isdecimal():
            found.setdefault(key, {})[int(value)] = name
    for key in found.keys() & table.first.scoring.training_range.keys():
        if isinstance(length := table.first.spec.task.settings.get("length"), int):
            found[key].setdefault(length, table.first.spec.split)
    return {key: dict(sorted(names.items())) for key, names in found.items()}


def beyond_training(table: ResultsTable) -> Iterator[ResultsTable]:
    """The table on the longest set that lies beyond the training range, and that every finished run has alike.

    Where a model has no score at all on that set, as when it ran out of memory there, the next longest follows.
    """
    finished = [record for record in table.records if record.result]
    for key, names in graded_sets(table).items():
        trained = max(record.scoring.training_range.get(key, float("inf")) for record in finished)
        for value, name in reversed(names.items()):
            scored = (record.results.get(name) for record in finished if name not in record.failed_sets)
            counts = {result and result.count for result in scored}
            if value > trained and name != table.set_name and len(counts) == 1 and None not in counts:
                yield (view := table.on(name))
                if all(row.sample.scores for row in view.rows if any(record.result for record in row.records)):
                    break


def baselines(table: ResultsTable, key: str) -> dict[int, float]:
    """The trivial baseline's score at each length, where all rows were scored on the same targets."""
    if key not in table.first.scoring.training_range:
        return {}
    results = {value: table.on(name).results for value, name in graded_sets(table)[key].items()}
    return {value: found[0].baseline[table.metric] for value, found in results.items() if found}


def set_tables(table: ResultsTable) -> Iterator[TextTable]:
    graded = graded_sets(table)
    for key, names in graded.items():
        caption = f"{table.metric} by {key}"
        if table.metric == FULLY_CORRECT.name:
            caption += ": the mean, and how many seeds are right on every example"
        elif trained := table.first.scoring.training_range.get(key):
            caption += f", after training at up to {trained:,}"
        elif len({row.first.spec.task.settings.get("window") for row in table.rows}) > 1:
            caption += ": rows with different windows are measured on different targets"
        columns = {
            f"{value:,}": {row.label: _mean(row) for row in table.on(name).rows} for value, name in names.items()
        }
        cells = _by_model(caption, table, columns, names.values())
        if table.metric != FULLY_CORRECT.name and (trivial := baselines(table, key)):
            cells = replace(
                cells, footer=["baseline", *(number(trivial[v]) if v in trivial else MISSING for v in names)]
            )
        yield cells
    taken = {name for names in graded.values() for name in names.values()}
    if others := [name for name in _names(table) if name.count("/") == 1 and name not in taken]:
        columns = {name: {row.label: format_score(row, table.metric) for row in table.on(name).rows} for name in others}
        yield _by_model(f"{table.metric} on other sets", table, columns, others)


def hard_set_tables(table: ResultsTable) -> Iterator[TextTable]:
    if names := [name for name in _names(table) if name.count("/") > 1]:
        rows = [[name.partition("/")[2], *(_correct_counts(row, name) for row in table.rows)] for name in names]
        caption, labels = "Hard sets: the examples that each seed gets right", [row.label for row in table.rows]
        yield TextTable(caption, ["hard set", *labels], rows, html_only=len(labels) > 8)


def every_set(records: Sequence[RunRecord]) -> TextTable:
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
    caption = "Every set" + ", with Wilson's 95% intervals" * bracketed
    return TextTable(caption, ["set", "count", *metrics], rows, collapsed=True, html_only=True)


def _names(table: ResultsTable) -> list[str]:
    return list(dict.fromkeys(name for record in table.records for name in (*record.results, *record.failed_sets)))


def _by_model(caption: str, table: ResultsTable, columns: dict[str, dict[str, str]], sets: Iterable[str]) -> TextTable:
    rows = [[row.label, *(cells[row.label] for cells in columns.values())] for row in table.rows]
    return TextTable(
        caption, ["model", *columns], rows, notes=about_marks([row for name in sets for row in table.on(name).rows])
    )


def _mean(row: Row) -> str:
    scoring = row.first.scoring
    if not row.results:
        return format_score(row, scoring.metric)
    mean = number(fmean(row.scores(scoring.metric).values())) + marks(row)
    perfect = sum(result.metrics[scoring.metric] == 1 for result in row.results.values())
    return f"{mean} ({perfect}/{len(row.records)})" if scoring.metric == FULLY_CORRECT.name else mean


def _correct_counts(row: Row, name: str) -> str:
    def of_run(record: RunRecord) -> str:
        if (result := record.results.get(name)) is None:
            return status_on(record, name) if name in record.failed_sets else MISSING
        return f"{round(result.metrics[record.scoring.metric] * result.count)}/{result.count}"

    return ", ".join(map(of_run, row.records))


def _with_interval(result: Result, metric: str) -> str:
    if metric not in result.metrics:
        return MISSING
    bounds = result.intervals.get(metric)
    return number(result.metrics[metric]) + (f" [{bounds[0]:.3f}, {bounds[1]:.3f}]" if bounds else "")
