"""A narrow convolution over time and its ReLU:  yₜ = ReLU(b + Σⱼ Wⱼ · x[origin + t + j · dilation]).

PyTorch's kernels fill a vector with channels, and waste the lanes that a narrow layer leaves empty. Here a vector holds
positions, so the outputs have time as their contiguous axis. A thread takes one example at a time, pads it in its
cache, and skips the taps that meet only padding. The input's gradient is the same sum with the taps in reverse.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from jaxtyping import Float, Int64
from torch import Tensor

from seqarena.nn.kernels.fused.runtime import Floats, Kernel, subroutine
from seqarena.nn.kernels.fused.simd import LANES, REGISTERS, load, store, total, vector, where_positive
from seqarena.nn.kernels.fused.tiles import dot_tile, product_tile
from seqarena.nn.kernels.operation import Call

Signal = Float[Tensor, "batch _channels _length"]
Weight = Float[Tensor, "channels inputs tap"]
Lines = Int64[np.ndarray, " tap*inputs"]

_VECTORS = REGISTERS // 8  # across a tile
_SPAN = _VECTORS * LANES
_POSITIONS_IN_CACHE = 1024
_four_rows, _five_rows = product_tile(4, _VECTORS), product_tile(5, _VECTORS)
_four_dots, _five_dots = dot_tile(4, _VECTORS), dot_tile(5, _VECTORS)


def aligned(run: Callable[..., Signal], x: Signal, *others: Any) -> Signal:
    return run(x.contiguous(), *others)


@lru_cache(maxsize=256)
def _layout(channels: int, length: int, outputs: int, taps: int, origin: int, dilation: int) -> tuple[Any, ...]:
    """The shape of a padded example, where x starts in it, and where each tap of each channel does."""
    left = max(-origin, 0)
    room = left + max(length, origin + outputs + (taps - 1) * dilation) + _SPAN
    room = (room // LANES + 1 | 1) * LANES  # an odd number of vectors, or the rows would share a set of the cache
    lines = left + origin + dilation * np.arange(taps)[:, None] + room * np.arange(channels)
    return (channels, room), left, lines.ravel()


def forward(call: Call, x: Signal, weight: Weight, bias: Tensor, outputs: int, origin: int, dilation: int) -> Signal:
    (size, inputs, length), (channels, _, taps) = x.shape, weight.shape
    shape, left, lines = _layout(inputs, length, outputs, taps, origin, dilation)
    y, biases = x.new_empty(size, channels, outputs), bias[:, None].expand(-1, _SPAN)
    _forward(size, y, biases, weight.mT.flatten(1), x, left, lines, scratch=[shape, (channels, _SPAN)])
    call.kept = [y]
    return y


def backward(call: Call, incoming: Signal) -> tuple[Tensor | None, ...]:
    (x, weight, _, outputs, origin, dilation), (y,) = call.arguments, call.kept
    (channels, inputs, taps), length = weight.shape, x.shape[2]
    x_shape, *of_x = _layout(inputs, length, outputs, taps, origin, dilation)
    dy_shape, *of_dy = _layout(channels, outputs, length, taps, -origin - (taps - 1) * dilation, dilation)
    sums = x.new_zeros(len(x), channels, taps * inputs + 1)
    dx = x.new_empty(len(x), inputs * call.needs_grad[0], x.shape[2])
    backwards, zeros = weight.flip(2).permute(1, 2, 0).flatten(1), x.new_zeros(inputs, _SPAN)
    scratch = [x_shape, dy_shape, (inputs, _SPAN)]
    _backward(len(x), sums, dx, zeros, backwards, incoming, y, x, *of_x, *of_dy, scratch=scratch)
    summed = sums.sum(0)
    d_weight = summed[:, :-1].view(channels, taps, inputs).mT.contiguous()
    return dx if dx.numel() else None, d_weight, summed[:, -1]


@subroutine
def _takes_five(rows: int) -> bool:
    """Whether tiles of five and four rows can cover exactly that many, and one of five is needed."""
    return 0 < rows % 4 * 5 <= rows


@subroutine
def _copy(target: Floats, left: int, source: Floats) -> None:
    for row in range(len(source)):
        for t in range(0, source.shape[1], LANES):
            store(target, (row, left + t), load(source, (row, t)))


@subroutine
def _clear(padded: Floats) -> None:
    for row in range(len(padded)):
        for t in range(0, padded.shape[1], LANES):
            store(padded, (row, t), 0)


@subroutine
def _correlate(
    out: Floats, start: Floats, rectify: bool, weights: Floats, padded: Floats, left: int, length: int, lines: Lines,
    tile: Floats,
) -> None:  # fmt: skip
    """out = start + weights · the windows of `padded`, which has `length` real positions from `left` on."""
    inputs = len(padded)
    for t in range(0, out.shape[1], _SPAN):
        low, high, i = 0, len(lines), 0
        while low < high and lines[low] + t + _SPAN <= left:
            low += inputs
        while low < high and lines[high - inputs] + t >= left + length:
            high -= inputs
        own, factors, windows, table = tile[: len(out)], weights[:, low:high], padded[:, t:], lines[low:high]
        while i < len(out):
            if _takes_five(len(out) - i):
                _five_rows(own, start, factors, windows, table, i)
                i += 5
            else:
                _four_rows(own, start, factors, windows, table, i)
                i += 4
        for i in range(len(out)):
            for j in range(0, min(_SPAN, out.shape[1] - t), LANES):
                sums = load(tile, (i, j))
                store(out, (i, t + j), where_positive(sums, sums) if rectify else sums)


@Kernel
def _forward(
    first: int, last: int, y: Floats, biases: Floats, weights: Floats, x: Floats, left: int, lines: Lines,
    padded: Floats, tile: Floats,
) -> None:  # fmt: skip
    _clear(padded)
    for b in range(first, last):
        _copy(padded, left, x[b])
        _correlate(y[b], biases, np.bool_(True), weights, padded, left, x.shape[2], lines, tile)


@Kernel
def _backward(
    first: int, last: int, sums: Floats, dx: Floats, zeros: Floats, backwards: Floats, incoming: Floats, y: Floats,
    x: Floats, x_left: int, x_lines: Lines, dy_left: int, dy_lines: Lines, padded: Floats, dy: Floats, tile: Floats,
) -> None:  # fmt: skip
    """An example's `sums` are the weights' gradient, and in the last column the bias's."""
    _, channels, outputs = y.shape
    _clear(padded)
    _clear(dy)
    for b in range(first, last):
        for i in range(channels):
            d_bias = vector(0)
            for t in range(0, outputs, LANES):
                passed = where_positive(load(y, (b, i, t)), load(incoming, (b, i, t)))
                store(dy, (i, dy_left + t), passed)
                d_bias += passed
            sums[b, i, len(x_lines)] = total(d_bias)
        _correlate(dx[b], zeros, np.bool_(False), backwards, dy, dy_left, outputs, dy_lines, tile)
        _copy(padded, x_left, x[b])
        d_weights = sums[b, :, :-1]
        for stretch in range(0, outputs, _POSITIONS_IN_CACHE):
            stop = dy_left + min(stretch + _POSITIONS_IN_CACHE, outputs) + LANES - 1
            for k in range(0, len(x_lines), _VECTORS):
                latest = x_lines[min(k + _VECTORS, len(x_lines)) - 1] % padded.shape[1]
                t, i = max(stretch, (x_left - latest) // LANES * LANES), 0  # before t, these taps meet only padding
                own, windows = dy[:, dy_left + t : stop], padded[:, t:]
                while i < channels:
                    if _takes_five(channels - i):
                        _five_dots(d_weights, own, windows, x_lines, i, k)
                        i += 5
                    else:
                        _four_dots(d_weights, own, windows, x_lines, i, k)
                        i += 4
