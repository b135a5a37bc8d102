"""What kernels do to each row of a matrix, with channels in the lanes. Outputs may be the inputs of the same shape."""

import math

import numpy as np

from seqarena.nn.kernels.fused.runtime import Floats, subroutine
from seqarena.nn.kernels.fused.simd import LANES, first_lanes, load, sigmoid, store, total, vector


@subroutine
def normalise(x: Floats, gain: Floats, shift: Floats, centred: bool, eps: float, y: Floats, moments: Floats) -> None:
    """Layer normalisation, or RMS unless `centred`. `moments` gets each row's mean and inverse deviation."""
    width = x.shape[1]
    share = np.float32(1 / width)
    for t in range(len(x)):
        mean, sums, squares = np.float32(0), vector(0.0), vector(0.0)
        if centred:
            for c in range(0, width, LANES):
                sums += load(x, (t, c))
            mean = total(sums) * share
        for c in range(0, width, LANES):
            deviation = load(x, (t, c)) - mean * first_lanes(width - c)
            squares += deviation * deviation
        moments[t, 0], moments[t, 1] = mean, np.float32(1) / math.sqrt(total(squares) * share + np.float32(eps))
    rescale(x, gain, shift, moments, y)


@subroutine
def rescale(x: Floats, gain: Floats, shift: Floats, moments: Floats, y: Floats) -> None:
    for t in range(len(x)):
        mean, inverse = moments[t, 0], moments[t, 1]
        for c in range(0, x.shape[1], LANES):
            store(y, (t, c), (load(x, (t, c)) - mean) * inverse * load(gain, (c,)) + load(shift, (c,)))


@subroutine
def normalise_back(
    x: Floats, gain: Floats, centred: bool, moments: Floats, dy: Floats, dx: Floats, sums: Floats
) -> None:
    """Adds the gradients of the gain and of the shift to as many rows as `sums` has."""
    width = x.shape[1]
    share = np.float32(1 / width)
    for c in range(0, width if len(sums) else 0, LANES):
        d_gain, d_shift = load(sums, (0, c)), vector(0.0)
        for t in range(len(x)):
            d = load(dy, (t, c))
            d_gain, d_shift = d_gain + d * ((load(x, (t, c)) - moments[t, 0]) * moments[t, 1]), d_shift + d
        store(sums, (0, c), d_gain)
        if len(sums) > 1:
            store(sums, (1, c), load(sums, (1, c)) + d_shift)
    for t in range(len(x)):
        mean, inverse, along, level = moments[t, 0], moments[t, 1], vector(0.0), vector(0.0)
        for c in range(0, width, LANES):
            d = load(dy, (t, c)) * load(gain, (c,))
            along, level = along + d * ((load(x, (t, c)) - mean) * inverse), level + d
        radial, offset = total(along) * share * inverse, total(level) * share if centred else np.float32(0)
        for c in range(0, width, LANES):
            d = load(dy, (t, c)) * load(gain, (c,)) - offset - (load(x, (t, c)) - mean) * radial
            store(dx, (t, c), d * inverse)


@subroutine
def gate(x: Floats, z: Floats, y: Floats) -> None:
    """y = x ⊙ SiLU(z)."""
    for t in range(len(z)):
        for c in range(0, z.shape[1], LANES):
            opening = load(z, (t, c))
            store(y, (t, c), load(x, (t, c)) * opening * sigmoid(opening))


@subroutine
def gate_back(x: Floats, z: Floats, dy: Floats, dx: Floats, dz: Floats) -> None:
    for t in range(len(z)):
        for c in range(0, z.shape[1], LANES):
            opening, value = load(z, (t, c)), load(x, (t, c))
            share = sigmoid(opening)
            d = load(dy, (t, c)) * share
            store(dx, (t, c), d * opening)
            store(dz, (t, c), d * value * (1 + opening * (1 - share)))


@subroutine
def add(first: Floats, second: Floats, out: Floats) -> None:
    for t in range(len(out)):
        for c in range(0, out.shape[1], LANES):
            store(out, (t, c), load(first, (t, c)) + load(second, (t, c)))


@subroutine
def add_up(x: Floats, sums: Floats) -> None:
    """Adds all the rows to the first of `sums`."""
    for c in range(0, x.shape[1], LANES):
        whole = load(sums, (0, c))
        for t in range(len(x)):
            whole += load(x, (t, c))
        store(sums, (0, c), whole)


@subroutine
def copy(source: Floats, target: Floats) -> None:
    """Number by number, so that either may be transposed."""
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]


@subroutine
def copy_rows(source: Floats, target: Floats) -> None:
    """With zeros up to a whole vector, where the target has room."""
    for t in range(len(source)):
        for c in range(0, source.shape[1], LANES):
            store(target, (t, c), load(source, (t, c)))


@subroutine
def clear(x: Floats) -> None:
    for t in range(len(x)):
        for c in range(0, x.shape[1], LANES):
            store(x, (t, c), vector(0.0))
