"""Gated DeltaNet of kernels/whole_layers.py. Its four first projections are one matrix here.

The backward pass runs each sequence again, which is faster than to fetch it.
"""

import math
from typing import Any

from torch import Tensor

from seqarena.nn.kernels.fused.flat import scratch, take
from seqarena.nn.kernels.fused.four_taps import ROWS_OF_TAPS, convolve, convolve_back, taps_of, write_gradients
from seqarena.nn.kernels.fused.one_head import Memory, head_backward, head_forward, head_memory
from seqarena.nn.kernels.fused.products import multiply
from seqarena.nn.kernels.fused.projections import (
    nothing,
    padded,
    project_back,
    run_backward,
    run_forward,
    share,
    turned,
)
from seqarena.nn.kernels.fused.rows import copy_rows, gate, gate_back, normalise, normalise_back
from seqarena.nn.kernels.fused.runtime import Floats, Kernel, allocating, subroutine
from seqarena.nn.kernels.fused.simd import LANES, load, sigmoid, store, total, vector
from seqarena.nn.kernels.fused.step_sizes import DECAY, NOTES, step_sizes, step_sizes_back
from seqarena.nn.kernels.operation import Call

Sizes = tuple[int, int, int, int]
"""Heads, the key and the value channels of each, and taps."""

_BETA, _NORMS = NOTES, NOTES + 1  # the columns of `steps`; those of three norms' moments come last


def forward(call: Call, x: Tensor, *arguments: Any) -> Tensor:
    *weights, largest_beta, eps = arguments
    return run_forward(call, _forward, x, weights, 0, _sizes(weights), float(largest_beta), eps)


def backward(call: Call, dy: Tensor) -> list[Any]:
    _, *weights, largest_beta, eps = call.arguments
    return run_backward(call, _backward, dy, weights, _sizes(weights), float(largest_beta), eps)


def _sizes(weights: Any) -> Sizes:
    (channels, _, taps), (heads,), (values,) = weights[5].shape, weights[6].shape, weights[8].shape
    return heads, (channels // heads - values) // 2, values, taps


@allocating
def _weights(flat: Floats, width: int, sizes: Sizes) -> tuple[Floats, ...]:
    """The rows of `by_head` are Δ's bias and A_log."""
    heads, keys, values, taps = sizes
    inward, at = take(flat, 0, 2 * heads * (keys + values + 1), width)
    outward, at = take(flat, at, width, heads * values)
    kernel, at = take(flat, at, heads * (2 * keys + values), taps)
    by_head, at = take(flat, at, 2, heads)
    return inward, outward, kernel, by_head, take(flat, at, 1, values)[0]


@allocating
def _room(length: int, sizes: Sizes) -> tuple[Floats, ...]:
    """For one sequence. From `queries` on, the heads lie one below the other."""
    (heads, keys, values, _), rows = sizes, sizes[0] * length
    projected, mixed = scratch(length, 2 * heads * (keys + values + 1)), scratch(length, heads * (2 * keys + values))
    gated, queries, unit_keys = scratch(length, heads * values), scratch(rows, keys), scratch(rows, keys)
    errors, read, normal = scratch(rows, values), scratch(rows, values), scratch(rows, values)
    gains = scratch(2, keys)  # with which an RMS norm gives the queries the length 1 / √keys, and the keys 1
    for c in range(keys):
        gains[0, c], gains[1, c] = 1 / keys, 1 / math.sqrt(keys)
    return projected, mixed, gated, queries, unit_keys, errors, read, normal, scratch(_NORMS + 6, rows).T, gains


@subroutine
def _fill(
    room: tuple[Floats, ...], x: Floats, inward: Floats, taps: Floats, by_head: Floats, gain: Floats, sizes: Sizes,
    largest_beta: float, eps: float, zeros: Floats, memory: Memory,
) -> None:  # fmt: skip
    """All but the last projection."""
    projected, mixed, gated, queries, unit_keys, errors, read, normal, steps, gains = room
    length, (heads, keys, values, _) = len(x), sizes
    channels, end = heads * (2 * keys + values), 2 * heads * (keys + values)
    multiply(projected, zeros, x, inward)
    convolve(projected[:, :channels], taps, True, mixed)
    for h in range(heads):
        own, rows = slice(h * values, (h + 1) * values), slice(h * length, (h + 1) * length)
        q, k, v, step = queries[rows], unit_keys[rows], mixed[:, 2 * heads * keys :][:, own], steps[rows]
        step_sizes(projected[:, end + heads + h], by_head[0, h], by_head[1, h], step)
        for t in range(length):
            step[t, _BETA] = projected[t, end + h]
        for t in range(0, length, LANES):
            store(step.T, (_BETA, t), largest_beta * sigmoid(load(step.T, (_BETA, t))))
        for side in range(2):
            raw, moments = mixed[:, (side * heads + h) * keys :][:, :keys], step[:, _NORMS + 2 * side :]
            normalise(raw, gains[side], zeros[0], False, 1e-6 / keys, k if side else q, moments)
        head_forward(q, k, v, step[:, DECAY : DECAY + 1], step[:, _BETA:], True, read[rows], errors[rows], memory)
        normalise(read[rows, :values], gain[0], zeros[0], False, eps, normal[rows], step[:, _NORMS + 4 :])
        gate(normal[rows], projected[:, channels:][:, own], gated[:, own])


@Kernel
def _forward(
    start: int, stop: int, x: Floats, flat: Floats, _: Floats, y: Floats, sizes: Sizes, largest_beta: float, eps: float
) -> None:
    (length, width), (heads, keys, values) = x.shape[1:], sizes[:3]
    inward, outward, kernel, by_head, gain = _weights(flat, width, sizes)
    zeros, memory = nothing(max(length, width, len(inward))), head_memory(length, keys, values)
    inward, outward, taps, room = turned(inward), turned(outward), taps_of(kernel, zeros), _room(length, sizes)
    for b in range(start, stop):
        _fill(room, x[b], inward, taps, by_head, gain, sizes, largest_beta, eps, zeros, memory)
        multiply(y[b], zeros, room[2][:, : heads * values], outward)


@Kernel
def _backward(
    start: int, stop: int, x: Floats, flat: Floats, _: Floats, dy: Floats, dx: Floats, sums: Floats, sizes: Sizes,
    largest_beta: float, eps: float,
) -> None:  # fmt: skip
    (length, width), (heads, keys, values) = x.shape[1:], sizes[:3]
    channels, end = heads * (2 * keys + values), 2 * heads * (keys + values)
    inward, outward, kernel, by_head, gain = _weights(flat, width, sizes)
    zeros, memory = nothing(max(length, width, len(inward))), head_memory(length, keys, values)
    forwards, inward, outward, taps = turned(inward), padded(inward), padded(outward), taps_of(kernel, zeros)
    projected, mixed, gated, queries, unit_keys, errors, read, normal, steps, gains = room = _room(length, sizes)
    inputs, d_projected, d_mixed = scratch(length, width), scratch(length, end + 2 * heads), scratch(length, channels)
    d_gated, d_read, du = scratch(length, heads * values), scratch(length, values), scratch(length, values)
    dq, dk, d_log_decay = scratch(length, keys), scratch(length, keys), scratch(length, 1)
    for item in range(start, stop):
        d_inward, d_outward, d_kernel, d_by_head, d_gain = _weights(sums[item], width, sizes)
        d_taps = scratch(ROWS_OF_TAPS, channels)
        for b in share(item, len(sums), len(x)):
            _fill(room, x[b], forwards, taps, by_head, gain, sizes, largest_beta, eps, zeros, memory)
            project_back(gated, outward, zeros, dy[b], d_gated[:, : heads * values], d_outward)
            for h in range(heads):
                own, rows = slice(h * values, (h + 1) * values), slice(h * length, (h + 1) * length)
                step, error, dv = steps[rows], errors[rows], d_mixed[:, 2 * heads * keys :][:, own]
                z, dz = projected[:, channels:][:, own], d_projected[:, channels:][:, own]
                gate_back(normal[rows], z, d_gated[:, own], d_read, dz)
                normalise_back(read[rows, :values], gain[0], False, step[:, _NORMS + 4 :], d_read, d_read, d_gain)
                q, k, decay = queries[rows], unit_keys[rows], step[:, DECAY : DECAY + 1]
                head_backward(q, k, error, decay, step[:, _BETA:], True, d_read, dq, dk, du, d_log_decay, memory)
                for side in range(2):
                    part = slice((side * heads + h) * keys, (side * heads + h + 1) * keys)
                    moments, d = step[:, _NORMS + 2 * side :], dk if side else dq
                    normalise_back(mixed[:, part], gains[side], False, moments, d, d_mixed[:, part], zeros[:0])
                for t in range(length):
                    beta, d_beta = step[t, _BETA], vector(0.0)
                    for c in range(0, values, LANES):
                        d_beta += load(du, (t, c)) * load(error, (t, c))
                        store(dv, (t, c), beta * load(du, (t, c)))
                    d_projected[t, end + h] = total(d_beta) * beta * (1 - beta / largest_beta)
                    d_projected[t, end + heads + h] = 0
                step_sizes_back(by_head[1, h], step, d_log_decay, d_projected[:, end + heads + h], d_by_head[:, h])
            convolve_back(projected[:, :channels], taps, True, d_mixed, d_projected[:, :channels], d_taps)
            copy_rows(x[b], inputs)
            project_back(inputs, inward, zeros, d_projected[:, : end + 2 * heads], dx[b], d_inward)
        write_gradients(d_taps, d_kernel, zeros[:0])
