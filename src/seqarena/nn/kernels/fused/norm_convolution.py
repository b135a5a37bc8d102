"""The norm and the short convolution of kernels/around_a_layer.py, a sequence at a time."""

from typing import Any

from torch import Tensor

from seqarena.nn.kernels.fused.flat import scratch, take
from seqarena.nn.kernels.fused.four_taps import ROWS_OF_TAPS, convolve, convolve_back, taps_of, write_gradients
from seqarena.nn.kernels.fused.projections import run_backward, run_forward, share
from seqarena.nn.kernels.fused.rows import normalise, normalise_back, rescale
from seqarena.nn.kernels.fused.runtime import Floats, Kernel, allocating
from seqarena.nn.kernels.operation import Call


def forward(
    call: Call, x: Tensor, gain: Tensor, shift: Tensor | None, kernel: Tensor, bias: Tensor, eps: float
) -> Tensor:
    return run_forward(call, _forward, x, [gain, shift, kernel, bias], 2, shift is not None, kernel.shape[2], eps)


def backward(call: Call, dy: Tensor) -> list[Any]:
    weights = call.arguments[1:-1]
    return run_backward(call, _backward, dy, weights, weights[1] is not None, weights[2].shape[2])


@allocating
def _weights(flat: Floats, width: int, centred: bool, taps: int) -> tuple[Floats, Floats, Floats]:
    affine, at = take(flat, 0, 1 + centred, width)
    kernel, at = take(flat, at, width, taps)
    return affine, kernel, take(flat, at, 1, width)[0]


@Kernel
def _forward(
    start: int, stop: int, x: Floats, flat: Floats, kept: Floats, y: Floats, centred: bool, count: int, eps: float
) -> None:
    _, length, width = x.shape
    (affine, kernel, bias), normal = _weights(flat, width, centred, count), scratch(length, width)
    taps, shift = taps_of(kernel, bias), affine[1] if centred else scratch(1, width)[0]
    for b in range(start, stop):
        normalise(x[b], affine[0], shift, centred, eps, normal, take(kept[b], 0, length, 2)[0])
        convolve(normal[:, :width], taps, False, y[b])


@Kernel
def _backward(
    start: int, stop: int, x: Floats, flat: Floats, kept: Floats, dy: Floats, dx: Floats, sums: Floats, centred: bool,
    count: int,
) -> None:  # fmt: skip
    _, length, width = x.shape
    affine, kernel, bias = _weights(flat, width, centred, count)
    taps, shift = taps_of(kernel, bias), affine[1] if centred else scratch(1, width)[0]
    normal, d_normal = scratch(length, width), scratch(length, width)
    for item in range(start, stop):
        (d_affine, d_kernel, d_bias), d_taps = _weights(sums[item], width, centred, count), scratch(ROWS_OF_TAPS, width)
        for b in share(item, len(sums), len(x)):
            moments = take(kept[b], 0, length, 2)[0]
            rescale(x[b], affine[0], shift, moments, normal)
            convolve_back(normal[:, :width], taps, False, dy[b], d_normal, d_taps)
            normalise_back(x[b], affine[0], centred, moments, d_normal, dx[b], d_affine)
        write_gradients(d_taps, d_kernel, d_bias)
