"""Matrix products inside kernels, a strip of `PANEL` columns at a time."""

from seqarena.nn.kernels.fused.runtime import Floats, subroutine
from seqarena.nn.kernels.fused.simd import LANES, REGISTERS
from seqarena.nn.kernels.fused.tiles import product_tile

PANEL = 2 * LANES

_large_tile, _low_tile, _narrow_tile = product_tile(8, 2), product_tile(4, 2), product_tile(8, 1)


@subroutine
def multiply(out: Floats, start: Floats, left: Floats, right: Floats) -> None:
    """out = start + left · right. `start` may be `out` itself. The rows of `right` must end in whole vectors."""
    for first in range(0, out.shape[1], PANEL):
        j = slice(first, first + PANEL)
        _multiply_strip(out[:, j], start[:, j], left, right[:, j])


@subroutine
def _multiply_strip(out: Floats, start: Floats, left: Floats, right: Floats) -> None:
    i = 0
    while i < len(out):
        if out.shape[1] <= LANES:
            _narrow_tile(out, start, left, right, None, i)
            i += 8
        elif REGISTERS > 16 and len(out) - i > 4:
            _large_tile(out, start, left, right, None, i)
            i += 8
        else:
            _low_tile(out, start, left, right, None, i)
            i += 4
