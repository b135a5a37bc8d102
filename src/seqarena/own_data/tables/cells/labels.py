"""Cells as labels, ids and texts, which stay as they were typed: 007 is not 7, and 0011 is not 11."""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy import ndarray

from seqarena.own_data.tables.cells.column import Column
from seqarena.own_data.tables.cells.numbers import MAX_NESTING
from seqarena.own_data.tables.cells.spellings import plain
from seqarena.own_data.tables.table import FILL, Cells, Chunk, ColumnReader, Unusable, shown
from seqarena.utils.errors import InputError
from seqarena.utils.natural_order import as_number

MAX_LABELS = 1_000_000
MISSING = {"na", "n/a", "null", "none", "inf", "-inf", "infinity", "-infinity", "?", "-"}
"""Labels in their own right among words, and missing values among numbers."""
_ERROR_VALUES = {"nan", "NaN", "NAN", "<NA>", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
_BOOLEANS = {spelling: word for word in ("true", "false") for spelling in (word.title(), word.upper())}
_SPECIAL = {"", *_ERROR_VALUES, *_BOOLEANS}
_FLOAT = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+(e[-+]\d\d?)?|,(?!000$)0+)", re.IGNORECASE)
_NOT_PLAIN = re.compile(r"[^!-+\-./-Z^-~]|\.\d")  # spaces, commas, brackets, decimals, and all beyond ASCII


def label_of(cell: Any) -> str:
    """Only spellings that programs, and not people, tell apart are made one: 1.0 and 1, True and true."""
    if isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if isinstance(cell, str):
        text = unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip("\0").strip()
        if text in _ERROR_VALUES:
            raise Unusable(f"holds {shown(text)}, a missing value", FILL)
        if _FLOAT.fullmatch(text) and (number := float(text.replace(",", "."))).is_integer():
            return str(int(number))
        if text:
            return _BOOLEANS.get(text, text)
    elif isinstance(cell, float):
        if not math.isfinite(cell):
            raise Unusable("holds NaN or an infinite number", FILL)
        return str(int(cell) if cell.is_integer() else cell)
    elif isinstance(cell, int):
        return str(cell).lower()
    elif cell is not None:
        raise Unusable("holds an object or a nested list where a label belongs", "Give text or a number.")
    raise Unusable("is empty", FILL)


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.strip(" \t\n\0\xa0") in ("", "nan", "NaN", "<NA>", "#N/A")
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def items_of(cell: Any) -> list[Any] | None:
    """A cell's items, flattened, if it is a list or is printed as one."""
    if isinstance(cell, str) and (text := cell.strip()).startswith("[") and text.endswith("]"):
        if re.fullmatch(r"\[[-\d.\s]+\]", text):
            return text[1:-1].split()
        for read in (json.loads, ast.literal_eval) if len(text) < 100_000 else (json.loads,):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                cell = read(text)
                break
    if isinstance(cell, ndarray):
        return cell.ravel().tolist()
    if not isinstance(cell, list):
        return None
    for _ in range(MAX_NESTING - 1):
        if cell and all(isinstance(item, list) for item in cell):
            cell = list(chain.from_iterable(cell))
    if not cell:
        raise Unusable("is an empty list", FILL)
    return cell


class Labels:
    """Numbers the labels of any columns and files alike, in the order met."""

    def __init__(self, merges_spellings: bool = False) -> None:
        self.codes: dict[str, int] = {}
        self._first: dict[str, str] | None = {} if merges_spellings else None

    def spelling(self, name: str) -> str:
        """The first that was met, where spellings are merged."""
        return name if self._first is None else self._first.setdefault(plain(name), name)

    @property
    def names(self) -> list[str]:
        return list(self.codes)

    def code(self, cell: Any) -> int:
        if len(self.codes) > MAX_LABELS:
            fix = "Check that it is the right column, and say what it holds."
            raise Unusable(f"brings the different labels past {MAX_LABELS:,}, which is the limit", fix)
        return self.codes.setdefault(self.spelling(label_of(cell)), len(self.codes))

    def reader(self, column: str, symbols: bool = False) -> ColumnReader:
        """With `symbols`, a text is a list: of its words if it has spaces, and otherwise of its characters."""
        return ColumnReader([column], partial(self._read, column, symbols))

    def _read(self, column: str, symbols: bool, chunk: Chunk) -> Column:
        cells = chunk.cells[column]
        with suppress(Unusable, TypeError):  # the slow way finds the row, or the lists
            if isinstance(cells, ndarray):
                distinct, places = np.unique(cells, return_inverse=True)
                return Column.of(np.array([self.code(c) for c in distinct], np.int32)[places].reshape(cells.shape))
            if not symbols and not any(map(items_of, once := dict.fromkeys(cells))):
                codes = {cell: self.code(cell) for cell in once}
                return Column(np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells)))
        lists = []

        def convert(cell: Any) -> list[int]:
            items = items_of(cell)
            if items is None and symbols:
                text = label_of(cell)
                items = list(text.split() if " " in text else text)
            lists.append(items is not None)
            return [self.code(item) for item in items or [cell]]

        rows = chunk.each(column, convert)
        lengths = np.fromiter(map(len, rows), np.int32) if any(lists) else None
        return Column(np.fromiter(chain.from_iterable(rows), np.int32), lengths)


def keys(column: str) -> ColumnReader:
    """Each cell's hash, for ids and whole outputs, of which there may be too many to keep."""
    return ColumnReader([column], lambda part: Column(hashed(_plain(part.cells[column]) or part.each(column, _whole))))


def hashed(texts: Sequence[str]) -> ndarray:
    return np.fromiter(map(hash, texts), np.int64, len(texts))


def _plain(cells: Cells) -> list[str] | None:
    """The cells as text, if none needs a closer look."""
    values = cells.tolist() if isinstance(cells, ndarray) else cells
    types = set(map(type, values))
    if types == {int}:
        return list(map(str, values))
    is_plain = types == {str} and _SPECIAL.isdisjoint(values) and not _NOT_PLAIN.search("/".join(values))
    return values if is_plain else None


def _whole(cell: Any) -> str:
    items = items_of(cell)
    return label_of(cell) if items is None else " ".join(map(label_of, items))


def texts(column: str, tidy: bool = True) -> ColumnReader:
    """Running text. Unless it is tidied, spaces at its ends count."""

    def text_of(cell: Any) -> str:
        text = cell if isinstance(cell, str) else label_of(cell)
        text = " ".join(unicodedata.normalize("NFC", text).replace("\0", " ").split()) if tidy else text
        if not text:
            raise Unusable("is empty", FILL)
        return text.encode(errors="replace").decode()  # JSON can spell half a surrogate pair

    return ColumnReader([column], lambda chunk: Column(np.array(chunk.each(column, text_of), dtype=object)))


def refuse_missing(found: Column, names: Sequence[str], problem: Callable[[int, str, str], InputError]) -> None:
    """A label such as n/a stands for a missing value where all the others are numbers."""
    used = np.flatnonzero(np.bincount(found.values)).tolist()
    gaps = [code for code in used if names[code].lower() in MISSING]
    if gaps and len(gaps) < len(used) and all(as_number(names[c]) is not None for c in used if c not in gaps):
        row = found.row_of(int(np.isin(found.values, gaps).argmax()))
        raise problem(row, "holds {cell}, a missing value among numbers", FILL)
