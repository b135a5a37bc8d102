"""Reads a user's table once for all the models of a command, and says once what was inferred."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from seqarena.datasets.io.text_file import wrap_read_errors
from seqarena.datasets.tabular.arrays import Arrays, open_array_files
from seqarena.datasets.tabular.folders import files_by_split, visible
from seqarena.datasets.tabular.open_table import TABLE_SUFFIXES, open_table
from seqarena.datasets.tabular.other_formats import WORKBOOK_SUFFIXES, suffix_of
from seqarena.datasets.tabular.table import ConcatenatedTables, Table
from seqarena.tasks.custom.config import Choices
from seqarena.tasks.custom.examples import LabelledTexts, Sequences
from seqarena.tasks.custom.splits.duplicates import spelt_twice
from seqarena.tasks.custom.tables.columns import read_labels
from seqarena.tasks.custom.tables.roles import Roles, find_roles, known_names
from seqarena.tasks.custom.tables.series import Series
from seqarena.tasks.custom.tables.text_rows import read_texts
from seqarena.utils.errors import InputError

Stamp = tuple[tuple[str, int, int, int], ...]


def stamp_of(files: Iterable[Path]) -> Stamp:
    """Changes whenever the files do, so that a notebook never goes on with an older copy."""

    def one(file: Path) -> tuple[str, int, int, int]:
        with wrap_read_errors(file):
            status = file.stat()
        return str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns

    return tuple(map(one, files))


def load_table(path: Path, choices: Choices) -> LabelledTexts | Sequences:
    return _load(path, choices, stamp_of(visible(path) if path.is_dir() else [path]))


@lru_cache(maxsize=4)
def _load(path: Path, choices: Choices, stamp: Stamp) -> LabelledTexts | Sequences:
    table = _open(path, known_names(choices), choices.rules)
    roles = find_roles(table, choices)
    data = read_texts(table, roles, choices) if roles.texts else Series(table, roles, choices).read()
    if choices.rules > 1 and choices.spellings == "ask":
        _require_one_spelling(table, roles, data.classes)
    return data


def _require_one_spelling(table: Table, roles: Roles, classes: Sequence[str]) -> None:
    """A slip would make a class of its own, tear a series apart, or put one patient into two splits."""
    found = spelt_twice(classes, "labels")
    for column in filter(None, dict.fromkeys([*roles.keys, roles.group])):
        with suppress(InputError):  # a column that was only guessed at, and is not used
            found += spelt_twice(read_labels(table, column)[1], f"values of '{column}'")
    if found:
        raise InputError(f"In {table.path}, {found[0]}. If they are not, say so with --set task.spellings=different.")


def tables_by_split(folder: Path, rules: int) -> dict[str, Path]:
    """An archive may hold the same data in several formats, of which the first says most."""
    kinds = [{".ts"}, {".arff"}] * (rules > 1) + [{*TABLE_SUFFIXES, ".txt"}, {*WORKBOOK_SUFFIXES, ".mat"}]
    return next(filter(None, (files_by_split(folder, suffixes) for suffixes in kinds)), {})


def _open(path: Path, known: set[str], rules: int) -> Table:
    def one(file: Path) -> Table:
        table = open_table(file, known.__contains__)
        return table.by_column() if isinstance(table, Arrays) else table

    if not path.is_dir():
        return one(path)
    if splits := tables_by_split(path, rules):
        return ConcatenatedTables(path, {split: one(file) for split, file in splits.items()})
    if arrays := [file for file in visible(path) if suffix_of(file) == ".npy"]:
        return open_array_files(path, arrays)
    raise InputError(
        f"The folder {path} holds no data that seqarena knows. Name one file in it, or give it a folder of WAV files "
        "for each class, files such as train.csv and test.csv, or arrays such as x.npy and y.npy."
    )
