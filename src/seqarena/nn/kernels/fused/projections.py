"""What the kernels share that take one sequence at a time through several modules' work."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from seqarena.nn.kernels.fused.flat import flattened, gradients, items_for, repeated, scratch
from seqarena.nn.kernels.fused.products import multiply
from seqarena.nn.kernels.fused.rows import copy, copy_rows
from seqarena.nn.kernels.fused.runtime import Floats, Kernel, allocating, subroutine
from seqarena.nn.kernels.operation import Call


def run_forward(
    call: Call, kernel: Kernel, x: Tensor, weights: Sequence[Tensor | None], kept: int, *settings: Any
) -> Tensor:
    """`kernel(first, last, x, weights, kept, y, *settings)` keeps so many numbers of each position."""
    batch, length, _ = x.shape
    call.kept, y = [flattened(weights), x.new_empty(batch, length * kept)], x.new_empty(x.shape)
    kernel(batch, x, *call.kept, y, *settings)
    return y


def run_backward(
    call: Call, kernel: Kernel, dy: Tensor, weights: Sequence[Tensor | None], *settings: Any
) -> list[Tensor | None]:
    """`kernel(first, last, x, weights, kept, dy, dx, sums, *settings)` takes the `share` of each of its items."""
    batch, length, _ = dy.shape
    items = min(batch, items_for(batch * length))
    dx, sums = dy.new_empty(dy.shape), dy.new_zeros(items, call.kept[0].shape[0])
    kernel(items, call.arguments[0], *call.kept, dy, dx, sums, *settings)
    return [dx, *gradients(sums, weights)]


@subroutine
def share(item: int, items: int, count: int) -> range:
    return range(count * item // items, count * (item + 1) // items)


@allocating
def turned(weight: Floats) -> Floats:
    """As `multiply` needs it in a forward pass."""
    matrix = scratch(weight.shape[1], weight.shape[0])
    copy(weight.T, matrix)
    return matrix


@allocating
def padded(weight: Floats) -> Floats:
    """As `project_back` needs it."""
    matrix = scratch(weight.shape[0], weight.shape[1])
    copy_rows(weight, matrix)
    return matrix


@allocating
def nothing(size: int) -> Floats:
    """A square of zeros, for a product to start from."""
    return repeated(scratch(1, size), size)


@subroutine
def project_back(x: Floats, weight: Floats, zeros: Floats, dy: Floats, dx: Floats, d_weight: Floats) -> None:
    """The rows of x must end in whole vectors."""
    multiply(d_weight, d_weight, dy.T, x)
    multiply(dx, zeros, dy, weight)
