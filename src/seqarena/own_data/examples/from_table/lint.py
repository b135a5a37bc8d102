"""Signs that a table of numbers is not what it was taken for. Each is told beside the score."""

import re
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Shaped
from numpy import ndarray

from seqarena.own_data.examples.dataset import Sequences
from seqarena.own_data.examples.from_table.keys import ask_sequence
from seqarena.own_data.examples.from_table.roles import is_id
from seqarena.own_data.examples.from_table.shapes import Arranged
from seqarena.own_data.splits.splitting import TEST
from seqarena.own_data.tables.cells.numbers import first_values, holds_numbers
from seqarena.own_data.tables.cells.times import Times
from seqarena.own_data.tables.table import Table, listed, shown
from seqarena.utils.errors import InputError

_FIGURE = re.compile(r"\W*\d[\d.,]*\W*")
_AMOUNT = re.compile(r"[-+]?[$€£¥]\s?-?\d[\d.,]*|[-+]?\d[\d.,]*\s?[%$€£¥]")
_UNEVEN = 1.5
_SMOOTHER = 2  # times, when the rows of each name are put together
_FEWEST, _MOST = 20, 10_000  # targets that are compared with the inputs
_IDENTICAL = 1 - 1e-6  # a correlation


def gaps(found: Arranged, times: Times) -> Iterator[str]:
    steps = np.delete(np.diff(times.values[found.rows]), found.starts[1:] - 1)
    if len(steps) and (wide := int((steps > _UNEVEN * np.median(steps)).sum())):
        yield f"{wide:,} steps follow a longer gap in {times.name} than usual, which models are not told"


def untested_series(found: Arranged, data: Sequences) -> Iterator[str]:
    """Where series are cut in time. A split that holds some out whole says so itself."""
    if not (data.per_step and found.names):
        return
    parts = data.splits.parts
    first, last = np.minimum.reduceat(parts, found.starts), np.maximum.reduceat(parts, found.starts)
    tested, others = (np.array(found.names)[(last == TEST) == wanted].tolist() for wanted in (True, False))
    if others and (first != last).any():
        yield f"the test split has steps of the series {listed(tested, 6)} only, and none of {listed(others, 6)}"


def unread_numbers(table: Table, unused: list[str]) -> Iterator[str]:
    for column in (c for c in unused if not (holds_numbers(table, c) or is_id(table, c))):
        if any(_FIGURE.fullmatch(str(cell)) for cell in table.sample(column)):
            yield f"'{column}' is left out, since its first cells are mostly not plain numbers such as -1234.5"


def require_plain_numbers(table: Table, unused: list[str]) -> None:
    """A column of $12 or 45% is no column of words."""
    for column in (c for c in unused if not (holds_numbers(table, c) or is_id(table, c))):
        cells = [str(cell).strip() for cell in first_values(table, column)]
        if 2 * len(amounts := list(filter(_AMOUNT.fullmatch, cells))) > len(cells):
            raise InputError(
                f"In {table.path}, '{column}' holds numbers such as {shown(amounts[0])}, which would not be read. "
                "Write plain ones such as -1234.5, or name the columns to read with --set task.inputs=A,B."
            )


def mixed_series(table: Table, unused: list[str], values: Float[ndarray, "row feature"], asks: bool) -> Iterator[str]:
    """Without times, which would repeat, only the values show that one series is really several."""
    for column in (c for c in unused if not holds_numbers(table, c) or is_id(table, c)):
        cells = table.as_text(column)
        if 1 < len(set(cells)) <= len(cells) / 2:
            apart = values[np.argsort(cells, kind="stable")]
            if asks and (_SMOOTHER * _roughness(apart) < _roughness(values)).any():
                raise ask_sequence(table, column, len(set(cells)))
            yield f"rows that differ in '{column}' are read as one series; if they are not, name it with task.sequence"


def _roughness(values: Float[ndarray, "row feature"]) -> Float[ndarray, " feature"]:
    return np.nansum(np.abs(np.diff(values, axis=0)), axis=0)


def giveaways(data: Sequences) -> Iterator[str]:
    """Inputs that are the target under another name or in another unit."""
    steps = np.arange(len(data.values)) if data.per_step else data.starts + data.lengths - 1
    places = np.arange(len(steps))
    if data.ahead:
        places = np.delete(places, data.starts)
    if data.missing is not None:
        places = places[~data.missing[places].any(axis=1)]
    if len(places) < max(_FEWEST, 2 * len(data.classes)):
        return
    places = places[:: 1 + len(places) // _MOST]
    inputs, targets = np.nan_to_num(data.values[steps[places] - data.ahead]), np.nan_to_num(data.targets[places])
    for number, name in enumerate(data.features):
        if number not in data.targets_at and _reveals(inputs[:, number], targets):
            yield name


def _reveals(values: Float[ndarray, " target"], targets: Shaped[ndarray, "target ..."]) -> bool:
    if not np.ptp(values):
        return False
    if targets.ndim == 1:
        return len(np.unique(values)) == len(np.unique(targets)) == len(np.unique(np.c_[values, targets], axis=0))
    return any(np.ptp(target) and abs(np.corrcoef(values, target)[0, 1]) > _IDENTICAL for target in targets.T)
