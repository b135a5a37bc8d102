"""Splits as the M4 competition publishes them: a row for each series, which its row in a later file goes on with."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from seqarena.own_data.tables.cells.labels import texts
from seqarena.own_data.tables.cells.numbers import holds_numbers, numbers
from seqarena.own_data.tables.in_memory import ReadTable
from seqarena.own_data.tables.table import Cells, Declared, Table
from seqarena.utils.errors import InputError

Parts = Sequence[tuple[str, Table]]


def _has_named_series(table: Table) -> bool:
    """A column of names, and then such as V2, V3, V4."""
    steps = [re.fullmatch(r"(\D*)\d+", table.keys[column]) for column in table.columns[1:]]
    is_numbered = all(steps) and len({step and step[1] for step in steps}) == 1
    return is_numbered and not holds_numbers(table, table.columns[0])


def _require_every_step(table: Table) -> None:
    for before, after in pairwise(table.columns[1:]):
        first, second = (int(re.sub(r"\D", "", table.keys[column])) for column in (before, after))
        if second != first + 1:
            raise InputError(
                f"In {table.path}, the column {before} is followed by {after}, so the steps of its series are not "
                "all there in order. Give each step its column, or if the columns are no steps, set task.target."
            )


def are_continued(parts: Parts) -> bool:
    """Whether the files have other steps of the same series. Names that repeat are labels."""
    tables = [table for _, table in parts]
    if len({tuple(table.keys.values()) for table in tables}) == 1 or not all(map(_has_named_series, tables)):
        return False
    names = [list(map(str, table.sample(table.columns[0]))) for table in tables]
    later = {name for (split, _), own in zip(parts, names, strict=True) if split != "train" for name in own}
    return len(set(names[0])) == len(names[0]) and not later.isdisjoint(names[0])


def open_continued(folder: Path, parts: Parts) -> Table:
    """A row for each step. Steps count from the end of training, so that all series are cut at one time."""
    series: dict[str, dict[str, Float[ndarray, " step"]]] = {}
    for split, table in parts:
        _require_every_step(table)
        name, *steps = table.columns
        for chunk in table.chunks(table.columns):
            values = numbers(steps, missing=()).convert(chunk).values.reshape(len(chunk.places), -1)
            for row, own in enumerate(texts(name).convert(chunk).values):
                if split != "train" and own not in series:
                    cause = f"is '{own}', so the row goes on with no series of the training split"
                    raise chunk.problem(row, name, cause, "Give the files of one set of series.")
                if split in series.setdefault(own, {}):
                    raise chunk.problem(row, name, f"repeats '{own}'", "Give each series one row in each split.")
                if not len(known := np.flatnonzero(~np.isnan(values[row]))):
                    raise InputError(f"{chunk.where(row)}: the series '{own}' has no values. Delete the row.")
                series[own][split] = values[row, : known[-1] + 1].copy()
    pieces = [(name, split, own) for name, splits in series.items() for split, own in splits.items()]
    cells: dict[str, Cells] = {
        "series_id": [name for name, _, own in pieces for _ in range(len(own))],
        "step": np.concatenate([np.arange(sum(map(len, own.values()))) - len(own["train"]) for own in series.values()]),
        "value": np.concatenate([own for _, _, own in pieces]),
        "split": [split for _, split, own in pieces for _ in range(len(own))],
    }
    return ReadTable(folder, cells, Declared(forecasts=True))
