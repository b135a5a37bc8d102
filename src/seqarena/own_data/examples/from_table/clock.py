"""The times of a table's rows: put together from several columns, and unfolded where the clocks were put back."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float64, Int64
from numpy import ndarray

from seqarena.own_data.splits.splitting import Ordering
from seqarena.own_data.tables.cells.times import are_clocks, read_times
from seqarena.own_data.tables.table import Table, listed

Seconds = Float64[ndarray, " row"]

HOUR, DAY = 3600, 86_400
_CALENDAR = ("year", "month", "day", "hour", "minute")
_HOURS_OF_CHANGE, _MONTHS_OF_CHANGE = (23, 0, 1, 2, 3), (2, 3, 4, 9, 10, 11)
_BETWEEN_CHANGES = 300 * DAY


@dataclass(frozen=True)
class Times:
    values: Seconds
    are_dates: bool
    name: str
    are_clocks: bool = False

    @property
    def ordering(self) -> Ordering:
        return Ordering(self.values, f"by {self.name}", "times")


def read_time(table: Table, columns: list[str]) -> Times | None:
    if not columns:
        return None
    parts, dated = zip(*(read_times(table, column) for column in columns), strict=True)
    name = f"'{listed(columns)}'"
    if len(parts) == 1:
        return Times(parts[0], dated[0], name, dated[0] and are_clocks(parts[0]))
    ranks = np.unique(np.stack(parts, axis=1), axis=0, return_inverse=True)[1].ravel()
    seconds = _as_seconds(tuple(table.keys[column] for column in columns), parts)
    if seconds is not None and np.array_equal(np.unique(seconds, return_inverse=True)[1], ranks):
        return Times(seconds, dated[0], name)
    return Times(ranks.astype(np.float64), dated[0], name)


def _as_seconds(keys: tuple[str, ...], parts: tuple[Seconds, ...]) -> Seconds | None:
    if len(parts) == 2 and not (parts[0] % DAY).any():
        return parts[0] + (parts[1] % DAY if are_clocks(parts[1]) else parts[1] * HOUR)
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
