"""Cuts a statement's loops into blocks: enough independent work to keep the processor busy, and few loads for it."""

import math
from typing import NamedTuple

from seqarena.nn.kernels.fused.elementary import LANES
from seqarena.nn.kernels.scan.inlining import is_polynomial
from seqarena.nn.kernels.scan.statements import Statement

_SUMS = 24 if LANES > 8 else 12  # vector registers, less a few for the operands
_IN_FLIGHT = 8  # sums that keep a processor's multipliers busy


class Blocking(NamedTuple):
    outer: list[int]
    inner: list[int]
    """Sums are held in registers while these axes run."""
    steps: list[int]
    """The size of a block, on each axis."""
    ways: int
    """A sum is kept in so many parts for the rows of a block."""


def width_of(count: int) -> int:
    """Of the narrowest vector that has so many lanes."""
    return max(4, 1 << (min(count, LANES) - 1).bit_length())


def blocking(statement: Statement) -> Blocking:
    sizes, along = statement.sizes, len(statement.sizes) - 1
    steps, vectors = [1] * len(sizes), math.ceil(sizes[along] / LANES)
    if len(statement.results) > 1:
        steps[-2:] = 4, vectors * LANES
        return Blocking([*range(along - 1), along], [along - 1], steps, max(1, 4 // vectors))
    out = statement.results[0].out
    kept = [axis for axis, size in enumerate(sizes) if out.moves_with(axis) or size == 1]
    summed = [axis for axis in range(along + 1) if axis not in kept]
    room = max(2, min(_SUMS, 200 // sum(12 if is_polynomial(each[0]) else 1 for each in statement.instructions)))
    across, rows, most = None, 1, room // 2
    if along in summed:  # the totals of several rows are taken together
        if (across := min(kept, key=lambda axis: (out.strides[axis] != 1, -axis), default=None)) is not None:
            rows = min(width_of(sizes[along]), sizes[across], 2 ** int(math.log2(room * 4 // 3)))
        most = min(room, _IN_FLIGHT) // rows
    elif summed or statement.over_chunk:  # several rows share the loads of a matrix
        loads = [each[1] for each in statement.instructions if each[0] == "load" and each[1].moves_with(along)]
        sharing = [axis for axis in kept[:-1] if not all(each.moves_with(axis) for each in loads)]
        if (across := max(sharing or kept[:-1], key=sizes.__getitem__, default=None)) is not None:
            rows = min(sizes[across], room, 8 if sizes[across] == 8 and room >= 16 else max(4, min(8, room // vectors)))
        kept, most = kept[::-1], room // rows
    most = max(1, min(most, vectors, 4))
    vectors = next((each for each in range(most, (most + 1) // 2, -1) if vectors % each == 0), (most + 1) // 2)
    steps[along] = vectors * LANES
    if across is not None:
        steps[across] = rows
    if others := [axis for axis in summed if axis != along]:
        ways = min(4, max(1, min(_IN_FLIGHT, room) // (rows * vectors)))
        steps[others[-1]] = max(each for each in range(1, ways + 1) if sizes[others[-1]] % each == 0)
    return Blocking(kept, summed, steps, 4)
