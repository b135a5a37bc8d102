"""Reads a user's table once for all the models of a command, and says once what was inferred."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np

from seqarena.core.console import note
from seqarena.core.errors import InputError
from seqarena.datasets.own.arrays import Arrays, open_array_files
from seqarena.datasets.own.decoding import blaming
from seqarena.datasets.own.folders import files_by_split, visible
from seqarena.datasets.own.labels import texts
from seqarena.datasets.own.opening import TABLE_SUFFIXES, open_table, suffix_of
from seqarena.datasets.own.table import Stacked, Table, listed
from seqarena.tasks.own import columns
from seqarena.tasks.own.examples import LabelledTexts, Sequences
from seqarena.tasks.own.fields import Choices
from seqarena.tasks.own.roles import Roles, find_roles, known_names
from seqarena.tasks.own.series import Series
from seqarena.tasks.own.splitting import Ordering, at_random, deal

Stamp = tuple[tuple[str, int, int, int], ...]
_LONGEST_WORD = 100


def stamp_of(files: Iterable[Path]) -> Stamp:
    """Changes whenever the files do, so that a notebook never goes on with an older copy."""

    def one(file: Path) -> tuple[str, int, int, int]:
        with blaming(file):
            status = file.stat()
        return str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns

    return tuple(map(one, files))


def load_table(path: Path, choices: Choices) -> LabelledTexts | Sequences:
    return _load(path, choices, stamp_of(visible(path) if path.is_dir() else [path]))


@lru_cache(maxsize=4)
def _load(path: Path, choices: Choices, stamp: Stamp) -> LabelledTexts | Sequences:
    table = _open(path, known_names(choices))
    roles = find_roles(table, choices)
    return _texts(table, roles, choices) if roles.texts else Series(table, roles, choices).read()


def _open(path: Path, known: set[str]) -> Table:
    def one(file: Path) -> Table:
        table = open_table(file, known.__contains__)
        return table.by_column() if isinstance(table, Arrays) else table

    if not path.is_dir():
        return one(path)
    if splits := files_by_split(path, {*TABLE_SUFFIXES, ".txt"}):
        return Stacked(path, {split: one(file) for split, file in splits.items()})
    if arrays := [file for file in visible(path) if suffix_of(file) == ".npy"]:
        return open_array_files(path, arrays)
    raise InputError(
        f"The folder {path} holds no data that seqarena knows. Name one file in it, or give it a folder of WAV files "
        "for each class, files such as train.csv and test.csv, or arrays such as x.npy and y.npy."
    )


def _texts(table: Table, roles: Roles, choices: Choices) -> LabelledTexts:
    if choices.goal == "next-step":
        raise InputError("task.goal=next-step needs numbers. For language modelling, save the texts as a .txt file.")
    if set(roles.target) & set(roles.texts):
        raise InputError("task.text includes the target, which gives it away. Name another column.")
    read = table.read({column: texts(column) for column in roles.texts})
    rows = list(zip(*(side.values.tolist() for side in read.values()), strict=True))
    classes: list[str] = []
    if columns.is_labelling(table, roles.target, choices.goal):
        found, classes = columns.read_classes(table, roles.target)
        targets = found.values
    else:
        found = columns.read_numbers(table, roles.target)
        if found.size is None:
            raise table.problem(int(found.sizes.argmax()), roles.target[0], "holds a list", "Give one number a row.")
        targets = found.values.reshape(len(rows), -1)
    ordering = None
    if choices.group or not choices.time:
        ordering = columns.read_groups(table, roles.group, choices.group is not None)
    if (
        ordering is None
        and (times := columns.read_time(table, roles.time))
        and (choices.time or len(np.unique(times.values)) > 2)
    ):
        ordering = Ordering(times.values, f"by {times.name}", "times")
    ordering = ordering or at_random(len(rows), targets if classes else None)
    splits = deal(ordering, choices, columns.read_split(table, roles.split), str(table.path))
    goal = "classification" if classes else "regression"
    labels = f", with {len(classes):,} labels ({listed(classes, 6)})" if classes else ""
    left = [column for column in table.columns if column not in roles.taken]
    lines = [
        f"{table.path.name}: {len(rows):,} {'pairs of ' * (len(roles.texts) > 1)}texts in '{listed(roles.texts)}'."
        + f" Left out: {listed(left)}." * bool(left),
        f"Goal: {goal} of '{listed(roles.target)}'{labels}.",
        splits.describe("texts"),
    ]
    note("\n  ".join(lines))
    unbroken = sum(" " not in row[0] and len(row[0]) > _LONGEST_WORD and row[0].isalnum() for row in rows)
    caution = (
        f"{unbroken:,} texts are one word of over {_LONGEST_WORD} characters, which is read as unknown; "
        "put spaces between symbols"
    )
    return LabelledTexts(
        rows=rows, targets=targets, classes=classes, splits=splits, cautions=[caution] * bool(unbroken),
        protocol={"goal": goal, "target": listed([table.keys[column] for column in roles.target])},
        unused=["time"] * bool(choices.group),
    )  # fmt: skip
