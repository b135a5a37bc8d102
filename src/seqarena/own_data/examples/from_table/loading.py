"""Reads a user's table once for all the models of a command, and says once what was inferred."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from seqarena.datasets.io.formats import WORKBOOK_SUFFIXES, suffix_of
from seqarena.datasets.io.text_file import wrap_read_errors
from seqarena.own_data.config import SPELLINGS_OPTION, Choices
from seqarena.own_data.examples.dataset import LabelledTexts, Sequences
from seqarena.own_data.examples.from_table.columns import read_labels
from seqarena.own_data.examples.from_table.roles import Roles, find_roles, known_names
from seqarena.own_data.examples.from_table.series import Series
from seqarena.own_data.examples.from_table.text_rows import read_texts
from seqarena.own_data.tables.cells.spellings import require_one_spelling
from seqarena.own_data.tables.folders import named_by_split, refuse_unread, require_all_read, split_files, visible
from seqarena.own_data.tables.formats.arrays import Arrays, open_array_files
from seqarena.own_data.tables.formats.continued_series import are_continued, open_continued
from seqarena.own_data.tables.open_table import ONE_TABLE, TABLE_SUFFIXES, open_table
from seqarena.own_data.tables.table import ConcatenatedTables, Table, listed
from seqarena.utils.console import note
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
    table = _open(path, choices)
    table.merges_spellings = choices.spellings == "same"
    roles = find_roles(table, choices)
    data = read_texts(table, roles, choices) if roles.texts else Series(table, roles, choices).read()
    if choices.rules > 1 and choices.spellings == "ask":
        _require_one_spelling(table, roles, data.classes)
    return data


def _require_one_spelling(table: Table, roles: Roles, classes: Sequence[str]) -> None:
    """A slip would make a class of its own, tear a series apart, or put one patient into two splits."""
    found = {"labels": classes}
    for column in filter(None, dict.fromkeys([*roles.keys, roles.group])):
        with suppress(InputError):  # a column that was only guessed at, and is not used
            found[f"values of '{column}'"] = read_labels(table, column)[1]
    for what, names in found.items():
        require_one_spelling(names, what, table.path, SPELLINGS_OPTION)


def table_suffixes(folder: Path, rules: int) -> Collection[str]:
    """Those of its tables by split. An archive may hold the same data in several formats: the first says most."""
    kinds = [{".ts"}, {".arff"}] * (rules > 1) + [{*TABLE_SUFFIXES, ".txt"}, {*WORKBOOK_SUFFIXES, ".mat"}]
    arrays = rules > 2 and _has_array_names(folder)
    return next((kind for kind in kinds if not arrays and named_by_split(folder, kind, rules)), ())


def _has_array_names(folder: Path) -> bool:
    """As x_train.npy and y_train.npy, which are columns of one split and not its parts."""
    found = named_by_split(folder, {".npy"}, 3).get("train", ())
    return len({re.sub(r"[\W\d_]", "", file.stem) for file in found}) > 1


def _twins(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The UCR and UEA archives give a set again as ARFF and text, by channel too, with a description of its name."""
    files = named_by_split(folder, suffixes, 3).get("train", ()) if {*suffixes} & {".ts", ".arff"} else ()
    name = re.escape(files[0].stem.rpartition("_")[0]) if files else ""
    twin = re.compile(rf"{name}((Dimension\d+)?_(TRAIN|TEST)\.(arff|txt|tsv)|\.txt)")
    return [file for file in visible(folder) if name and twin.fullmatch(file.name) and suffix_of(file) not in suffixes]


def _open(path: Path, choices: Choices) -> Table:
    rules, known = choices.rules, known_names(choices)

    def whole(table: Table) -> Table:
        refuse_unread(table.path, table.unread, rules, ONE_TABLE)
        return table

    def one(file: Path) -> Table:
        table = whole(open_table(file, known.__contains__))
        return table.by_column() if isinstance(table, Arrays) else table

    if not path.is_dir():
        return one(path)
    if suffixes := table_suffixes(path, rules):
        splits = split_files(path, suffixes, rules, twins := _twins(path, suffixes))
        if twins:
            note(f"{path.name}: {listed([file.name for file in twins], 6)} are taken to be other forms of its data.")
        for split, files in splits.items():
            if len(files) > 1:
                note(f"{path.name}: the {split} split is {listed([file.name for file in files], 6)}, in that order.")
        return _joined(path, [(split, one(file)) for split, files in splits.items() for file in files], choices)
    if arrays := [file for file in visible(path) if suffix_of(file) == ".npy"]:
        require_all_read(path, arrays, rules, "Beside arrays, nothing else is read. Move it out of the folder.")
        return whole(open_array_files(path, arrays))
    entries = [entry.name + "/" * entry.is_dir() for entry in visible(path)]
    raise InputError(
        f"The folder {path} holds no data that seqarena knows{f' ({listed(entries, 6)})' * bool(entries)}. Name one "
        "file in it, or give it a folder of WAV files for each class, files such as train.csv and test.csv, or arrays "
        "such as x.npy and y.npy. Texts with labels go into a table with the columns text and label."
    )


def _joined(folder: Path, parts: Sequence[tuple[str, Table]], choices: Choices) -> Table:
    if not (choices.target or choices.inputs or choices.rows or choices.text) and are_continued(parts):
        note(f"{folder.name}: each row of a later split goes on with the series of its name, in a column 'value'.")
        return open_continued(folder, parts)
    first = parts[0][1]
    known = {*first.keys.values(), "split"}
    for split, table in parts[1:]:
        further = [column for column, key in table.keys.items() if key not in known]
        lost = further if split == "train" else [column for column in further if column[-1].isdecimal()]
        refuse_unread(table.path, lost, choices.rules, f"Give it the same columns as {first.path.name}.")
    return ConcatenatedTables(folder, parts)
