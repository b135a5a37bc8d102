"""RMS normalisation in one pass. On a CPU, PyTorch's own takes four times as long as its layer norm."""

from torch import Tensor

from seqarena.nn.kernels.fused.flat import scratch
from seqarena.nn.kernels.fused.rows import normalise, normalise_back
from seqarena.nn.kernels.fused.runtime import Floats, Kernel
from seqarena.nn.kernels.operation import Call

_ROWS = 256  # in a work item


def forward(call: Call, x: Tensor, gain: Tensor, eps: float) -> Tensor:
    rows, y = x.reshape(-1, len(gain)), x.new_empty(x.shape)
    moments = x.new_empty(len(rows), 2)
    _forward(-(-len(rows) // _ROWS), rows, gain, eps, y.view(rows.shape), moments)
    call.kept = [rows, moments]
    return y


def backward(call: Call, dy: Tensor) -> list[Tensor]:
    (_, gain, _), (rows, moments) = call.arguments, call.kept
    dx, sums = dy.new_empty(dy.shape), dy.new_zeros(-(-len(rows) // _ROWS), len(gain))
    _backward(len(sums), rows, gain, moments, dy.reshape(rows.shape), dx.view(rows.shape), sums)
    return [dx, sums.sum(dim=0)]


@Kernel
def _forward(start: int, stop: int, x: Floats, gain: Floats, eps: float, y: Floats, moments: Floats) -> None:
    shift = scratch(1, len(gain))[0]
    for item in range(start, stop):
        own = slice(item * _ROWS, (item + 1) * _ROWS)
        normalise(x[own], gain, shift, False, eps, y[own], moments[own])


@Kernel
def _backward(
    start: int, stop: int, x: Floats, gain: Floats, moments: Floats, dy: Floats, dx: Floats, sums: Floats
) -> None:
    for item in range(start, stop):
        own = slice(item * _ROWS, (item + 1) * _ROWS)
        normalise_back(x[own], gain, False, moments[own], dy[own], dx[own], sums[item : item + 1])
