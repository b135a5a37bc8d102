"""Cells as numbers, or as lists of them."""

import json
import math
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, filterfalse, islice
from typing import Any

import numpy as np
from numpy import ndarray

from seqarena.own_data.tables.cells.column import Column
from seqarena.own_data.tables.table import FILL, Cells, Chunk, ColumnReader, Table, Unusable, shown

MAX_NESTING = 3
MISSING_NUMBERS = {"", "na", "n/a", "n.a.", "nan", "<na>", "#n/a", "null", "none", "?", "-", "--", "–", "—", "."}
_MIXED = "both"
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NUMERAL = re.compile(r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")
_TO_ASCII = str.maketrans({"−": "-", "\xa0": "", "\u202f": "", "\u2009": "", "’": "", "．": ".", "－": "-"})


def numbers(
    columns: Sequence[str], lowest_is_finite: bool = True, missing: Collection[str] | None = None
) -> ColumnReader:
    """Several columns make a list. −∞ may be allowed, as a logarithm of zero.

    With `missing`, which may name further marks, a missing value is read as NaN and is no error.
    """

    def read(chunk: Chunk) -> Column:
        parts = [_checked(chunk, column, lowest_is_finite, missing) for column in columns]
        if len(parts) == 1:
            return parts[0]
        for column, part in zip(columns, parts, strict=True):
            if part.size != 1:
                raise chunk.problem(int(part.sizes.argmax()), column, "holds a list", "Give one number in each column.")
        return Column.of(np.stack([part.values for part in parts], axis=1))

    return ColumnReader(columns, read)


def is_missing(cell: Any, marks: Collection[str] = ()) -> bool:
    if isinstance(cell, str):
        return (text := cell.strip(" \t\n\0\xa0")).lower() in MISSING_NUMBERS or text in marks
    return cell is None or (isinstance(cell, float | np.floating) and math.isnan(cell))


def _checked(chunk: Chunk, column: str, lowest_is_finite: bool, missing: Collection[str] | None) -> Column:
    found = _convert(chunk, column) if missing is None else _with_gaps(chunk, column, missing)
    wrong = np.isinf(found.values) if lowest_is_finite else found.values == np.inf
    if missing is None:
        wrong |= np.isnan(found.values)
    if wrong.any():
        index = int(wrong.argmax())
        cause = "holds NaN or a missing value" if np.isnan(found.values[index]) else "holds an infinite number"
        raise chunk.problem(found.row_of(index), column, cause, "Give a finite number, or delete the row.")
    return found


def _with_gaps(chunk: Chunk, column: str, marks: Collection[str]) -> Column:
    if isinstance(cells := chunk.cells[column], list):
        gap = "nan" if any(isinstance(cell, str) for cell in cells) else math.nan
        chunk = replace(chunk, cells={column: [gap if is_missing(cell, marks) else cell for cell in cells]})
    found = _convert(chunk, column)
    if marked := [float(mark) for mark in marks if re.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?", mark)]:
        is_marked = np.isin(found.values, np.array(marked, found.values.dtype))
        return replace(found, values=np.where(is_marked, np.nan, found.values))
    return found


def _convert(chunk: Chunk, column: str) -> Column:
    cells = chunk.cells[column]
    if isinstance(cells, ndarray) and cells.ndim <= MAX_NESTING + 1:
        return Column.of(cells if cells.dtype == np.float32 else cells.astype(np.float64))
    mark = _mark(chunk, column) if isinstance(cells[0], str) else "."
    with suppress(ValueError, TypeError, OverflowError):
        if isinstance(cells[0], list | ndarray):
            if (array := np.array(cells, np.float64)).size and array.ndim <= MAX_NESTING + 1:
                return Column.of(array)
        elif mark in ("", "."):
            return Column(np.fromiter(map(float, cells), np.float64, len(cells)))
        elif mark == "," and "." not in (joined := "\n".join(cells)):
            return Column(np.array(joined.replace(",", ".").split("\n"), np.float64).reshape(len(cells)))
    rows = chunk.each(column, partial(parse, mark=mark))
    if odd := next((place for place, row in enumerate(rows) if row.shape[1:][-1:] != rows[0].shape[1:][-1:]), None):
        raise chunk.other_shape(odd, column)
    lengths = np.array([row.size for row in rows], np.int32) if any(row.ndim for row in rows) else None
    width = rows[0].shape[-1] if rows[0].ndim > 1 else None
    return Column(np.concatenate([row.ravel() for row in rows]), lengths, width)


def parse(cell: Any, mark: str = "") -> ndarray:
    """One cell: a number, or lists of numbers as JSON or NumPy prints them. `mark` is the decimal one, if known."""
    if isinstance(cell, str):
        text = cell.strip(" \t\n\0\xa0").translate(_TO_ASCII)
        if mark == "," and re.fullmatch(r"[-+]?[1-9]\d{0,2}( \d{3})+(,\d+)?", text):
            text = text.replace(" ", "")
        cell = _list(text) if text.startswith("[") or len(text.split()) > 1 else _number(text, mark) if text else None
    if cell is None:
        raise Unusable("is empty", FILL)
    try:
        array = np.array(cell, np.float64)
    except (ValueError, TypeError, OverflowError):
        fix = f"Give a number, or lists of numbers of one shape, nested at most {MAX_NESTING} deep."
        raise Unusable("is not a number or a regular list of numbers", fix) from None
    if array.ndim > MAX_NESTING:
        raise Unusable(f"is nested {array.ndim} deep, and the limit is {MAX_NESTING}", "Flatten it.")
    if not array.size:
        raise Unusable("is an empty list", FILL)
    return array


def _list(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    rows = [row.replace(",", " ").split() for row in re.findall(r"[^\[\]]*[^\[\]\s,][^\[\]]*", text)]
    try:
        values = [[float(item) for item in row] for row in rows]
        if len(values) != 1 and not text.startswith("[["):
            raise ValueError
        if "," in text and not text.startswith("[") and text.count(", ") != text.count(","):
            raise ValueError  # such commas may be decimal ones
    except ValueError:
        raise _not_a_number(text) from None
    return values if text.startswith("[[") else values[0]


def _not_a_number(text: str) -> Unusable:
    return Unusable(
        f"holds {shown(text)}, which is not a number", "Write a plain one such as -1234.5, or delete the row."
    )


def _number(text: str, mark: str) -> float:
    if text[0] + text[-1] == "()" and text[1:2].isdecimal():  # as accounts write a negative one
        return -_number(text[1:-1], mark)
    if _AMBIGUOUS.fullmatch(text) and (mark == _MIXED or (not mark and "," in text)):
        readings = f"{re.sub('[.,]', '', text)} or {text.replace(',', '.')}"
        fix = "Save the file with decimal points, and without separators of thousands."
        raise Unusable(f"holds {shown(text)}, which may mean {readings}", fix)
    decimal = _evident_mark(text) or ("," if mark == "," else ".")
    thousands = "." if decimal == "," else ","
    whole, point, fraction = text.partition(decimal)
    if _GROUPED[thousands].fullmatch(whole):
        whole = whole.replace(thousands, "")
    try:
        if thousands in whole + fraction:
            raise ValueError
        return float(f"{whole}.{fraction}" if point else whole)
    except ValueError:
        raise _not_a_number(text) from None


def _evident_mark(text: str) -> str:
    """The decimal mark that a number proves, if it proves one: 1,5 and 1.234,5 do, and 1,234 does not."""
    last = max(text.rfind(","), text.rfind("."))
    if last < 0 or not _NUMERAL.fullmatch(text) or _AMBIGUOUS.fullmatch(text):
        return ""
    if text.count(text[last]) == 1:
        return text[last]
    return ("," if text[last] == "." else ".") if _GROUPED[text[last]].fullmatch(text) else ""


def _mark_in(cells: Iterable[Any]) -> str:
    texts = (cell.strip().strip("()").translate(_TO_ASCII) for cell in cells if isinstance(cell, str))
    marks = set(map(_evident_mark, texts)) - {""}
    return _MIXED if len(marks) > 1 else "".join(marks)


def _mark(chunk: Chunk, column: str) -> str:
    """What the column's first rows show, or else the whole table's."""
    table, marks = chunk.table, chunk.table.decimal_marks
    if not marks.get(column):
        cells = chunk.cells[column]
        marked = "," in (joined := "".join(map(str, cells))) or "." in joined
        with_mark = (cell for cell in cells if isinstance(cell, str) and ("," in cell or "." in cell)) if marked else ()
        first = list(islice(with_mark, max(20, 2000 // len(table.columns))))
        marks[column] = _mark_in(first)
        if not marks[column] and any(_AMBIGUOUS.fullmatch(cell.strip()) for cell in first):
            if None not in marks:
                marks[None] = _mark_in(islice(chain.from_iterable(map(table.sample, table.columns)), 100_000))
            marks[column] = marks[None]
    return marks[column]


def holds_numbers(table: Table, column: str) -> bool:
    """Whether at least half the first cells are numbers or lists of them, so that a stray word is an error."""
    if isinstance(table.sample(column), ndarray):
        return True
    filled = first_values(table, column)
    return 2 * sum(map(is_number, filled)) >= len(filled)


def first_values(table: Table, column: str) -> list[Any]:
    """Its first cells that are not missing, however far down. One pass serves all the columns that open with a gap."""

    def filled(cells: Cells) -> list[Any]:
        return list(islice(filterfalse(is_missing, cells), 50))

    if found := filled(table.sample(column)):
        return found
    if not table.late_values:
        table.late_values = {name: [] for name in table.columns if not filled(table.sample(name))}
        for chunk in table.chunks(list(table.late_values)):
            table.late_values = {name: own or filled(chunk.cells[name]) for name, own in table.late_values.items()}
    return table.late_values[column]


def is_number(cell: Any) -> bool:
    try:
        parse(cell, ".")
    except Unusable:
        return False
    return True


def holds_lists(table: Table, column: str) -> bool:
    cell = next(filterfalse(is_missing, table.sample(column)), None)
    if isinstance(cell, str):
        return cell.lstrip().startswith("[") or (is_number(cell) and parse(cell, ",").ndim > 0)
    return isinstance(cell, list | ndarray)
