"""Tables of a user's own data: every baseline, and the score of each series and of each step ahead."""

from collections.abc import Iterator
from statistics import fmean

from seqarena.analysis.blocks import TextTable
from seqarena.analysis.formatting import MISSING
from seqarena.analysis.results_table import ResultsTable, Row
from seqarena.own_data.readers.cells.labels import in_natural_order
from seqarena.runs.outcome import number

SHORT = 12  # rows
_MOST_METRICS = 3


def baseline_tables(table: ResultsTable) -> Iterator[TextTable]:
    if len(baselines := next((result.baselines for result in table.results if result.baselines), {})) > 1:
        metrics = table.metrics[:_MOST_METRICS]
        rows = [[name, *(_cell(own.get(metric)) for metric in metrics)] for name, own in baselines.items()]
        yield TextTable("Baselines, in the order of their scores on validation", ["baseline", *metrics], rows)


def part_names(table: ResultsTable, key: str) -> list[str]:
    """As `series` or `step`."""
    found = {name.partition("=") for result in table.results for name in result.parts}
    return in_natural_order([name for own, _, name in found if own == key])


def mean_on(row: Row, part: str, metric: str) -> float | None:
    scores = [result.parts[part].metrics.get(metric) for result in row.results.values() if part in result.parts]
    return fmean(score for score in scores if score is not None) if scores and None not in scores else None


def baseline_on(table: ResultsTable, part: str, metric: str, trivial: bool = False) -> float | None:
    found = next((result.parts[part] for result in table.results if part in result.parts), None)
    return (found.chance if trivial else found.baseline).get(metric) if found else None


def part_tables(table: ResultsTable, short: bool = False) -> Iterator[TextTable]:
    """A series' error is shown in its own units."""
    for key, metric in (("series", "mae" if "mae" in table.metrics else table.metric), ("step", table.metric)):
        if not (names := part_names(table, key)):
            continue
        caption = f"{metric} by {key}{' ahead' * (key == 'step')}: the mean of the seeds that finished"
        if short and len(names) > SHORT:
            caption += f". {SHORT} of {len(names):,}; --json and the page have all"
            names = [names[place * (len(names) - 1) // (SHORT - 1)] for place in range(SHORT)]
        rows = [
            [
                name,
                *(_cell(mean_on(row, f"{key}={name}", metric)) for row in table.rows),
                *(_cell(baseline_on(table, f"{key}={name}", metric, trivial)) for trivial in (False, True)),
            ]
            for name in names
        ]
        header, long = [key, *(row.label for row in table.rows), "baseline", "trivial"], len(rows) > SHORT
        yield TextTable(caption, header, rows, collapsed=long, html_only=long)


def _cell(value: float | None) -> str:
    return MISSING if value is None else number(value)
