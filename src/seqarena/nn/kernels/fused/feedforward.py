"""The residual feed-forward layer of kernels/around_a_layer.py, on a few rows at a time, which stay in the cache."""

import math
from typing import Any

from torch import Tensor

from seqarena.nn.kernels.fused.flat import flattened, gradients, items_for, repeated, scratch, take, whole_vectors
from seqarena.nn.kernels.fused.products import multiply
from seqarena.nn.kernels.fused.projections import nothing, padded, project_back, share, turned
from seqarena.nn.kernels.fused.rows import add, add_up, gate, gate_back, normalise, normalise_back, rescale
from seqarena.nn.kernels.fused.runtime import Floats, Kernel, allocating, subroutine
from seqarena.nn.kernels.fused.simd import LANES, exp, load_whole, maximum, store, where_positive
from seqarena.nn.kernels.operation import Call

Sizes = tuple[int, int, int, int]
"""Units, those of them that reach the second matrix, and as 0 or 1 whether there is a shift, and biases."""

_ROWS = 48


def forward(call: Call, x: Tensor, mixed: Tensor, *arguments: Any) -> Tensor:
    (*weights, eps), (batch, length, width), y = arguments, x.shape, x.new_empty(x.shape)
    tiles, sizes = -(-batch * length // _ROWS), _sizes(weights)
    kept = x.new_empty(tiles, _ROWS * (whole_vectors(width) + whole_vectors(sizes[0]) + 2))
    call.kept = [flattened(weights), kept]
    _forward(tiles, x.reshape(-1, width), mixed.reshape(-1, width), *call.kept, y.view(-1, width), sizes, eps)
    return y


def backward(call: Call, dy: Tensor) -> list[Any]:
    weights, (batch, length, width) = call.arguments[2:-1], dy.shape
    dx, sums = dy.new_empty(dy.shape), dy.new_zeros(items := items_for(batch * length), call.kept[0].shape[0])
    _backward(items, *call.kept, dy.reshape(-1, width), dx.view(-1, width), sums, _sizes(weights))
    return [dx, dx, *gradients(sums, weights)]


def _sizes(weights: Any) -> Sizes:
    _, shift, up, up_bias, down, _ = weights
    return up.shape[0], down.shape[1], int(shift is not None), int(up_bias is not None)


@allocating
def _weights(flat: Floats, width: int, sizes: Sizes) -> tuple[Floats, ...]:
    """A shift or a bias that is left out has no row."""
    units, inner, centred, biased = sizes
    affine, at = take(flat, 0, 1 + centred, width)
    up, at = take(flat, at, units, width)
    up_bias, at = take(flat, at, biased, units)
    down, at = take(flat, at, width, inner)
    return affine, up, up_bias, down, take(flat, at, biased, width)[0]


@allocating
def _kept(flat: Floats, rows: int, width: int, units: int) -> tuple[Floats, ...]:
    summed, at = take(flat, 0, rows, whole_vectors(width))
    raw, at = take(flat, at, rows, whole_vectors(units))
    return summed, raw, take(flat, at, rows, 2)[0]


@subroutine
def _normal_distribution(x: Any) -> tuple[Any, Any]:
    """Φ(x) to within 1e-7, by formula 26.2.17 of Abramowitz and Stegun, and its derivative."""
    density, t = exp(x * x * -0.5) * (1 / math.sqrt(2 * math.pi)), 1 / (1 + 0.2316419 * maximum(x, 0 - x))
    tail = density * t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (t * 1.330274429 - 1.821255978))))
    return tail + where_positive(x, 1 - 2 * tail), density


@Kernel
def _forward(
    start: int, stop: int, x: Floats, mixed: Floats, flat: Floats, kept: Floats, y: Floats, sizes: Sizes, eps: float
) -> None:
    width, (units, inner, centred, biased) = x.shape[1], sizes
    (affine, up, up_bias, down, down_bias), zeros = _weights(flat, width, sizes), nothing(max(units, width, _ROWS))
    up, down, normal, active = turned(up), turned(down), scratch(_ROWS, width), scratch(_ROWS, inner)
    up_bias, down_bias = (repeated(up_bias, _ROWS), repeated(down_bias, _ROWS)) if biased else (zeros, zeros)
    for tile in range(start, stop):
        own = slice(tile * _ROWS, (tile + 1) * _ROWS)
        out = y[own]
        summed, z, moments = _kept(kept[tile], len(out), width, units)
        add(x[own], mixed[own], summed)
        normalise(summed[:, :width], affine[0], affine[1] if centred else zeros[0], centred > 0, eps, normal, moments)
        multiply(z[:, :units], up_bias, normal[:, :width], up)
        if units > inner:
            gate(z[:, inner:units], z[:, :inner], active)
        else:
            for t in range(len(z)):
                for c in range(0, inner, LANES):
                    value = load_whole(z, (t, c))
                    store(active, (t, c), value * _normal_distribution(value)[0])
        multiply(out, down_bias, active[:, :inner], down)
        add(out, summed, out)


@Kernel
def _backward(
    start: int, stop: int, flat: Floats, kept: Floats, dy: Floats, dx: Floats, sums: Floats, sizes: Sizes
) -> None:
    width, (units, inner, centred, biased) = dy.shape[1], sizes
    (affine, up, _, down, _), zeros = _weights(flat, width, sizes), nothing(max(units, width, _ROWS))
    up, down, normal, active = padded(up), padded(down), scratch(_ROWS, width), scratch(_ROWS, inner)
    d_raw, d_normal = scratch(_ROWS, units), scratch(_ROWS, width)
    for item in range(start, stop):
        d_affine, d_up, d_up_bias, d_down, d_down_bias = _weights(sums[item], width, sizes)
        for tile in share(item, len(sums), len(kept)):
            own = slice(tile * _ROWS, (tile + 1) * _ROWS)
            d_out = dy[own]
            summed, z, moments = _kept(kept[tile], len(d_out), width, units)
            dz, d_summed = d_raw[: len(z), :units], d_normal[: len(z)]
            multiply(dz[:, :inner], zeros, d_out, down)
            if units > inner:
                gate(z[:, inner:units], z[:, :inner], active)
                gate_back(z[:, inner:units], z[:, :inner], dz[:, :inner], dz[:, inner:], dz[:, :inner])
            else:
                for t in range(len(z)):
                    for c in range(0, inner, LANES):
                        value = load_whole(z, (t, c))
                        below, density = _normal_distribution(value)
                        store(active, (t, c), value * below)
                        store(d_raw, (t, c), load_whole(d_raw, (t, c)) * (below + value * density))
            multiply(d_down, d_down, d_out.T, active)
            if biased:
                add_up(d_out, d_down_bias)
                add_up(dz, d_up_bias)
            rescale(summed[:, :width], affine[0], affine[1] if centred else zeros[0], moments, normal)
            project_back(normal, up, zeros, dz, d_summed, d_up)
            normalise_back(summed[:, :width], affine[0], centred > 0, moments, d_summed, d_summed, d_affine)
            add(d_out, d_summed, dx[own])
