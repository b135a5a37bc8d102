"""Missing values: finds rows without a target and marks such as -9999, and fills a series' gaps from its past."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int64
from numpy import ndarray

from seqarena.own_data.examples.dataset import Sequences
from seqarena.own_data.splits.splitting import TRAIN
from seqarena.own_data.tables.cells.labels import is_blank
from seqarena.own_data.tables.cells.numbers import holds_numbers, is_missing
from seqarena.own_data.tables.table import Cells, Table, listed
from seqarena.utils.errors import InputError
from seqarena.utils.natural_order import as_number

_NINES = re.compile(r"9{2,}(\.9+)?")
_ENDS_OF_TYPES = {2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31}
_HUGE = 1e20
_FAR, _RARE = 10, 0.2  # for any other number: times the range of the rest, and its share
_FEWEST, _SHOWN = 10, 5

Values = Float[ndarray, "step feature"]
Gaps = Bool[ndarray, "step feature"]


def require_no_markers(
    table: Table, values: Values, features: Sequence[str], rows: Int64[ndarray, " step"], column: str
) -> None:
    """`rows` are the table's for each step, and `column` is any of its columns."""
    for name, own in zip(features, values.T, strict=True):
        if (marker := _marker(known := own[~np.isnan(own)])) is not None:
            marked, rest = np.unique(rows[own == marker]), known[known != marker]
            places = [table.locate(int(row), column)[0].rpartition(", ") for row in marked[:_SHOWN]]
            where = ", ".join(place[2] for place in places if place[0] == places[0][0])
            raise InputError(
                f"{places[0][0]}, {where}{f' ({len(marked):,} in all)' * (len(marked) > _SHOWN)}: '{name}' holds "
                f"{marker:.10g}, and otherwise {rest.min():.6g} to {rest.max():.6g}. If that marks a missing value, "
                f"say so with --set task.missing={marker}. If it is a measurement, say so with "
                "--set task.extremes=real."
            )


def without_markers(values: Values) -> Values:
    """With NaN in their place."""
    values = values.copy()
    for own in values.T:
        for _ in ("lowest", "highest"):
            if (marker := _marker(own[~np.isnan(own)])) is not None:
                own[own == marker] = np.nan
    return values


def lacks_target(table: Table, columns: list[str], marks: Collection[str]) -> Bool[ndarray, " row"]:
    """Among words, such as none and some, only an empty cell or a named mark is missing."""
    numbers = {number for mark in marks if (number := as_number(mark)) is not None}

    def lacking(cells: Cells, numeric: bool) -> list[bool]:
        if isinstance(cells, ndarray):
            gaps = np.isnan(cells) | np.isin(cells, list(numbers))
            return np.logical_and.reduce(gaps.reshape(len(cells), -1), axis=1).tolist()
        if not numeric:
            return [is_blank(cell) or (isinstance(cell, str) and cell.strip() in marks) for cell in cells]
        return [is_missing(cell, marks) or bool(numbers and as_number(str(cell)) in numbers) for cell in cells]

    numeric = {column: holds_numbers(table, column) for column in columns}
    parts = [[lacking(chunk.cells[c], numeric[c]) for c in columns] for chunk in table.chunks(columns)]
    if (found := np.logical_and.reduce(np.concatenate(parts, axis=1))).all():
        raise InputError(f"In {table.path}, '{listed(columns)}' is empty. Name another column with task.target.")
    return found


def _is_usual(value: float) -> bool:
    return bool(_NINES.fullmatch(f"{abs(value):.7g}")) or abs(value) in _ENDS_OF_TYPES or abs(value) >= _HUGE


def _marker(values: Float[ndarray, " step"]) -> float | None:
    if len(values) < _FEWEST:
        return None
    ends = values.min(), values.max()
    for end, other in (ends, ends[::-1]):
        rest = values[(values != end) & ((values != other) | (not _is_usual(float(other))))]
        if len(rest) < _FEWEST or not (spread := float(np.ptp(rest))):
            continue
        gap, count = float(np.abs(rest - end).min()), int((values == end).sum())
        if _is_usual(float(end)) and (gap > spread or end < 0 <= rest.min()):
            return end
        if 1 < count <= _RARE * len(values) and gap > _FAR * spread and len(np.unique(rest)) >= _FEWEST:
            return end
    return None


def filled(values: Values, lengths: Int64[ndarray, " series"] | list[int]) -> Values:
    """Each NaN replaced by the value before it. Those that open a series have none, and stay."""
    if not (gaps := np.isnan(values)).any():
        return values
    sources, starts = np.where(gaps, 0, np.arange(len(values))[:, None]), np.cumsum(lengths) - lengths
    sources[starts] = starts[:, None]
    return np.take_along_axis(values, np.maximum.accumulate(sources), axis=0)


def with_marks(data: Sequences, gaps: Gaps, name: str) -> Sequences:
    """A further input for each that has a gap in training. Of any other, a model could not have learnt the meaning."""
    if not gaps.any():
        return data
    training = gaps[(data.splits.parts == TRAIN).repeat(1 if data.per_step else data.lengths)]
    if empty := [feature for feature, own in zip(data.features, training.T, strict=True) if own.all()]:
        raise InputError(
            f"In {name}, '{listed(empty)}' has no value in the training split. Delete the column or the early rows, or "
            "name the others with --set task.inputs=A,B."
        )
    marked = tuple(np.flatnonzero(training.any(axis=0)).tolist())
    features = [*data.features, *(f"{data.features[place]} is missing" for place in marked)]
    return replace(data, values=np.hstack([data.values, gaps[:, marked]]), features=features, marked=marked)


def counted(data: Sequences, gaps: Gaps) -> Iterator[str]:
    if count := int(gaps.sum()):
        marked = ", and marked" * bool(data.marked)
        yield f"{count:,} missing inputs are filled in from the steps before{marked}"
    if data.missing is not None:
        yield f"{int(data.missing.sum()):,} missing targets are neither learnt nor scored"
