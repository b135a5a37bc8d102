"""Finds numbers that stand for a missing value, such as -9999, which would be learnt and scored as measurements."""

import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int64
from numpy import ndarray

from seqarena.datasets.tabular.table import Table
from seqarena.utils.errors import InputError

_NINES = re.compile(r"9{2,}(\.9+)?")
_ENDS_OF_TYPES = {2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31}
_HUGE = 1e20
_FAR, _RARE = 10, 0.2  # for any other number: times the range of the rest, and its share
_FEWEST, _SHOWN = 10, 5


def require_no_markers(
    table: Table,
    values: Float[ndarray, "step feature"],
    features: Sequence[str],
    rows: Int64[ndarray, " step"],
    column: str,
    can_fill: bool = False,
) -> None:
    """`rows` are the table's for each step, and `column` is any of its columns."""
    for name, own in zip(features, values.T, strict=True):
        if (marker := _marker(own)) is not None:
            marked, rest = np.unique(rows[own == marker]), own[own != marker]
            places = [table.locate(int(row), column)[0].rpartition(", ") for row in marked[:_SHOWN]]
            where = ", ".join(place[2] for place in places if place[0] == places[0][0])
            fix = "say so with --set task.extremes=missing" if can_fill else "fill it in or delete the row"
            raise InputError(
                f"{places[0][0]}, {where}{f' ({len(marked):,} in all)' * (len(marked) > _SHOWN)}: '{name}' holds "
                f"{marker:.10g}, and otherwise {rest.min():.6g} to {rest.max():.6g}. If that marks a missing value, "
                f"{fix}. If it is a measurement, say so with --set task.extremes=real."
            )


def filled(
    values: Float[ndarray, "step feature"], lengths: Int64[ndarray, " series"]
) -> tuple[Float[ndarray, "step feature"], Bool[ndarray, "step feature"]]:
    """Each mark replaced by the value before it, and their places. One that opens a series has none, and stays."""
    marked = np.zeros(values.shape, bool)
    for own, found in zip(values.T, marked.T, strict=True):
        for _ in ("lowest", "highest"):
            if (marker := _marker(own[~found])) is not None:
                found |= own == marker
    sources = np.where(marked, 0, np.arange(len(values))[:, None])
    starts = np.cumsum(lengths) - lengths
    sources[starts] = starts[:, None]
    return np.take_along_axis(values, np.maximum.accumulate(sources), axis=0), marked


def _is_usual(value: float) -> bool:
    return bool(_NINES.fullmatch(f"{abs(value):.7g}")) or abs(value) in _ENDS_OF_TYPES or abs(value) >= _HUGE


def _marker(values: Float[ndarray, " step"]) -> float | None:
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
