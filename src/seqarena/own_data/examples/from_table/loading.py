"""Reads a user's table once for all the models of a command, and says once what was inferred."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from seqarena.datasets.io.formats import WORKBOOK_SUFFIXES, suffix_of
from seqarena.own_data.config import Choices
from seqarena.own_data.examples.dataset import LabelledTexts, Sequences
from seqarena.own_data.examples.from_table.columns import read_labels
from seqarena.own_data.examples.from_table.roles import Roles, find_roles, known_names
from seqarena.own_data.examples.from_table.series import Series
from seqarena.own_data.examples.from_table.text_rows import read_texts
from seqarena.own_data.rules import Rules
from seqarena.own_data.tables import folders
from seqarena.own_data.tables.folders import Stamp, named_by_split, stamp_of, visible
from seqarena.own_data.tables.formats.arrays import Arrays, open_array_files
from seqarena.own_data.tables.formats.series_archives import are_continued, open_continued
from seqarena.own_data.tables.in_memory import ConcatenatedTables
from seqarena.own_data.tables.open_table import TABLE_SUFFIXES, open_table, whole
from seqarena.own_data.tables.table import Table, listed
from seqarena.utils.console import note
from seqarena.utils.errors import InputError


def load_table(path: Path, choices: Choices) -> LabelledTexts | Sequences:
    return _load(path, choices.answered(), stamp_of(visible(path) if path.is_dir() else [path]))


@lru_cache(maxsize=4)
def _load(path: Path, choices: Choices, stamp: Stamp) -> LabelledTexts | Sequences:
    table = _open(path, choices)
    table.merges_spellings = choices.spellings == "same"
    roles = find_roles(table, choices)
    data = read_texts(table, roles, choices) if roles.texts else Series(table, roles, choices).read()
    if choices.spellings == "ask":
        _require_one_spelling(table, roles, data.classes, choices)
    return data


def _require_one_spelling(table: Table, roles: Roles, classes: Sequence[str], choices: Choices) -> None:
    """A slip would make a class of its own, tear a series apart, or put one patient into two splits."""
    found = {"labels": classes}
    for column in filter(None, dict.fromkeys([*roles.keys, roles.group])):
        with suppress(InputError):  # a column that was only guessed at, and is not used
            found[f"values of '{column}'"] = read_labels(table, column)[1]
    for what, names in found.items():
        choices.require_one_spelling(names, what, table.path)


def table_suffixes(folder: Path, rules: Rules) -> Collection[str]:
    """Those of its tables by split. An archive may hold the same data in several formats: the first says most."""
    kinds = [{".ts"}, {".arff"}] * rules.by_content + [{*TABLE_SUFFIXES, ".txt"}, {*WORKBOOK_SUFFIXES, ".mat"}]
    arrays = rules.strict and has_array_names(named_by_split(folder, {".npy"}, strict=True).get("train", ()))
    return next((kind for kind in kinds if not arrays and named_by_split(folder, kind, rules.strict)), ())


def has_array_names(files: Sequence[Path]) -> bool:
    """As x_train.npy and y_train.npy, which are columns of one split and not its parts."""
    kept = (file for file in files if folders.split_of(file.name) in (None, "train"))
    return len({re.sub(r"[\W\d_]", "", file.stem) for file in kept}) > 1


def _twins(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The UCR and UEA archives give a set again as ARFF and text, by channel too, with a description of its name."""
    files = named_by_split(folder, suffixes, strict=True).get("train", ()) if {*suffixes} & {".ts", ".arff"} else ()
    name = re.escape(files[0].stem.rpartition("_")[0]) if files else ""
    twin = re.compile(rf"{name}((Dimension\d+)?_(TRAIN|TEST)\.(arff|txt|tsv)|\.txt)")
    return [file for file in visible(folder) if name and twin.fullmatch(file.name) and suffix_of(file) not in suffixes]


def _open(path: Path, choices: Choices) -> Table:
    strict, known = choices.strict, known_names(choices)

    def one(file: Path) -> Table:
        table = open_table(file, known.__contains__, strict)
        return table.by_column() if isinstance(table, Arrays) else table

    if not path.is_dir():
        return one(path)
    if suffixes := table_suffixes(path, choices):
        splits = folders.split_files(path, suffixes, strict, twins := _twins(path, suffixes))
        if twins:
            note(f"{path.name}: {listed([file.name for file in twins], 6)} are taken to be other forms of its data.")
        for split, files in splits.items():
            if len(files) > 1:
                note(f"{path.name}: the {split} split is {listed([file.name for file in files], 6)}, in that order.")
        return _joined(path, [(split, one(file)) for split, files in splits.items() for file in files], choices)
    if arrays := [file for file in visible(path) if suffix_of(file) == ".npy"]:
        folders.require_all_read(
            path, arrays, strict, "Beside arrays, nothing else is read. Move it out of the folder."
        )
        return whole(open_array_files(path, arrays), strict)
    entries = [entry.name + "/" * entry.is_dir() for entry in visible(path)]
    raise InputError(
        f"The folder {path} holds no data that seqarena knows{f' ({listed(entries, 6)})' * bool(entries)}. Name one "
        "file in it, or give it a folder of WAV files for each class, texts or shards of a corpus, files such as "
        "train.csv and test.csv, or arrays such as x.npy and y.npy. "
        "Texts with labels go into a table with the columns text and label."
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
        folders.refuse_unread(table.path, lost, choices.strict, f"Give it the same columns as {first.path.name}.")
    return ConcatenatedTables(folder, parts)
