"""Cells as points in time: put together from several columns, and unfolded where the clocks were put back."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

import numpy as np
from jaxtyping import Float64, Int64
from numpy import ndarray

from seqarena.own_data.tables.cells.labels import texts
from seqarena.own_data.tables.cells.numbers import holds_numbers, numbers
from seqarena.own_data.tables.table import Table, listed

HOUR, DAY = 3600, 86_400
_DATES = (
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%Y/%m", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y",
    "%B %d, %Y", "%b %Y", "%B %Y", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y",
    "%m-%d-%Y",
)  # fmt: skip
_TIMES_OF_DAY = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_FORMATS = (*_DATES, *_TIMES_OF_DAY, *(f"{day} {clock}" for day in _DATES for clock in _TIMES_OF_DAY))
_FIX = "Write times as 2024-01-31 or 2024-01-31 13:45:00, or as plain numbers."
_MOST_OF_A_CENTURY = 90 * 365 * DAY
_EPOCH = datetime(1970, 1, 1)
_CALENDAR = ("year", "month", "day", "hour", "minute")
_HOURS_OF_CHANGE, _MONTHS_OF_CHANGE = (23, 0, 1, 2, 3), (2, 3, 4, 9, 10, 11)
_BETWEEN_CHANGES = 300 * DAY

Seconds = Float64[ndarray, " row"]


def _iso(text: str) -> datetime:
    quarter = re.fullmatch(r"(\d{4})-? ?Q([1-4])", text)
    return datetime(int(quarter[1]), 3 * int(quarter[2]), 1) if quarter else datetime.fromisoformat(text)


def _formatted(form: str, text: str) -> datetime:
    try:
        return datetime.strptime(text, form)
    except ValueError:
        return datetime.strptime(text, form.partition(" %H")[0])  # spreadsheets leave midnight out


_PARSERS: list[Callable[[str], datetime]] = [_iso, *(partial(_formatted, form) for form in _FORMATS)]


def _seconds(moment: datetime) -> float:
    """Whatever this machine's time zone."""
    return (moment - (_EPOCH.replace(tzinfo=UTC) if moment.tzinfo else _EPOCH)).total_seconds()


def _are_clocks(seconds: Seconds) -> bool:
    """Times without a date are read as of 1 January 1900."""
    return bool(_seconds(datetime(1900, 1, 1)) <= seconds.min() and seconds.max() < _seconds(datetime(1900, 1, 2)))


def holds_times(table: Table, column: str) -> bool:
    """Whether its first cells are dates or times of day, written out."""
    cells = [] if holds_numbers(table, column) else list(dict.fromkeys(map(str, table.sample(column))))[:20]
    for parser in _PARSERS if len(cells) > 1 else ():
        with suppress(ValueError):
            return all(parser(cell.strip()) for cell in cells)
    return False


def _counted_months(texts: list[str]) -> list[float] | None:
    """As in 1-01 to 3-12. Only in the order of the file, since 02-01 may also be the second of January."""
    matches = [re.fullmatch(r"(\d{1,2})-(0?[1-9]|1[0-2])", text) for text in texts]
    months = [12 * int(match[1]) + int(match[2]) for match in matches if match]
    in_order = len(months) == len(texts) and months == sorted(set(months))
    return [30 * float(DAY) * month for month in months] if in_order else None


def _read_column(table: Table, column: str) -> tuple[Seconds, bool]:
    """Each row's time, and whether those are dates, which different series share."""
    if holds_numbers(table, column):
        times = table.column(numbers([column]), lone="time")
        return times.values.astype(np.float64), table.keys[column].startswith(("date", "timestamp", "ds", "year"))
    cells = table.column(texts(column)).values.tolist()
    distinct = list(dict.fromkeys(cells))
    readings, furthest = [], 0
    for parser in _PARSERS:
        seconds: list[float] = []
        with suppress(ValueError):
            seconds.extend(_seconds(parser(text)) for text in distinct)
        furthest = max(furthest, len(seconds))
        if len(seconds) == len(distinct) and seconds not in readings:
            readings.append(seconds)
            if parser is _iso or "/" not in distinct[0].replace("-", "/"):
                break
    if not readings and (counted := _counted_months(distinct)):
        readings.append(counted)
    if not readings:
        raise table.problem(cells.index(distinct[furthest]), column, "holds {cell}, which is not a time", _FIX)
    if np.ptp(readings[0]) > _MOST_OF_A_CENTURY and not re.search(r"\d{4}", distinct[0]):
        late = distinct[int(np.argmax(readings[0]))]  # 68 is read as 2068, and 69 as 1969
        raise table.problem(cells.index(late), column, "holds {cell}, whose century is unclear", _FIX)
    first, *others = (np.argsort(reading, kind="stable") for reading in readings)
    for other in others:
        if (differs := first != other).any():
            cause = "holds {cell}, whose day and month could be either way round, and the order depends on it"
            raise table.problem(cells.index(distinct[first[differs.argmax()]]), column, cause, _FIX)
    # Both readings order the rows alike, so take the one whose steps are more even.
    reading = min(readings, key=lambda seconds: len(set(np.diff(np.sort(seconds)).tolist())))
    return np.fromiter(map(dict(zip(distinct, reading, strict=True)).__getitem__, cells), np.float64), True


@dataclass(frozen=True)
class Times:
    values: Seconds
    are_dates: bool
    name: str
    are_clocks: bool = False


def read_time(table: Table, columns: list[str]) -> Times | None:
    if not columns:
        return None
    parts, dated = zip(*(_read_column(table, column) for column in columns), strict=True)
    name = f"'{listed(columns)}'"
    if len(parts) == 1:
        return Times(parts[0], dated[0], name, dated[0] and _are_clocks(parts[0]))
    ranks = np.unique(np.stack(parts, axis=1), axis=0, return_inverse=True)[1].ravel()
    seconds = _as_seconds(tuple(table.keys[column] for column in columns), parts)
    if seconds is not None and np.array_equal(np.unique(seconds, return_inverse=True)[1], ranks):
        return Times(seconds, dated[0], name)
    return Times(ranks.astype(np.float64), dated[0], name)


def _as_seconds(keys: tuple[str, ...], parts: tuple[Seconds, ...]) -> Seconds | None:
    if len(parts) == 2 and not (parts[0] % DAY).any():
        return parts[0] + (parts[1] % DAY if _are_clocks(parts[1]) else parts[1] * HOUR)
    if keys != _CALENDAR[: max(3, len(keys))] or np.abs(parts[0]).max() > 9999:
        return None
    months = (12 * (parts[0] - 1970) + parts[1] - 1).astype(np.int64).astype("datetime64[M]")
    within = sum(part * unit for part, unit in zip((parts[2] - 1, *parts[3:]), (DAY, HOUR, 60), strict=False))
    return months.astype("datetime64[s]").astype(np.float64) + within


def unfolded(times: Times, series: Int64[ndarray, " row"]) -> tuple[Times, int]:
    """With both passes through a repeated hour squeezed into it, in the file's order; and how many rows repeat.

    Only an hour of a night in spring or autumn may repeat, once a year, in data with a step of an hour or less.
    """
    rows = np.lexsort((times.values, series))
    ordered, same = times.values[rows], np.diff(series[rows]) == 0
    steps = np.diff(ordered)
    again = 1 + np.flatnonzero(same & (steps == 0))
    if not (times.are_dates and len(again) and 60 <= np.median(steps[same]) <= HOUR) or (np.diff(again) == 1).any():
        return times, 0
    hours, owners = ordered[again] // HOUR * HOUR, series[rows[again]]
    months = 1 + hours.astype(np.int64).astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12
    apart = np.diff(hours)[np.diff(owners) == 0]
    is_usual = np.isin(hours % DAY // HOUR, _HOURS_OF_CHANGE) & np.isin(months, _MONTHS_OF_CHANGE)
    if not is_usual.all() or ((apart > 0) & (apart < _BETWEEN_CHANGES)).any():
        return times, 0
    newest_first = np.mean(np.diff(rows)[same & (steps > 0)] < 0) > 0.5
    values, within = times.values.copy(), times.values % HOUR
    values -= np.where(np.isin(values - within, hours), within / 2, 0)
    values[rows[again - 1 if newest_first else again]] += HOUR / 2
    return replace(times, values=values), len(again)
