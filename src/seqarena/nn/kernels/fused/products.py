"""Matrix products for kernels. The right matrix comes in *panels*, which are strips of `PANEL` columns."""

from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from seqarena.nn.kernels.fused.runtime import Floats, Kernel, subroutine
from seqarena.nn.kernels.fused.simd import LANES, REGISTERS
from seqarena.nn.kernels.fused.tiles import product_tile

PANEL = 2 * LANES
Panels = Float[Tensor, "panel depth PANEL"]

_ROWS_IN_ITEM, _DEPTH_IN_CACHE = 64, 256
_large_tile, _low_tile, _narrow_tile = product_tile(8, 2), product_tile(4, 2), product_tile(8, 1)


def packed(matrix: Float[Tensor, "depth columns"]) -> Panels:
    """A copy in which each panel is contiguous, for a matrix that is read many times."""
    return functional.pad(matrix, (0, -matrix.shape[1] % PANEL)).unflatten(1, (-1, PANEL)).transpose(0, 1).contiguous()


def with_panels(like: Tensor, depth: int, columns: int) -> tuple[Float[Tensor, "depth columns"], Panels]:
    """An uninitialised matrix, and the same memory as panels. The last one runs on into the next row, or into slack."""
    matrix = like.new_empty(depth * columns + PANEL)[:-PANEL].view(depth, columns)
    return matrix, matrix.as_strided((-(-columns // PANEL), depth, PANEL), (PANEL, columns, 1))


def product(
    out: Float[Tensor, "rows columns"], start: Tensor, left: Float[Tensor, "rows depth"], right: Panels
) -> None:
    """out = start + left · right, on all threads. `start` is a row, or `out` itself."""
    items = len(right) * -(-len(out) // _ROWS_IN_ITEM)
    _product(items, out, start.expand_as(out), left.numpy(force=True), right)  # as an array, a transpose is not copied


@subroutine
def multiply(out: Floats, start: Floats, left: Floats, right: Floats) -> None:
    """The same inside a kernel."""
    for panel in range(len(right)):
        j = slice(panel * PANEL, (panel + 1) * PANEL)
        _multiply_strip(out[:, j], start[:, j], left, right[panel])


@subroutine
def multiply_plain(out: Floats, start: Floats, left: Floats, right: Floats) -> None:
    """The same for a right matrix that is not in panels. Its rows must end in whole vectors."""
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


@Kernel
def _product(first: int, last: int, out: Floats, start: Floats, left: Floats, right: Floats) -> None:
    groups = -(-len(out) // _ROWS_IN_ITEM)
    for k in range(0, left.shape[1], _DEPTH_IN_CACHE):
        depth, before = slice(k, k + _DEPTH_IN_CACHE), out if k else start
        for item in range(first, last):
            panel, i = item // groups, item % groups * _ROWS_IN_ITEM
            rows, j = slice(i, i + _ROWS_IN_ITEM), slice(panel * PANEL, (panel + 1) * PANEL)
            multiply(out[rows, j], before[rows, j], left[rows, depth], right[panel : panel + 1, depth])
