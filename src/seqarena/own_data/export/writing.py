"""Writes examples or predictions as JSON Lines or NumPy arrays: never over a file of the user's, or into the data."""

import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from seqarena.datasets.io.text_file import MAX_LINE
from seqarena.own_data.tables.folders import is_of_a_tool
from seqarena.own_data.tables.formats.arrays import TARGET_LENGTH
from seqarena.utils.errors import InputError
from seqarena.utils.files import atomic, require_ours, require_writable

Columns = Mapping[str, Any]
"""For each name, an array or a list with an entry for each of some examples."""

FORMAT_VERSION = 1
MAX_ARRAY_BYTES = 4 << 30
LINES, ARRAYS = (".jsonl", ".ndjson"), ".npz"
FIRST_LINE_END = "} \n"
"""How the first line of our predictions ends. A user's own may have the same ids, columns and spacing otherwise."""
_LENGTHS = {"input": "length", "input_2": "length_2", "target": TARGET_LENGTH}
_ID = re.compile(r"(train|valid|test)(/[^:]+)?:[0-9a-f]{6}:\d+")
_COMMON = {"id", "set", "target", "target_known"}
_EXPORTED = {*_COMMON, "input", "input_2", "segments", "positions", "text", "text_2"}
_PREDICTED = {*_COMMON, "prediction", "logits", "probabilities", "log_probability", "words", "characters", "bytes"}
_OF_ARRAYS = {"format_version", "classes", "vocabulary", "length", "length_2", "target_length"}


def write_examples(path: Path, parts: Iterable[Columns], **tables: Sequence[str] | None) -> int:
    """Returns their number. Only a file of arrays has room for `tables`, such as the names of the classes."""
    try:
        with atomic(path) as temporary:
            if path.suffix.lower() == ARRAYS:
                return _write_arrays(temporary, parts, {name: own for name, own in tables.items() if own})
            return _write_lines(temporary, parts)
    except OSError as error:
        raise InputError(f"Cannot write {path} ({error.strerror}). Choose another place.") from None


def _write_lines(path: Path, parts: Iterable[Columns]) -> int:
    count, encode = 0, json.JSONEncoder(separators=(",", ":"), default=lambda array: array.tolist()).encode
    with path.open("w", encoding="ascii", newline="\n") as file:
        for part in parts:
            columns = [column.tolist() if isinstance(column, ndarray) else column for column in part.values()]
            lines = (encode(dict(zip(part, row, strict=True))) + "\n" for row in zip(*columns, strict=True))
            if not count and "input" not in part:
                file.write(next(lines).replace("}\n", FIRST_LINE_END))
            file.writelines(lines)
            count += len(part["id"])
    return count


def _write_arrays(path: Path, parts: Iterable[Columns], tables: Columns) -> int:
    gathered: defaultdict[str, list[Any]] = defaultdict(list)
    widest: defaultdict[str, int] = defaultdict(int)
    count = 0
    for part in parts:
        count += len(part["id"])
        for name, column in part.items():
            if isinstance(column, list) and isinstance(column[0], ndarray):
                gathered[name].append([row.copy() for row in column])  # a view would keep its whole batch
                widest[name] = max(widest[name], *(row.nbytes for row in column))
            else:
                gathered[name].append(array := np.array(column))
                widest[name] = array[:1].nbytes
        if count * sum(widest.values()) > MAX_ARRAY_BYTES:
            raise InputError(
                f"The arrays would take more than {MAX_ARRAY_BYTES >> 30} GB, which is the limit. "
                f"Write JSON Lines, or take fewer examples with --limit {count * 9 // 10}."
            )
    arrays: dict[str, Any] = {"format_version": FORMAT_VERSION, **tables}
    for name in list(gathered):
        pieces = gathered.pop(name)
        if isinstance(pieces[0], ndarray):
            arrays[name] = np.concatenate(pieces)
            continue
        rows = [row for piece in pieces for row in piece]
        kind = np.result_type(*{row.dtype for row in rows})
        arrays[name] = np.zeros((len(rows), max(map(len, rows)), *rows[0].shape[1:]), kind)
        for padded, row in zip(arrays[name], rows, strict=True):
            padded[: len(row)] = row
        if name in _LENGTHS:
            arrays[_LENGTHS[name]] = np.array([len(row) for row in rows])
    with path.open("wb") as file:
        np.savez(file, **arrays)
    return count


def require_destination(path: Path, data: Path | None, overwrite: bool, option: str = "--save-predictions") -> None:
    """`data` is the user's file or folder that the task reads."""
    if path.suffix.lower() not in (*LINES, ARRAYS):
        raise InputError(f"{option} cannot write {path}. End its name in .jsonl for JSON Lines, or .npz for arrays.")
    if path.is_dir():
        raise InputError(f"{option} cannot write {path}, which is a folder. Choose another name.")
    if data is not None and path.exists() and data.exists() and path.samefile(data):
        raise InputError(f"{option} would overwrite {path}, the data itself. Choose another name.")
    if not overwrite:
        if data is not None and _would_change(data.resolve(), path):
            raise InputError(
                f"{option} would change the data in {data}, by writing {path}. Choose a place outside it, or insist "
                "with --overwrite."
            )
        require_ours(path, _is_ours, f"Give {option} another name")
    require_writable(path.parent, f"Give {option} another path.")


def _would_change(data: Path, path: Path) -> bool:
    """A new file counts too, since a folder is read whole. Only a folder of runs is no part of it."""
    folders = [folder for folder in path.resolve().parents if folder.is_relative_to(data)]
    return bool(folders) and not any(map(is_of_a_tool, folders[:-1]))


def _is_ours(path: Path) -> bool:
    """By its columns too, since a user's own predictions have our ids."""
    if path.suffix.lower() == ARRAYS:
        if not zipfile.is_zipfile(path):
            return False
        with zipfile.ZipFile(path) as archive:
            names = {name.removesuffix(".npy") for name in archive.namelist()}
        return "format_version" in names and any(names - _OF_ARRAYS <= ours for ours in (_EXPORTED, _PREDICTED))
    with path.open(encoding="ascii") as file:
        line = file.readline(MAX_LINE)
    if not line.startswith('{"id":"'):
        return False
    row = json.loads(line)
    is_compact = json.dumps(row, separators=(",", ":")) == line.rstrip()
    is_export = {"input", "target"} <= row.keys() <= _EXPORTED
    return is_compact and bool(_ID.fullmatch(row["id"])) and (is_export or line.endswith(FIRST_LINE_END))
