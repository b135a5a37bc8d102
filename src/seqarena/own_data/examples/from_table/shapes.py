"""A table's numbers as sequences, whether its rows are steps or whole sequences."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from jaxtyping import Float, Int64
from numpy import ndarray

from seqarena.own_data.examples.from_table.columns import read_keys
from seqarena.own_data.examples.from_table.roles import Roles
from seqarena.own_data.tables.cells.column import Column
from seqarena.own_data.tables.cells.numbers import holds_lists, numbers
from seqarena.own_data.tables.cells.times import Times
from seqarena.own_data.tables.table import Table, listed
from seqarena.utils.errors import InputError
from seqarena.utils.natural_order import in_natural_order

_WIDE = 8  # numbered columns
_USUAL_CHANNELS = 3
_STEP_NAMES = ("t", "step", "time", "timestep", "day", "hour", "week", "month", "frame")
_WINDOWS, _SHARED = 20, 4  # rows that are compared, and the different values that they must share
_NUMBERED = re.compile(r"(.*?)_?(\d+)")


@dataclass(frozen=True)
class Arranged:
    values: Float[ndarray, "step feature"]
    lengths: Int64[ndarray, " sequence"]
    features: list[str]
    used: list[str]
    rows: Int64[ndarray, " step"]
    """The table's row that each step comes from."""
    names: Sequence[str] = ()
    """The sequences', where a column gives them."""

    @property
    def starts(self) -> Int64[ndarray, " sequence"]:
        return np.cumsum(self.lengths) - self.lengths


def _numbered(table: Table, columns: list[str]) -> dict[str, list[str]]:
    """Columns such as x_1, x_2, y_1, y_2 by their stems, if all stems have the same numbers."""
    stems: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for column in columns:
        if match := _NUMBERED.fullmatch(table.keys[column]):
            stems[match[1]][int(match[2])] = column
    counts = {frozenset(own) for own in stems.values()}
    if len(counts) != 1 or len(counts.pop()) < 2:
        return {}
    return {stem: [stems[stem][number] for number in sorted(stems[stem])] for stem in sorted(stems)}


def rows_are_sequences(table: Table, roles: Roles) -> bool:
    cells = [table.sample(column)[0] for column in roles.inputs if holds_lists(table, column)]
    if cells and table.headed:
        return any(not isinstance(cell, ndarray) or cell.size > 1 for cell in cells)
    if cells and not (isinstance(cells[0], ndarray) and cells[0].ndim == 1):
        return True
    stems = _numbered(table, roles.inputs)
    count = len(next(iter(stems.values()), ()))
    if count >= 3 and all(stem in _STEP_NAMES for stem in stems) and not (roles.time and count < _WIDE):
        return True
    if not cells and (roles.time or not stems or (count < _WIDE and (roles.sequence or not roles.target))):
        return False
    if count >= _WIDE and roles.target:
        return not roles.sequence or len(set(map(str, first := table.sample(roles.sequence)))) == len(first)
    labels = "" if roles.target else " If a column holds labels, name it too, as in --set task.target=1."
    raise InputError(
        f"In {table.path}, a row may be one step of a series, or a whole sequence. "
        f"Say which, with --set task.rows=steps or --set task.rows=sequences.{labels}"
    )


def from_sequence_rows(table: Table, inputs: list[str], axis: str | None, missing: Collection[str] | None) -> Arranged:
    """`axis` is that of the channels, in cells that hold a matrix."""
    lists = [column for column in sorted(inputs, key=table.keys.__getitem__) if holds_lists(table, column)]
    channels = {table.keys[c]: [c] for c in lists} or _numbered(table, inputs) or {"value": inputs}
    read = table.read({name: numbers(columns, missing=missing) for name, columns in channels.items()})
    read = {name: _channels_last(table, name, column, axis) for name, column in read.items()}
    lengths = [column.sizes // (column.width or 1) for column in read.values()]
    for columns, own in zip(channels.values(), lengths, strict=True):
        if (differs := own != lengths[0]).any():
            fix = "Give a row's lists one length, or choose among them with --set task.inputs=A,B."
            raise table.problem(int(differs.argmax()), columns[0], f"is not as long as '{lists[0]}'", fix)
    values = np.hstack([column.values.reshape(-1, column.width or 1) for column in read.values()])
    features = [each for name, column in read.items() for each in _features(name or "value", column.width or 1)]
    used = [column for columns in channels.values() for column in columns]
    rows = np.repeat(np.arange(len(lengths[0])), lengths[0])
    return _trimmed(table, Arranged(values, lengths[0].astype(np.int64), features, used, rows))


def _trimmed(table: Table, found: Arranged) -> Arranged:
    """Empty cells at a row's end are no gaps: the sequence is shorter than the table is wide."""
    if (known := ~np.isnan(found.values).all(axis=1)).all():
        return found
    places = np.arange(len(known)) - found.starts[found.rows]
    lengths = np.maximum.reduceat(known * (places + 1), found.starts)
    table.refuse(lengths == 0, found.used[0], "and the rest of its row are empty", "Delete it.")
    kept = places < lengths[found.rows]
    return replace(found, values=found.values[kept], lengths=lengths, rows=found.rows[kept])


def _channels_last(table: Table, name: str, column: Column, axis: str | None) -> Column:
    if column.width is None or axis == "last" or (column.size is None and axis is None):
        return column
    if column.size is None:
        raise InputError(f"In {table.path}, the rows of '{name}' differ in their channels. Check task.channels.")
    cells = column.values.reshape(len(column), -1, column.width)
    if axis == "first":
        return Column.of(cells.swapaxes(1, 2))
    if column.width > max(cells.shape[1], _USUAL_CHANNELS):
        raise InputError(
            f"In {table.path}, '{name}' has the shape {cells.shape}, which may be {column.width:,} channels or "
            f"{column.width:,} steps. Say where the channels are, with --set task.channels=last or task.channels=first."
        )
    return column


def are_windows(found: Arranged) -> bool:
    """Whether most rows begin with the end of the row before, as windows that slide along one series do."""

    def overlap(earlier: Float[ndarray, "step feature"], later: Float[ndarray, "step feature"]) -> bool:
        shifts = 1 + np.flatnonzero((earlier[1:] == later[0]).all(axis=1))
        shared = (earlier[shift:] for shift in shifts[:_WINDOWS])
        # Few different values, as in bits or padding, may agree by chance.
        return any(np.array_equal(s, later[: len(s)]) and len(np.unique(s, axis=0)) >= _SHARED for s in shared)

    rows = np.split(found.values, found.starts[1 : _WINDOWS + 1])[:-1]
    return 2 * sum(overlap(*pair) for pair in pairwise(rows)) >= max(len(rows), 1)


def _features(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}[{index}]" for index in range(count)]


def _read_steps(
    table: Table, columns: list[str], missing: Collection[str] | None
) -> tuple[Float[ndarray, "row feature"], list[str]]:
    """In the order of their names, so that the order of the file's columns does not matter."""
    counts = Counter(table.keys.values())
    by_key = {table.keys[column] if counts[table.keys[column]] == 1 else column: column for column in columns}
    read = table.read({key: numbers([by_key[key]], missing=missing) for key in in_natural_order(list(by_key))})
    for key, column in read.items():
        cause = "holds more or fewer numbers than the first row"
        table.refuse(column.sizes != column.sizes[0], by_key[key], cause, "Give each step the same.")
    values = np.hstack([column.values.reshape(len(column), -1) for column in read.values()])
    return values, [each for key, column in read.items() for each in _features(key, column.size or 1)]


def from_step_rows(table: Table, roles: Roles, inputs: list[str], times: Times | None) -> Arranged:
    values, features = _read_steps(table, inputs, roles.missing)
    codes, names = read_keys(table, roles.keys) if roles.keys else (np.zeros(len(values), np.int64), [])
    rows = np.lexsort((np.arange(len(values)) if times is None else times.values, codes))
    if times is not None and (same := (np.diff(times.values[rows]) == 0) & (np.diff(codes[rows]) == 0)).any():
        others = [other for other in table.columns if other not in roles.taken]
        fix = "Give each step its own time, or name the columns that tell series apart with --set task.sequence=A,B"
        first, again = rows[same.argmax() :][:2].tolist()
        raise table.repeated(again, first, roles.time[0], f"{fix}{f' ({listed(others)})' * bool(others)}.")
    if times is not None and times.are_clocks and (back := (np.diff(rows) < 0) & (np.diff(codes[rows]) == 0)).any():
        cause = "holds {cell} after a later time of day, so the order depends on the date"
        raise table.problem(int(rows[back.argmax()]), roles.time[0], cause, "Add a column of dates.")
    return Arranged(values[rows], np.bincount(codes), features, inputs, rows, names)
