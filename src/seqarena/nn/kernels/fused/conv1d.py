"""The depthwise `conv1d` of kernels/depthwise.py, with time in the lanes. A work item is a channel."""

from typing import Any

import numpy as np
from torch import Tensor

from seqarena.nn.kernels.fused.flat import scratch
from seqarena.nn.kernels.fused.rows import copy_rows
from seqarena.nn.kernels.fused.runtime import Floats, Kernel, allocating, subroutine
from seqarena.nn.kernels.fused.simd import LANES, load, load_whole, store, total, vector
from seqarena.nn.kernels.operation import Call

_IN_CACHE = 2048  # positions


def forward(call: Call, x: Tensor, weight: Tensor, bias: Tensor | None, padding: int) -> Tensor:
    batch, width, length = x.shape
    y = x.new_empty(batch, width, length + 2 * padding - weight.shape[2] + 1)
    _forward(width, x, weight, x.new_zeros(width) if bias is None else bias, padding, y)
    return y


def backward(call: Call, dy: Tensor) -> list[Any]:
    x, weight, bias, padding = call.arguments
    dx, d_weight, d_bias = x.new_empty(x.shape), x.new_zeros(weight.shape), x.new_zeros(x.shape[1])
    _backward(x.shape[1], x, weight, padding, dy, dx, d_weight, d_bias)
    return [dx, d_weight, None if bias is None else d_bias]


@allocating
def _lines(y: Floats, taps: int) -> Floats:
    """For the padded inputs of a few rows of y's, and one more."""
    span = y.shape[2] + taps + 2 * LANES
    return scratch(max(1, min(len(y), _IN_CACHE // span)) + 1, span)


@subroutine
def _lay_out(x: Floats, padding: int, lines: Floats) -> None:
    """Each row after `padding` zeros, which stay as they are. A negative padding drops as many positions."""
    target = lines[:, max(padding, 0) :]
    copy_rows(x[:, max(-padding, 0) :][:, : target.shape[1]], target)


@subroutine
def _convolve(x: Floats, taps: Floats, bias: np.float32, padding: int, y: Floats, lines: Floats) -> None:
    """Two rows by two vectors at a time, whose sums do not wait for each other."""
    for first in range(0, len(x), len(lines) - 1):
        out = y[first : first + len(lines) - 1]
        _lay_out(x[first : first + len(out)], padding, lines)
        for row in range(0, len(out), 2):
            for t in range(0, out.shape[1], 2 * LANES):
                s0 = s1 = s2 = s3 = vector(bias)
                for j in range(len(taps)):
                    s0 += taps[j] * load_whole(lines, (row, t + j))
                    s1 += taps[j] * load_whole(lines, (row, t + j + LANES))
                    s2 += taps[j] * load_whole(lines, (row + 1, t + j))
                    s3 += taps[j] * load_whole(lines, (row + 1, t + j + LANES))
                store(out, (row, t), s0)
                store(out, (row, t + LANES), s1)
                if row + 1 < len(out):
                    store(out, (row + 1, t), s2)
                    store(out, (row + 1, t + LANES), s3)


@Kernel
def _forward(start: int, stop: int, x: Floats, weight: Floats, bias: Floats, padding: int, y: Floats) -> None:
    lines = _lines(y, weight.shape[2])
    for c in range(start, stop):
        _convolve(x[:, c], weight[c, 0], bias[c], padding, y[:, c], lines)


@Kernel
def _backward(
    start: int, stop: int, x: Floats, weight: Floats, padding: int, dy: Floats, dx: Floats, d_weight: Floats,
    d_bias: Floats,
) -> None:  # fmt: skip
    """The weights' gradient is found four taps at a time."""
    taps = weight.shape[2]
    lines, d_lines = _lines(dy, taps), _lines(dx, taps)
    for c in range(start, stop):
        _convolve(dy[:, c], weight[c, 0, ::-1], np.float32(0), taps - 1 - padding, dx[:, c], d_lines)
        for first in range(0, len(x), len(lines)):
            d_out = dy[first : first + len(lines), c]
            _lay_out(x[first : first + len(d_out), c], padding, lines)
            for j in range(0, taps, 4):
                s0 = s1 = s2 = s3 = level = vector(0.0)
                for row in range(len(d_out)):
                    for t in range(0, d_out.shape[1], LANES):
                        d = load(d_out, (row, t))
                        s0 += d * load_whole(lines, (row, t + j))
                        s1 += d * load_whole(lines, (row, t + j + 1))
                        s2 += d * load_whole(lines, (row, t + j + 2))
                        s3 += d * load_whole(lines, (row, t + j + 3))
                        level += d
                for k, part in enumerate((s0, s1, s2, s3)):
                    if j + k < taps:
                        d_weight[c, 0, j + k] += total(part)
                if not j:
                    d_bias[c] += total(level)
