"""Finds, by what they hold, the columns that give a step's time and tell its series from the others."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations

import numpy as np
from jaxtyping import Int64, Shaped
from numpy import ndarray

from seqarena.own_data.examples.from_table.columns import joint_codes, read_labels
from seqarena.own_data.examples.from_table.roles import SINGLE, Roles, is_id
from seqarena.own_data.tables.cells.numbers import holds_numbers
from seqarena.own_data.tables.cells.times import Times, holds_times
from seqarena.own_data.tables.table import Table, listed
from seqarena.utils.errors import InputError

Codes = Int64[ndarray, " row"]

_MOST_CANDIDATES, _MOST_KEYS = 12, 3  # columns
_SHORTEST = 3  # steps in a series, on average
_SHARED = 0.9  # fewer different times than this share of the rows are no accident, such as a change of the clocks
_GAP = 1.5  # usual steps


def find_time(table: Table, roles: Roles) -> list[str]:
    """For a table in which no column has a usual name of times."""
    found = [column for column in table.columns if column not in roles.taken and holds_times(table, column)]
    if len(found) > 1:
        raise InputError(
            f"In {table.path}, any of {listed(found)} could order the rows. Name one with --set task.time=COLUMN, or "
            "a date and a time of day with --set task.time=A,B."
        )
    return found


def find_keys(table: Table, roles: Roles, times: Times) -> list[str]:
    """Those that are needed besides the ones in `roles`."""
    known = [read_labels(table, column)[0].values for column in roles.keys]
    distinct = _count([*known, times.values])
    if distinct == len(times.values):
        candidates = {} if known else _names(table, roles)
        return [column for column, codes in candidates.items() if _lie_apart(codes, times)][:1]
    candidates = _names(table, roles) if distinct < _SHARED * len(times.values) else {}
    for size in range(1, _MOST_KEYS + 1):
        fitting: dict[bytes, Sequence[str]] = {}
        for columns in combinations(candidates, size):
            series = joint_codes([*known, *(candidates[column] for column in columns)])
            if _count([series, times.values]) == len(series) >= _SHORTEST * (series.max() + 1):
                fitting.setdefault(np.unique(series, return_index=True)[1][series].tobytes(), columns)
        if len(fitting) > 1:
            options = " or ".join(f"--set task.sequence={','.join([*roles.keys, *own])}" for own in fitting.values())
            raise InputError(
                f"In {table.path}, several columns could tell the series apart. Say which, with {options}."
            )
        if fitting:
            return list(*fitting.values())
    return []


def require_one_series(table: Table, roles: Roles) -> None:
    """Without times, names that come in blocks or in turn may be those of series, or of phases of one."""
    for column, codes in _names(table, roles).items():
        count = codes.max() + 1
        if np.count_nonzero(np.diff(codes)) == count - 1 or (codes[count:] == codes[:-count]).all():
            raise ask_sequence(table, column, int(count))


def ask_sequence(table: Table, column: str, count: int) -> InputError:
    return InputError(
        f"In {table.path}, '{column}' has {count:,} different values, which may name separate series. Say so with "
        f"--set task.sequence={column}, or read the rows as one with --set task.sequence={SINGLE}."
    )


def _names(table: Table, roles: Roles) -> dict[str, Codes]:
    """The unused columns that hold few different names."""
    found = {}
    unused = [c for c in table.columns if c not in roles.taken and (is_id(table, c) or not holds_numbers(table, c))]
    for column in unused[:_MOST_CANDIDATES]:
        with suppress(InputError):  # with an empty cell, it names nothing
            read, names = read_labels(table, column)
            if 1 < len(names) <= len(read) / _SHORTEST:
                found[column] = read.values
    return found


def _count(columns: Sequence[Shaped[ndarray, " row"]]) -> int:
    return int(joint_codes(columns).max()) + 1


def _lie_apart(codes: Codes, times: Times) -> bool:
    """Whether each name has a period of its own, with gaps between. The months of one series have none."""
    order = np.argsort(times.values)
    steps, changes = np.diff(times.values[order]), np.diff(codes[order]) != 0
    return bool(changes.sum() == codes.max() and steps[changes].min() > _GAP * steps[~changes].max())
