"""The characters, bytes or words that each row's tokens stand for."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from seqarena.core.console import note
from seqarena.core.errors import InputError
from seqarena.datasets.own.column import Column
from seqarena.datasets.own.labels import as_number, texts
from seqarena.datasets.own.numbers import numbers
from seqarena.datasets.own.table import Chunk, Reader
from seqarena.scoring.rows import Known
from seqarena.scoring.sheets import Sheet

_COUNTS: dict[str, Callable[[str], int]] = {
    "characters": len,
    "bytes": lambda text: len(text.encode()),
    "words": lambda text: len(text.split()),
}
_STEMS = {
    "characters": ("characters", "chars", "character", "char"),
    "bytes": ("bytes", "byte"),
    "words": ("words", "word"),
}
_PIECES = ("token", "tokens", "word", "target")


def _names(amount: str) -> list[str]:
    plural = [stem for stem in _STEMS[amount] if stem.endswith("s")]
    return [*plural, *(f"{p}_{s}" for p in ("n", "num") for s in plural), *(f"{s}_count" for s in _STEMS[amount])]


def _counted(amount: str, column: str, chunk: Chunk) -> Column:
    return Column(np.fromiter(map(_COUNTS[amount], texts(column, tidy=False).convert(chunk).values), np.int32))


def want_amounts(sheets: Sequence[Sheet], wanted: Collection[str]) -> None:
    for amount in (amount for amount in _COUNTS if amount in wanted):
        for sheet in sheets:
            if column := sheet.table.find(_names(amount), "the name it should have"):
                sheet.want(amount, numbers([column]))
                break
            if column := sheet.table.find(["text"], "the name it should have"):
                sheet.want(amount, Reader([column], partial(_counted, amount, column)))
                break
        else:
            if amount != "characters" or any(map(_shows_longer_tokens, sheets)):
                raise InputError(
                    f"{sheets[0].path} does not say how many {amount} its tokens stand for. "
                    f"Add a column '{amount}' with their number, or 'text' with the text itself."
                )
            note("There is no column 'characters' or 'text', so each token is taken to be one character.")


def _shows_longer_tokens(sheet: Sheet) -> bool:
    cells = (cell for column, key in sheet.table.keys.items() if key in _PIECES for cell in sheet.table.sample(column))
    items = (item for cell in cells for item in (cell if isinstance(cell, list) else [cell]))
    return any(isinstance(item, str) and len(item.strip()) > 1 and as_number(item) is None for item in items)


def amounts_of(sheets: Sequence[Sheet], wanted: Collection[str], known: Known) -> Known:
    found: Known = {}
    for amount in (amount for amount in _COUNTS if amount in wanted):
        if sheet := next((sheet for sheet in sheets if amount in sheet), None):
            found[amount] = sheet[amount].sums(sheet[amount].values)
            if (found[amount] < 0).any():
                raise sheet.problem(int(found[amount].argmin()), amount, "holds {cell}", "Give a count, from 0 up.")
        else:
            found[amount] = known.get("tokens", np.ones(len(known["loss"]), np.int8))
    return found
