"""RMS normalisation in one pass. On a CPU, PyTorch's own takes four times as long as its layer norm."""

import math

import torch
from torch import Tensor

from seqarena.nn.kernels.fused.runtime import Floats, Kernel
from seqarena.nn.kernels.fused.simd import LANES, load, store, total, vector
from seqarena.nn.kernels.operation import Call

_ROWS = 256  # in a work item


def forward(call: Call, x: Tensor, gain: Tensor, eps: float) -> Tensor:
    rows, y = x.reshape(-1, *torch.atleast_2d(x).shape[-2:]), x.new_empty(x.shape)
    inverse = x.new_empty(rows.shape[:2])
    _forward(-(-inverse.numel() // _ROWS), rows, gain, eps, inverse, y.view(rows.shape))
    call.kept = [rows, inverse]
    return y


def backward(call: Call, dy: Tensor) -> tuple[Tensor, Tensor]:
    (_, gain, _), (rows, inverse) = call.arguments, call.kept
    # The spare columns let sums be kept in whole vectors, which are read back faster.
    dx, d_gain = rows.new_empty(rows.shape), gain.new_zeros(-(-inverse.numel() // _ROWS), len(gain) + LANES)
    _backward(len(d_gain), rows, gain, inverse, dy.reshape(rows.shape), dx, d_gain)
    return dx.view(dy.shape), d_gain[:, : len(gain)].sum(dim=0)


@Kernel
def _forward(start: int, stop: int, x: Floats, gain: Floats, eps: float, inverse: Floats, y: Floats) -> None:
    for row in range(start * _ROWS, min(stop * _ROWS, inverse.size)):
        (i, j), squares = divmod(row, x.shape[1]), vector(0.0)
        for c in range(0, len(gain), LANES):
            squares += load(x, (i, j, c)) * load(x, (i, j, c))
        inverse[i, j] = 1 / math.sqrt(total(squares) / len(gain) + eps)
        for c in range(0, len(gain), LANES):
            store(y, (i, j, c), load(x, (i, j, c)) * inverse[i, j] * load(gain, (c,)))


@Kernel
def _backward(
    start: int, stop: int, x: Floats, gain: Floats, inverse: Floats, dy: Floats, dx: Floats, d_gain: Floats
) -> None:
    for row in range(start * _ROWS, min(stop * _ROWS, inverse.size)):
        (i, j), along = divmod(row, x.shape[1]), vector(0.0)
        for c in range(0, len(gain), LANES):
            product = load(dy, (i, j, c)) * load(x, (i, j, c)) * inverse[i, j]
            store(d_gain, (row // _ROWS, c), load(d_gain, (row // _ROWS, c)) + product)
            along += product * load(gain, (c,))
        radial = total(along) / len(gain) * inverse[i, j]
        for c in range(0, len(gain), LANES):
            store(dx, (i, j, c), (load(dy, (i, j, c)) * load(gain, (c,)) - load(x, (i, j, c)) * radial) * inverse[i, j])
