"""ListOps (Nangia and Bowman, 2018): its symbols, its rules, and Long Range Arena's files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from seqarena.datasets.io.reading import DataError
from seqarena.datasets.store import DataStore
from seqarena.papers.sgconv.common.examples import Example, Examples, Row, prepare_examples
from seqarena.papers.sgconv.common.tsv import read_label, read_rows

SYMBOLS = (*"0123456789", "[MIN", "[MAX", "[MED", "[SM", "]")
"""A digit is its own id."""
MIN, MAX, MED, SM, CLOSE = range(10, 15)
_IDS = {symbol: index for index, symbol in enumerate(SYMBOLS)}
_COLUMNS = ("Source", "Target")


def encode(expression: str) -> bytes:
    """Round brackets only repeat what the square ones say, and are dropped."""
    symbols = expression.replace("(", " ").replace(")", " ").replace("]", " ] ").split()
    try:
        ids = bytes(map(_IDS.__getitem__, symbols))
    except KeyError as error:
        raise ValueError(f"the unknown symbol '{error.args[0][:20]}'") from None
    if not ids or sum(map(ids.count, (MIN, MAX, MED, SM))) != ids.count(CLOSE):
        raise ValueError("no whole expression")
    return ids


def evaluate(ids: bytes) -> int:
    """MED rounds down the mean of the two middle values, and SM is the sum modulo 10."""
    stack: list[list[int]] = [[]]
    for symbol in ids:
        if symbol < MIN:
            stack[-1].append(symbol)
        elif symbol < CLOSE:
            stack.append([symbol])
        elif len(stack) == 1 or len(stack[-1]) == 1:
            raise ValueError("no whole expression")
        else:
            operator, *values = stack.pop()
            values.sort()
            median = (values[(len(values) - 1) // 2] + values[len(values) // 2]) // 2
            stack[-1].append({MIN: values[0], MAX: values[-1], MED: median, SM: sum(values) % 10}[operator])
    if len(stack) != 1 or len(stack[0]) != 1:
        raise ValueError("no whole expression")
    return stack[0][0]


def subexpressions(expression: Row, shortest: int, longest: int) -> list[Row]:
    """The lists in it, itself included, that have more than `shortest` symbols and at most `longest`."""
    brackets = np.flatnonzero(expression >= MIN)
    closes = expression[brackets] == CLOSE
    depths = np.where(closes, -1, 1).cumsum() + closes
    # At one depth, opening and closing brackets take turns.
    pairs = brackets[np.argsort(depths, kind="stable")].reshape(-1, 2).tolist()
    return [expression[first : last + 1] for first, last in pairs if shortest <= last - first < longest]


def load_listops(store: DataStore, split: str) -> Examples:
    """`split` is train, val or test, as the files are named."""
    files = store.locate("lra-listops", split)
    return prepare_examples(store, f"listops-{split}", files, lambda: _read(files.paths[0]))


def _read(path: Path) -> Iterator[Example]:
    for number, fields in read_rows(path, _COLUMNS):
        source, target = (field.strip(' "') for field in fields)
        if (source.title(), target.title()) == _COLUMNS:
            continue
        label = read_label(path, number, target, 10)
        try:
            ids = encode(source)
        except ValueError as error:
            raise DataError(path, f"line {number:,} has {error}") from None
        yield Example((ids,), label)
