"""Which of a user's examples belong together, when a split's sampling error is estimated."""

import numpy as np
from jaxtyping import Int64
from numpy import ndarray

from seqarena.core import units
from seqarena.core.units import Units
from seqarena.own_data.splits.splitting import Splits

_ENOUGH_SERIES = 10  # fewer would give too rough an estimate, and are cut into stretches of time
_HORIZONS = 4  # in a stretch at least: forecasts that overlap make the same errors


def of_examples(splits: Splits, members: Int64[ndarray, " example"]) -> Units:
    """What splitting kept together stays together."""
    ordering = splits.ordering
    if ordering is not None and ordering.originals is not None:
        return units.grouped(ordering.originals[members])
    if ordering is None or ordering.kind == "examples":
        return units.independent(len(members))
    keys = ordering.keys[members]
    if keys.min() == keys.max():
        return units.stretches(len(members))
    return units.grouped(keys) if ordering.kind == "groups" else units.stretches_by(keys)


def of_steps(splits: Splits, steps: Int64[ndarray, " step"], series: Int64[ndarray, " step"], horizon: int) -> Units:
    ordering, shortest = splits.ordering, max(1, _HORIZONS * horizon)
    if ordering and ordering.kind == "groups" and len(np.unique(ordering.keys[steps])) > 1:
        return units.grouped(ordering.keys[steps])
    if len(np.unique(series)) >= _ENOUGH_SERIES:
        return units.grouped(series)
    return units.stretches_by(ordering.keys[steps] if ordering and ordering.kind == "stretches" else steps, shortest)
