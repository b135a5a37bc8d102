"""Numbers, lists and names as plain text, the same in every format."""

import math
from collections.abc import Collection, Iterable
from typing import Any

from seqarena.analysis.results_table import ResultsTable
from seqarena.analysis.row import Row
from seqarena.metrics.sampling_error import Estimate
from seqarena.runs.outcome import number
from seqarena.runs.setup import SweepPoint

MISSING = "–"
DIVERGED_MARK, UNFINISHED_MARK = "†", "‡"
OLDER_VERSION = " (older version "  # in a label, before its number
_FINEST = 1e-6  # of the mean: a narrower interval would give it more digits than a float32 score has


def format_estimate(estimate: Estimate | None) -> str:
    """The interval has two significant digits, and the mean ends at the same place."""
    if estimate is None:
        return MISSING
    if estimate.half_width is None:
        return number(estimate.mean)
    mean, half = estimate.mean, estimate.half_width
    if not abs(mean) * _FINEST < half < math.inf:
        return f"{number(mean)} ± {f'{half:.1e}' if half else 0}"
    last, power = _exponent(half) - 1, _exponent(max(abs(mean), half))
    scale = 0 if -3 <= power < 9 else power
    both = " ± ".join(f"{round(each, -last) / 10.0**scale:z,.{max(scale - last, 0)}f}" for each in (mean, half))
    return f"({both})e{scale:+03d}" if scale else both


def _exponent(value: float) -> int:
    """Once it is rounded to two digits, so that 0.0996 counts as 0.10."""
    return int(f"{value:.1e}".partition("e")[2])


def format_number(value: float | None) -> str:
    return MISSING if value is None else number(value)


def format_score(row: Row, metric: str | None = None) -> str:
    if not row.results:
        return no_score(row)
    found = row.estimate(metric)
    return format_estimate(found) + marks(row) * bool(found)


def no_score(row: Row) -> str:
    if row.crashed:
        return "hung" if any(record.hung for record in row.failed) else "failed"
    return "diverged" if row.diverged else MISSING if all(record.result for record in row.records) else "unfinished"


def marks(row: Row) -> str:
    """They follow a mean wherever it is shown."""
    return DIVERGED_MARK * bool(row.diverged) + UNFINISHED_MARK * is_unfinished(row)


def is_unfinished(row: Row) -> bool:
    return row.crashed or any(record.result is None and record.status != "diverged" for record in row.records)


def about_marks(rows: Collection[Row]) -> list[str]:
    notes = {
        DIVERGED_MARK: "A diverged run counts as the worse of the baseline and the worst run.",
        UNFINISHED_MARK: "Some runs failed or have not finished, and are left out; or a trial of its search failed.",
    }
    return [f"{mark} {note}" for mark, note in notes.items() if any(mark in marks(row) for row in rows if row.results)]


def format_signed(value: float) -> str:
    return "0" if value == 0 else f"{value:+,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:+.3g}"


def format_range(bounds: tuple[float, float]) -> str:
    return " to ".join(map(format_signed, bounds))


def ranking_metric(table: ResultsTable) -> str:
    return f"{table.metric} {'↑' if table.first.scoring.higher_is_better else '↓'}"


def format_value(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    return f"{value:,.0f}" if abs(value) < 1e15 and value == round(value) else f"{value:.4g}"


def join_names(names: Iterable[str], most: int = 8, conjunction: str = "and") -> str:
    items = list(names)
    if len(items) > most + 1:
        items[most:] = [f"{len(items) - most} others"]
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)


def not_shown(table: ResultsTable, unbeaten: Collection[str] = ()) -> str | None:
    """Names the entrants that the user left out, and those of them that would deny the leader a clear win."""

    def described(row: Row) -> str:
        if row.label in table.hidden_ahead:
            return f"{row.label} (better mean than any shown)"
        return row.label + f" (not beaten by {table.rows[0].label})" * (row.label in unbeaten)

    names = [described(row) for row in table.hidden]
    return f"Not shown: {join_names(names)}." if names else None


def pluralise(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'s' * (amount != 1)}"


def sweep_point(point: SweepPoint) -> str:
    return ", ".join(f"{at.field} = {format_value(at.value)}" for at in point.axes)


def title(table: ResultsTable) -> str:
    point, protocol = table.point, table.first.scoring.protocol.items()
    swept = [at.field for at in point.axes] if point else []
    settings = ", ".join(f"{k}={v}" for k, v in protocol if v is not None and f"task.{k}" not in swept)
    return table.task + (f" at {sweep_point(point)}" if point else "") + (f" ({settings})" if settings else "")


def subtitle(table: ResultsTable) -> str:
    spec = table.first.spec
    length = spec.task.settings.get("length")
    where = "".join(f" at {key}={length}" for key in table.first.scoring.training_range if spec.split == "test")
    scored = f"the set {table.set_name}" if table.further_set else f"{spec.split} split{where}"
    parts = [scored, f"{spec.data[spec.split].origin} data"]
    if counts := sorted({result.count for result in table.results}):
        parts.append(f"{' or '.join(f'{count:,}' for count in counts)} targets")
    if spec.limit and table.is_partial:
        parts.append(f"PARTIAL: the first {spec.limit:,} examples only")
    return ", ".join(parts)
