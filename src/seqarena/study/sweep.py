"""The points of `--sweep`, each of which is a table of its own."""

import math
from itertools import product
from typing import Any

from seqarena.core.overrides import SECTIONS, Flat, Overrides, parse_size, read_lists, written
from seqarena.runs.setup import SweepPoint
from seqarena.utils.errors import InputError

MAX_SWEEP_POINTS = 100


def read_sweep(given: Overrides | None) -> Flat:
    fields = read_lists(given, "--sweep")
    if isinstance(given, list | tuple) and len(fields) < len(given):
        raise InputError("--sweep names a field twice. Give all its values at once, as in task.length=100,200,400.")
    return fields


def sweep_points(sweep: Flat) -> list[tuple[SweepPoint | None, Flat]]:
    """Each with the fields that it sets."""
    if not sweep:
        return [(None, {})]
    axes = [_axis(name, values) for name, values in sweep.items()]
    if (size := math.prod(map(len, axes))) > MAX_SWEEP_POINTS:
        raise InputError(f"That grid has {size:,} points, and the limit is {MAX_SWEEP_POINTS}. Sweep fewer values.")
    points: list[tuple[SweepPoint | None, Flat]] = []
    for cell in product(*axes):
        first, *others = (point for point, _ in cell)
        values = {point.field: value for point, value in cell}
        points.append((first.updated(others=tuple(others)), values))
    return points


def _axis(name: str, values: Any) -> list[tuple[SweepPoint, Any]]:
    """The points along one field, each with its value as it was given."""
    if not (name == "params" or name.partition(".")[0] in (*SECTIONS, "models")):
        raise InputError(
            "--sweep takes a field, as in --sweep task.length=100,200,400, params=10k,30k or models.tcn.levels=2,3."
        )
    values = values if isinstance(values, list) else []
    shown = [_shown(parse_size(value) if name.rpartition(".")[2] == "params" else value) for value in values]
    if not 2 <= len(set(shown)) == len(values) <= MAX_SWEEP_POINTS:
        raise InputError(f"--sweep {name} needs from 2 to {MAX_SWEEP_POINTS} different values, between commas.")
    return [(SweepPoint(field=name, value=at), value) for at, value in zip(shown, values, strict=True)]


def _shown(value: Any) -> float | str:
    return value if isinstance(value, int | float) and not isinstance(value, bool) else written(value)
