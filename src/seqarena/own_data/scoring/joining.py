"""Matches the rows of two files that have no column of ids, by the columns that they share."""

from collections.abc import Collection, Sequence
from itertools import chain, combinations

import numpy as np
from jaxtyping import Int64
from numpy import ndarray

from seqarena.own_data.tables import column_names
from seqarena.own_data.tables.cells.labels import keys
from seqarena.own_data.tables.cells.numbers import holds_lists
from seqarena.own_data.tables.table import Table, listed
from seqarena.utils.console import note, warn
from seqarena.utils.errors import InputError

Keys = Int64[ndarray, " row"]
_MAX_SHARED, _MAX_JOINED = 12, 3  # columns
_HASH_MULTIPLIER = 1_000_003


def join(ours: Table, theirs: Table, our_taken: Collection[str], their_taken: Collection[str]) -> Keys | None:
    """Our row for each of theirs, or None for the same order. Both have as many rows."""
    shared, errors = _shared(ours, theirs, our_taken, their_taken)
    orders: dict[tuple[str, ...], Keys] = {}
    for columns in chain.from_iterable(combinations(shared, n + 1) for n in range(_MAX_JOINED)):
        if any(set(found) <= set(columns) for found in orders):
            continue
        left, right = (_combined([shared[column][side] for column in columns]) for side in (0, 1))
        if len(np.unique(right)) < len(right):
            continue
        if not (lost := ~np.isin(right, left)).any():
            orders[columns] = np.argsort(left)[np.argsort(np.argsort(right))]
        elif len(columns) == 1 and not _has_fractions(theirs, columns[0]):
            cause = f"is {{cell}}, which {ours.path} lacks ({lost.sum():,} missing in all)"
            fix = "Give both files the same rows, each once, or delete that column to have them matched by order."
            errors.append(theirs.problem(int(lost.argmax()), columns[0], cause, fix))
    # A column that numbers the rows, as pandas writes one, agrees with any order.
    moved = {columns: order for columns, order in orders.items() if (np.diff(order) < 0).any()}
    if errors and not moved and all(_is_row_index(theirs, columns) for columns in orders):
        raise errors[0]
    if not orders:
        _require_same_order(ours, theirs, shared)
        warn(f"{ours.path.name} and {theirs.path.name} do not both have ids, so rows are matched by their order.")
        return None
    (columns, order), *others = (moved or orders).items()
    if rival := next((other for other, own in others if not np.array_equal(order, own)), None):
        raise InputError(
            f"{ours.path} and {theirs.path} could be joined on '{listed(columns)}' or on '{listed(rival)}', with "
            "different results. Name a column of ids with --id."
        )
    note(f"{ours.path.name} and {theirs.path.name} are joined on '{listed(columns)}'.")
    return order if moved else None


def _shared(
    ours: Table, theirs: Table, our_taken: Collection[str], their_taken: Collection[str]
) -> tuple[dict[str, tuple[Keys, Keys]], list[InputError]]:
    """By their names in the second file: the cells' hashes in each. Also the errors in our copies of its keys."""
    free = (column for column, key in ours.keys.items() if column not in our_taken and key not in column_names.TARGET)
    by_key = {ours.keys[column].replace("_", ""): column for column in free}
    pairs = [(by_key.get(key.replace("_", "")), column) for column, key in theirs.keys.items()]
    common = [(own, column) for own, column in pairs if own is not None and column not in their_taken]
    shared, errors = {}, []
    for own, column in common[:_MAX_SHARED] if ours.headed and theirs.headed else ():
        right = None
        try:
            if not holds_lists(theirs, column):
                right = theirs.column(keys(column)).values
                shared[column] = ours.column(keys(own)).values, right
        except InputError as error:  # a column with empty cells is no key
            if right is not None and len(np.unique(right)) == len(right):
                errors.append(error)
    return shared, errors


def _is_row_index(table: Table, columns: Sequence[str]) -> bool:
    cells = [str(cell) for cell in table.sample(columns[0])]
    return any(cells == [str(first + place) for place in range(len(cells))] for first in (0, 1))


def _combined(columns: Sequence[Keys]) -> Keys:
    mixed = np.zeros_like(columns[0])
    for column in columns:
        mixed = mixed * _HASH_MULTIPLIER + column
    return mixed


def _has_fractions(table: Table, column: str) -> bool:
    """Two programs may round such numbers differently."""
    return any(point in str(cell) for cell in table.sample(column) for point in ".,")


def _require_same_order(ours: Table, theirs: Table, shared: dict[str, tuple[Keys, Keys]]) -> None:
    for column, (left, right) in shared.items():
        if np.array_equal(np.sort(left), np.sort(right)):
            cause = f"is {{cell}}, and {ours.path} has another value in that row, so the files differ in order"
            theirs.refuse(left != right, column, cause, "Add an id column to both.")
