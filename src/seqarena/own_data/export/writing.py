"""Writes examples or predictions as JSON Lines, or as NumPy arrays."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from seqarena.own_data.tables.formats.arrays import TARGET_LENGTH
from seqarena.utils.errors import InputError
from seqarena.utils.files import atomic

Columns = Mapping[str, Any]
"""For each name, an array or a list with an entry for each of some examples."""

FORMAT_VERSION = 1
MAX_ARRAY_BYTES = 4 << 30
LINES, ARRAYS = (".jsonl", ".ndjson"), ".npz"
FIRST_LINE_END = "} \n"
"""How the first line of our predictions ends. A user's own may have the same ids, columns and spacing otherwise."""
_LENGTHS = {"input": "length", "input_2": "length_2", "target": TARGET_LENGTH}


def write_examples(path: Path, parts: Iterable[Columns], tables: Columns) -> int:
    """Returns their number. Only a file of arrays has room for `tables`, such as the names of the classes."""
    try:
        with atomic(path) as temporary:
            if path.suffix.lower() == ARRAYS:
                return _write_arrays(temporary, parts, tables)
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
            is_ragged = isinstance(column, list) and isinstance(column[0], ndarray)
            # Copies, since a row that is a view would keep its whole batch.
            gathered[name].append([row.copy() for row in column] if is_ragged else np.array(column))
            widest[name] = (
                max(widest[name], *(row.nbytes for row in column)) if is_ragged else gathered[name][-1][:1].nbytes
            )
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
