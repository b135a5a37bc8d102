"""The tokens, characters, bytes or words that each row's loss is spread over."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from seqarena.datasets.tabular.cells.column import Column
from seqarena.datasets.tabular.cells.labels import as_number, texts
from seqarena.datasets.tabular.cells.numbers import holds_lists, holds_numbers, numbers
from seqarena.datasets.tabular.table import Chunk, ColumnReader
from seqarena.metrics.base import Rows
from seqarena.scoring.files.columns import LOGARITHMS
from seqarena.scoring.files.logits import Scores
from seqarena.scoring.files.prediction_file import PredictionFile
from seqarena.utils.console import note
from seqarena.utils.errors import InputError

_COUNTS: dict[str, Callable[[str], int]] = {
    "characters": len,
    "bytes": lambda text: len(text.encode()),
    "words": lambda text: len(text.split()),
}
_STEMS = {"characters": ("character", "char"), "bytes": ("byte",), "words": ("word",), "tokens": ("token",)}
_PIECES = ("token", "tokens", "word", "target")


def _names(amount: str) -> list[str]:
    return [form.format(stem) for form in ("{}s", "n_{}s", "num_{}s", "{}_count") for stem in _STEMS[amount]]


def want_tokens(sheet: PredictionFile) -> None:
    column = sheet.table.find(_names("tokens"), "the name 'tokens'")
    if column and holds_numbers(sheet.table, column) and not holds_lists(sheet.table, column):
        sheet.want("tokens", numbers([column]))


def tokens_of(scores: Scores) -> Rows:
    """For one number in each row, which stands for a whole text if the file counts its tokens."""
    sheet = scores.sheet
    if "tokens" not in sheet:
        return {}
    counts = sheet["tokens"].sums(sheet["tokens"].values)
    if (wrong := (counts < 1) | (counts % 1 > 0)).any():
        raise sheet.problem(int(wrong.argmax()), "tokens", "holds {cell}", "Give a count, from 1 up.")
    if scores.kind != LOGARITHMS and counts.max() > 1:
        fix = "Give the sum of their log-probabilities, as 'log_probability'."
        raise scores.problem(int(counts.argmax()), "may be the sum or the mean over the row's tokens", fix)
    note(f"{sheet.path.name}: each is taken to be the sum over its row's tokens.")
    return {"tokens": counts}


def _counted(amount: str, column: str, chunk: Chunk) -> Column:
    return Column(np.fromiter(map(_COUNTS[amount], texts(column, tidy=False).convert(chunk).values), np.int32))


def want_amounts(sheets: Sequence[PredictionFile], wanted: Collection[str]) -> None:
    for amount in (amount for amount in _COUNTS if amount in wanted):
        for sheet in sheets:
            if column := sheet.table.find(_names(amount), f"the name '{amount}'"):
                sheet.want(amount, numbers([column]))
                break
            if column := sheet.table.find(["text"], "the name 'text'"):
                sheet.want(amount, ColumnReader([column], partial(_counted, amount, column)))
                break
        else:
            if amount != "characters" or any(map(_shows_longer_tokens, sheets)):
                raise InputError(
                    f"{sheets[0].path} does not say how many {amount} its tokens stand for. "
                    f"Add a column '{amount}' with their number, or 'text' with the text itself."
                )
            note("There is no column 'characters' or 'text', so each token is taken to be one character.")


def _shows_longer_tokens(sheet: PredictionFile) -> bool:
    cells = (cell for column, key in sheet.table.keys.items() if key in _PIECES for cell in sheet.table.sample(column))
    items = (item for cell in cells for item in (cell if isinstance(cell, list) else [cell]))
    return any(isinstance(item, str) and len(item.strip()) > 1 and as_number(item) is None for item in items)


def amounts_of(sheets: Sequence[PredictionFile], wanted: Collection[str], known: Rows) -> Rows:
    found: Rows = {}
    for amount in (amount for amount in _COUNTS if amount in wanted):
        if sheet := next((sheet for sheet in sheets if amount in sheet), None):
            found[amount] = sheet[amount].sums(sheet[amount].values)
            if (found[amount] < 0).any():
                raise sheet.problem(int(found[amount].argmin()), amount, "holds {cell}", "Give a count, from 0 up.")
        else:
            found[amount] = known.get("tokens", np.ones(len(known["loss"]), np.int8))
    return found
