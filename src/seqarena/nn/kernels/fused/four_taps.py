"""A causal depthwise convolution of up to four taps, for use inside kernels. Its window stays in registers."""

from seqarena.nn.kernels.fused.flat import scratch
from seqarena.nn.kernels.fused.rows import copy, copy_rows
from seqarena.nn.kernels.fused.runtime import Floats, allocating, subroutine
from seqarena.nn.kernels.fused.simd import LANES, load, sigmoid, store, vector

ROWS_OF_TAPS = 5  # four taps, the oldest first, and the bias
_POSITIONS = 64  # at a time, so that their channels stay in the cache


@allocating
def taps_of(kernel: Floats, bias: Floats) -> Floats:
    """From a kernel of (channels, taps), and the first row of `bias`."""
    taps = scratch(ROWS_OF_TAPS, len(kernel))
    copy(kernel.T, taps[4 - kernel.shape[1] :])
    copy_rows(bias[:1, : len(kernel)], taps[4:])
    return taps


@subroutine
def write_gradients(d_taps: Floats, d_kernel: Floats, d_bias: Floats) -> None:
    """`d_bias` may have no row."""
    copy(d_taps[4 - d_kernel.shape[1] : 4, : len(d_kernel)].T, d_kernel)
    copy_rows(d_taps[4 : 4 + len(d_bias), : len(d_kernel)], d_bias)


@subroutine
def _at(x: Floats, t: int, c: int) -> object:
    return load(x, (t, c)) if 0 <= t < len(x) else vector(0.0)


@subroutine
def convolve(x: Floats, taps: Floats, silu: bool, y: Floats) -> None:
    for first in range(0, len(x), _POSITIONS):
        for c in range(0, x.shape[1], LANES):
            w0, w1, w2, w3 = load(taps, (0, c)), load(taps, (1, c)), load(taps, (2, c)), load(taps, (3, c))
            bias, x0, x1, x2 = load(taps, (4, c)), _at(x, first - 3, c), _at(x, first - 2, c), _at(x, first - 1, c)
            for t in range(first, min(first + _POSITIONS, len(x))):
                x3 = load(x, (t, c))
                z = bias + w0 * x0 + w1 * x1 + w2 * x2 + w3 * x3
                store(y, (t, c), z * sigmoid(z) if silu else z)
                x0, x1, x2 = x1, x2, x3


@subroutine
def convolve_back(x: Floats, taps: Floats, silu: bool, dy: Floats, dx: Floats, d_taps: Floats) -> None:
    """A position's gradient is complete three positions later. Each stretch leaves its last three for the next."""
    for first in range(0, len(x), _POSITIONS):
        end = min(first + _POSITIONS, len(x))
        for c in range(0, x.shape[1], LANES):
            w0, w1, w2, w3 = load(taps, (0, c)), load(taps, (1, c)), load(taps, (2, c)), load(taps, (3, c))
            bias, x0, x1, x2 = load(taps, (4, c)), _at(x, first - 3, c), _at(x, first - 2, c), _at(x, first - 1, c)
            dx0, dx1, dx2 = _at(dx, first - 3, c), _at(dx, first - 2, c), _at(dx, first - 1, c)
            s0 = s1 = s2 = s3 = s4 = vector(0.0)
            for t in range(first, end):
                x3, d = load(x, (t, c)), load(dy, (t, c))
                if silu:
                    z = bias + w0 * x0 + w1 * x1 + w2 * x2 + w3 * x3
                    share = sigmoid(z)
                    d *= share * (1 + z * (1 - share))
                s0, s1, s2, s3, s4 = s0 + d * x0, s1 + d * x1, s2 + d * x2, s3 + d * x3, s4 + d
                if t >= 3:
                    store(dx, (t - 3, c), dx0 + d * w0)
                x0, x1, x2, dx0, dx1, dx2 = x1, x2, x3, dx1 + d * w1, dx2 + d * w2, d * w3
            for back, rest in enumerate((dx2, dx1, dx0), 1):
                if end >= back:
                    store(dx, (end - back, c), rest)
            for row, part in enumerate((s0, s1, s2, s3, s4)):
                store(d_taps, (row, c), load(d_taps, (row, c)) + part)
