"""Whether a table is a corpus: which column holds its documents, and whether another could be their label."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from numpy import ndarray

from seqarena.own_data.config import Choices
from seqarena.own_data.examples.from_table.roles import is_id, known_names
from seqarena.own_data.tables import column_names
from seqarena.own_data.tables.cells.numbers import is_number
from seqarena.own_data.tables.open_table import open_table
from seqarena.own_data.tables.table import Table, listed
from seqarena.utils.errors import InputError

_IDS = ("input_ids", "token_ids", "tokens")
_DOCUMENTS = (*column_names.TEXT, "raw_content", "code", "story", "article")
_LABELS = {*column_names.TARGET, *column_names.LABEL}
_NEVER_LABELS = {
    "url", "uri", "title", "timestamp", "date", "time", "added", "created", "dump", "file_path", "path", "version",
    "token_count", "language_score", "length", "len", "attention_mask", "token_type_ids", "position_ids",
    "special_tokens_mask", *_IDS,
}  # fmt: skip
_ORIGINS = {"source", "subset", "dataset", "meta", "metadata", "pile_set_name", "license", "licence", "repo_name"}
_OFTEN_CONSTANT = {*_ORIGINS, "language", "lang", "domain"}
_MASKED = -100
_SENTENCE, _DOCUMENT, _LONG_DOCUMENT = 30, 200, 1000  # characters, on average


@dataclass(frozen=True)
class Columns:
    documents: str
    holds_ids: bool
    split: str | None
    rivals: list[str]
    """Those that could be a target."""
    is_labelled: bool
    """Whether its columns' names, or the shortness of its texts, speak for that."""


def open_rows(file: Path, text: str | None) -> Table:
    return open_table(file, {*known_names(Choices(text=text)), *_IDS}.__contains__)


def find_columns(table: Table, text: str | None) -> Columns | None:
    """`text` is the user's choice."""
    if not (column := table.named(text, "task.text") if text else _documents(table)):
        return None
    holds_ids = _holds_ids(table, column)
    if not (holds_ids or _length(table, column)):
        return None
    split = table.find(column_names.SPLIT, "a name of its own")
    named = split and any(str(cell).strip().lower() in column_names.SPLIT_NAMES for cell in table.sample(split))
    split = split if named else None
    others = [other for other in table.columns if other not in (column, split)]
    rivals = [other for other in others if _could_be_target(table, other) and not _repeats(table, other, column)]
    keys = {table.keys[other] for other in rivals}
    is_paired = any({*pair} <= {*table.keys.values()} for pair in column_names.TEXT_PAIRS)
    is_short = not holds_ids and _length(table, column) < _LONG_DOCUMENT and not keys & _ORIGINS
    return Columns(column, holds_ids, split, rivals, is_paired or bool(keys & _LABELS) or bool(rivals and is_short))


def require_columns(table: Table, text: str | None) -> Columns:
    if columns := find_columns(table, text):
        return columns
    raise InputError(
        f"{table.path} has no column of texts or token ids that seqarena knows: {listed(table.columns)}. Name it with "
        "--set task.text=COLUMN."
    )


def _documents(table: Table) -> str | None:
    by_key = {key: column for column, key in table.keys.items()}
    named = (key for key in _DOCUMENTS if key in by_key)
    texts = (by_key[key] for key in named if _length(table, by_key[key]) > _SENTENCE * (key != "text"))
    ids = (by_key[key] for key in _IDS if key in by_key and _holds_ids(table, by_key[key]))
    lone = table.columns[0] if len(table.columns) == 1 and _length(table, table.columns[0]) >= _DOCUMENT else None
    return next(texts, None) or next(ids, None) or lone


def _filled(table: Table, column: str) -> list[Any]:
    cells = table.sample(column)
    return [cell for cell in (cells.tolist() if isinstance(cells, ndarray) else cells) if cell not in (None, "", [])]


def _length(table: Table, column: str) -> float:
    """Of its texts, on average; 0 if it holds none."""
    texts = [cell for cell in _filled(table, column) if isinstance(cell, str)]
    return fmean(map(len, texts)) if not all(map(is_number, texts[:50])) else 0


def _holds_ids(table: Table, column: str) -> bool:
    """Under their usual names, however they are written."""
    if not (cells := _filled(table, column)):
        return False
    return table.keys[column] in _IDS[:2] or (isinstance(cells[0], list) and type(cells[0][0]) is int)


def _repeats(table: Table, column: str, ids: str) -> bool:
    """As the labels of a language model do, shifted or not."""
    if not (_holds_ids(table, column) and _holds_ids(table, ids)):
        return False
    labels, row = _filled(table, column)[0], _filled(table, ids)[0]
    if not isinstance(labels, list) or not isinstance(row, list):
        return False
    return any(all(a in (b, _MASKED) for a, b in zip(labels, row[shift:], strict=False)) for shift in (0, 1))


def _could_be_target(table: Table, column: str) -> bool:
    """A column that has one value so far may be sorted."""
    cells, key = _filled(table, column), table.keys[column]
    if cells and isinstance(cells[0], dict | list):
        return isinstance(cells[0], list) and key not in _NEVER_LABELS
    if key in _LABELS:
        return True
    if not cells or is_id(table, column) or key in _NEVER_LABELS:
        return False
    kinds = len(set(map(str, cells)))
    return (kinds > 1 or key not in _OFTEN_CONSTANT) and (kinds < len(cells) or is_number(cells[0]))
