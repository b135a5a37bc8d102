"""Reads the columns that say what a row's target, time, group and split are."""

import re
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np
from jaxtyping import Int64, Shaped
from numpy import ndarray

from seqarena.core.registry import SPLITS
from seqarena.own_data.examples.dataset import MAX_CLASSES, numbered
from seqarena.own_data.splits.splitting import Ordering, Parts, by_group
from seqarena.own_data.tables import column_names
from seqarena.own_data.tables.cells.column import Column
from seqarena.own_data.tables.cells.labels import Labels, refuse_missing
from seqarena.own_data.tables.cells.numbers import holds_numbers, numbers
from seqarena.own_data.tables.table import Table, listed
from seqarena.utils.errors import InputError

_MOST_NUMBERED_CLASSES = 100


def read_labels(table: Table, column: str, lists: bool = False) -> tuple[Column, list[str]]:
    labels = Labels(table.merges_spellings)
    found = table.column(labels.reader(column), lone=None if lists else "label")
    refuse_missing(found, labels.names, lambda row, *why: table.problem(row, column, *why))
    places, classes = numbered(labels.names)
    return Column(places[found.values], found.lengths), classes


def joint_codes(columns: Sequence[Shaped[ndarray, " row"]]) -> Int64[ndarray, " row"]:
    """Numbers the combinations of values that occur, in order."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        distinct, places = np.unique(column, return_inverse=True)
        codes = np.unique(codes * len(distinct) + places, return_inverse=True)[1]
    return codes


def read_keys(table: Table, columns: Sequence[str]) -> tuple[Int64[ndarray, " row"], list[str]]:
    """Each row's series, and their names."""
    read = [read_labels(table, column) for column in columns]
    codes = joint_codes([found.values for found, _ in read])
    rows = np.unique(codes, return_index=True)[1]
    return codes, ["/".join(labels[found.values[row]] for found, labels in read) for row in rows]


def read_classes(table: Table, columns: list[str], lists: bool = False) -> tuple[Column, list[str]]:
    if len(columns) > 1:
        raise InputError(f"Classification takes one target, not {listed(columns)}. Name one with task.target.")
    found, classes = read_labels(table, columns[0], lists)
    if not 2 <= len(classes) <= MAX_CLASSES or (len(found.values) > 20 and len(classes) == len(found.values)):
        raise InputError(
            f"In {table.path}, '{columns[0]}' has {len(classes):,} different labels in {len(found):,} rows. "
            f"Classification needs from 2 to {MAX_CLASSES:,}, which repeat. Check task.target and task.goal."
        )
    return found, classes


def kind_of_target(
    table: Table, columns: list[str], missing: Collection[str] | None = None
) -> Literal["labels", "numbers", "either"]:
    if columns == [table.declared.target]:
        return "labels" if table.declared.goal == "classification" else "numbers"
    if not all(holds_numbers(table, column) for column in columns):
        return "labels"
    first = table.sample(columns[0])
    if len(columns) == 1 and any(isinstance(cell, str) and re.fullmatch(r"0\d+", cell.strip()) for cell in first):
        return "labels"  # 007 is a name
    try:
        distinct = np.unique(table.column(numbers(columns, missing=missing)).values)
    except InputError:
        if table.keys[columns[0]] in column_names.LABEL and any(str(cell).isalpha() for cell in first[:50]):
            return "labels"  # digits among words
        raise
    distinct = distinct[~np.isnan(distinct)]
    if len(columns) > 1 or (distinct % 1).any():
        return "numbers"
    if set(table.keys[columns[0]].split("_")) & {*column_names.LABEL} or distinct.tolist() == [-1, 1]:
        return "labels"
    if len(distinct) > _MOST_NUMBERED_CLASSES:
        return "numbers"
    from_zero = np.array_equal(distinct, np.arange(len(distinct))) and table.keys[columns[0]] in column_names.TARGET
    return "labels" if from_zero or distinct.tolist() == [0, 1] else "either"


def ask_goal(table: Table, columns: list[str], cause: str, *goals: str) -> InputError:
    options = " or ".join(f"--set task.goal={goal}" for goal in goals)
    return InputError(f"In {table.path}, '{listed(columns)}' {cause}. Say which, with {options}.")


def is_labelling(table: Table, columns: list[str], goal: str | None, kind: str | None = None) -> bool:
    """For one target an example."""
    if goal is not None:
        return goal == "classification"
    if (kind := kind or kind_of_target(table, columns)) == "either":
        cause = "holds whole numbers, which may be labels or amounts"
        raise ask_goal(table, columns, cause, "classification", "regression")
    return kind == "labels"


def read_groups(table: Table, column: str | None, named: bool) -> Ordering | None:
    """A column that was only guessed at is passed over if it has too few values to split by."""
    if column is None:
        return None
    found, groups = read_labels(table, column)
    return by_group(found.values, groups, f"'{column}'") if named or len(groups) >= len(SPLITS) else None


def read_split(table: Table, column: str | None) -> Parts | None:
    if column is None:
        return None
    found, labels = read_labels(table, column)
    known = [column_names.SPLIT_NAMES.get(label.lower()) for label in labels]
    parts = np.array([SPLITS.index(split) if split else -1 for split in known], np.int8)[found.values]
    table.refuse(parts < 0, column, "holds {cell}, which is no split", "Write train, valid or test.")
    return parts


def first_change(values: ndarray, starts: Int64[ndarray, " sequence"]) -> int | None:
    """The first step that differs from the one before it in its sequence."""
    changes = (values[1:] != values[:-1]).any(axis=tuple(range(1, values.ndim)))
    changes[starts[1:] - 1] = False
    return int(changes.argmax()) + 1 if changes.any() else None
