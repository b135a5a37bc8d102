"""The tokens, characters, bytes or words that each row's loss is spread over."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from seqarena.metrics.base import Rows
from seqarena.own_data.options import LOG_PROBS
from seqarena.own_data.scoring.logits import Scores
from seqarena.own_data.scoring.prediction_file import PredictionFile
from seqarena.own_data.tables.cells.column import Column
from seqarena.own_data.tables.cells.labels import texts
from seqarena.own_data.tables.cells.numbers import holds_lists, holds_numbers, numbers
from seqarena.own_data.tables.table import Chunk, ColumnReader
from seqarena.utils.console import note
from seqarena.utils.errors import InputError
from seqarena.utils.natural_order import as_number

_LENGTH_IN: dict[str, Callable[[str], int]] = {
    "characters": len,
    "bytes": lambda text: len(text.encode()),
    "words": lambda text: len(text.split()),
}
_NAME_STEMS = {"characters": ("character", "char"), "bytes": ("byte",), "words": ("word",), "tokens": ("token",)}
_TOKEN_KEYS = ("token", "tokens", "word", "target")


def _names(unit: str) -> list[str]:
    return [form.format(stem) for form in ("{}s", "n_{}s", "num_{}s", "{}_count") for stem in _NAME_STEMS[unit]]


def select_token_counts(file: PredictionFile) -> None:
    column = file.table.find(_names("tokens"), "the name 'tokens'")
    if column and holds_numbers(file.table, column) and not holds_lists(file.table, column):
        file.select("tokens", numbers([column]))


def token_counts(scores: Scores) -> Rows:
    """For one number in each row, which stands for a whole text if the file counts its tokens."""
    file = scores.file
    if "tokens" not in file:
        return {}
    counts = file["tokens"].sums(file["tokens"].values)
    if (wrong := (counts < 1) | (counts % 1 > 0)).any():
        raise file.problem(int(wrong.argmax()), "tokens", "holds {cell}", "Give a count, from 1 up.")
    if scores.kind != LOG_PROBS and counts.max() > 1:
        fix = "Give the sum of their log-probabilities, as 'log_probability'."
        raise scores.problem(int(counts.argmax()), "may be the sum or the mean over the row's tokens", fix)
    note(f"{file.path.name}: each is taken to be the sum over its row's tokens.")
    return {"tokens": counts}


def _text_length(unit: str, column: str, chunk: Chunk) -> Column:
    return Column(np.fromiter(map(_LENGTH_IN[unit], texts(column, tidy=False).convert(chunk).values), np.int32))


def select_text_lengths(files: Sequence[PredictionFile], row_keys: Collection[str]) -> None:
    for unit in (unit for unit in _LENGTH_IN if unit in row_keys):
        for file in files:
            if column := file.table.find(_names(unit), f"the name '{unit}'"):
                file.select(unit, numbers([column]))
                break
            if column := file.table.find(["text"], "the name 'text'"):
                file.select(unit, ColumnReader([column], partial(_text_length, unit, column)))
                break
        else:
            if unit != "characters" or any(map(_shows_longer_tokens, files)):
                raise InputError(
                    f"{files[0].path} does not say how many {unit} its tokens stand for. "
                    f"Add a column '{unit}' with their number, or 'text' with the text itself."
                )
            note("There is no column 'characters' or 'text', so each token is taken to be one character.")


def _shows_longer_tokens(file: PredictionFile) -> bool:
    cells = (
        cell for column, key in file.table.keys.items() if key in _TOKEN_KEYS for cell in file.table.sample(column)
    )
    items = (item for cell in cells for item in (cell if isinstance(cell, list) else [cell]))
    return any(isinstance(item, str) and len(item.strip()) > 1 and as_number(item) is None for item in items)


def text_lengths(files: Sequence[PredictionFile], row_keys: Collection[str], rows: Rows) -> Rows:
    lengths: Rows = {}
    for unit in (unit for unit in _LENGTH_IN if unit in row_keys):
        if file := next((file for file in files if unit in file), None):
            lengths[unit] = file[unit].sums(file[unit].values)
            if (lengths[unit] < 0).any():
                raise file.problem(int(lengths[unit].argmin()), unit, "holds {cell}", "Give a count, from 0 up.")
        else:
            lengths[unit] = rows.get("tokens", np.ones(len(rows["loss"]), np.int8))
    return lengths
