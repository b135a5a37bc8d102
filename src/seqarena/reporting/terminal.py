"""Results in the terminal."""

from collections.abc import Sequence
from pathlib import Path

from seqarena.reporting.console import say, show_grid
from seqarena.reporting.summary import summarise
from seqarena.reporting.wording import word
from seqarena.runs.folder import StoredRun
from seqarena.runs.outcome import number
from seqarena.runs.record import Result, RunRecord

_MOST_METRICS = 2  # beside their intervals; the page has them all


def show_report(records: Sequence[RunRecord], page: Path) -> None:
    _show_tables(records)
    say(f"\nReport: {page}")


def show_run(run: StoredRun) -> None:
    _show_tables([run.record])
    results = run.record.results
    metrics = list(dict.fromkeys(metric for result in results.values() for metric in result.metrics))
    if len(results) > 1 or len(metrics) > _MOST_METRICS:
        say()
        show_grid(["set", "targets", *metrics], (_cells(n, r, metrics) for n, r in results.items()), numeric=True)
    say(f"\nRun: {run.folder.path}")


def _show_tables(records: Sequence[RunRecord]) -> None:
    for table in summarise(records):
        text = word(table, _MOST_METRICS)
        say()
        say(text.title, "bold")
        say(text.subtitle)
        show_grid(text.header, [*text.rows, *([text.baseline] if text.baseline else [])], numeric=True)
        for note in text.notes:
            say(note)


def _cells(name: str, result: Result, metrics: Sequence[str]) -> list[str]:
    values = (number(result.metrics[metric]) if metric in result.metrics else "–" for metric in metrics)
    return [f"{name} (partial)" if result.partial else name, f"{result.count:,}", *values]
