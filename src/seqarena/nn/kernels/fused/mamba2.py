"""Mamba-2 of kernels/whole_layers.py. The backward pass runs each sequence again, which is faster than to fetch it."""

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
from seqarena.nn.kernels.fused.rows import add, clear, copy_rows, gate, gate_back, normalise, normalise_back
from seqarena.nn.kernels.fused.runtime import Floats, Kernel, allocating, subroutine
from seqarena.nn.kernels.fused.simd import LANES, load, store, total, vector
from seqarena.nn.kernels.fused.step_sizes import DECAY, DELTA, NOTES, step_sizes, step_sizes_back
from seqarena.nn.kernels.operation import Call

Sizes = tuple[int, int, int, int]
"""Heads, the channels of each, states and taps."""


def forward(call: Call, x: Tensor, *arguments: Any) -> Tensor:
    return run_forward(call, _forward, x, weights := arguments[:-1], 0, _sizes(weights), arguments[-1])


def backward(call: Call, dy: Tensor) -> list[Any]:
    return run_backward(call, _backward, dy, weights := call.arguments[1:-1], _sizes(weights), call.arguments[-1])


def _sizes(weights: Any) -> Sizes:
    (channels, _, taps), (heads,), (inner,) = weights[2].shape, weights[4].shape, weights[7].shape
    return heads, inner // heads, (channels - inner) // 2, taps


@allocating
def _weights(flat: Floats, width: int, sizes: Sizes) -> tuple[Floats, ...]:
    """The rows of `by_head` are Δ's bias, A_log and D."""
    heads, inner, channels = sizes[0], sizes[0] * sizes[1], sizes[0] * sizes[1] + 2 * sizes[2]
    inward, at = take(flat, 0, inner + channels + heads, width)
    outward, at = take(flat, at, width, inner)
    kernel, at = take(flat, at, channels, sizes[3])
    bias, at = take(flat, at, 1, channels)
    by_head, at = take(flat, at, 3, heads)
    return inward, outward, kernel, bias, by_head, take(flat, at, 1, inner)[0]


@allocating
def _room(length: int, sizes: Sizes) -> tuple[Floats, ...]:
    """For one sequence. The heads of `written` (Δx), `read` (SᵀC + Dx) and `steps` lie one below the other."""
    heads, inner, channels = sizes[0], sizes[0] * sizes[1], sizes[0] * sizes[1] + 2 * sizes[2]
    projected, mixed = scratch(length, inner + channels + heads), scratch(length, channels)
    written, read = scratch(heads * length, sizes[1]), scratch(heads * length, sizes[1])
    gated, normal, steps = scratch(length, inner), scratch(length, inner), scratch(NOTES, heads * length).T
    return projected, mixed, written, read, gated, normal, steps, scratch(2, length).T


@subroutine
def _fill(
    room: tuple[Floats, ...], u: Floats, inward: Floats, taps: Floats, by_head: Floats, gain: Floats, sizes: Sizes,
    eps: float, zeros: Floats, memory: Memory,
) -> None:  # fmt: skip
    """All but the last projection."""
    (projected, mixed, written, read, gated, normal, steps, moments), (heads, size, states, _) = room, sizes
    length, inner, end = len(u), heads * size, 2 * heads * size + 2 * states
    multiply(projected, zeros, u, inward)
    convolve(projected[:, inner:end], taps, True, mixed)
    B, C = mixed[:, inner : inner + states], mixed[:, inner + states : inner + 2 * states]
    for h in range(heads):
        own, rows = slice(h * size, (h + 1) * size), slice(h * length, (h + 1) * length)
        x, v, out, step = mixed[:, own], written[rows], read[rows], steps[rows]
        step_sizes(projected[:, end + h], by_head[0, h], by_head[1, h], step)
        for t in range(length):
            for c in range(0, size, LANES):
                store(v, (t, c), step[t, DELTA] * load(x, (t, c)))
        head_forward(C, B, v, step[:, DECAY : DECAY + 1], zeros, False, out, v, memory)
        for t in range(length):
            for c in range(0, size, LANES):
                store(out, (t, c), load(out, (t, c)) + by_head[2, h] * load(x, (t, c)))
        gate(out, projected[:, own], gated[:, own])
    normalise(gated[:, :inner], gain[0], zeros[0], False, eps, normal, moments)


@Kernel
def _forward(start: int, stop: int, u: Floats, flat: Floats, _: Floats, y: Floats, sizes: Sizes, eps: float) -> None:
    (length, width), (heads, size, states) = u.shape[1:], sizes[:3]
    inward, outward, kernel, bias, by_head, gain = _weights(flat, width, sizes)
    zeros, memory = nothing(max(length, width, len(inward))), head_memory(length, states, size)
    inward, outward, taps, room = turned(inward), turned(outward), taps_of(kernel, bias), _room(length, sizes)
    for b in range(start, stop):
        _fill(room, u[b], inward, taps, by_head, gain, sizes, eps, zeros, memory)
        multiply(y[b], zeros, room[5][:, : heads * size], outward)


@Kernel
def _backward(
    start: int, stop: int, u: Floats, flat: Floats, _: Floats, dy: Floats, du: Floats, sums: Floats, sizes: Sizes,
    eps: float,
) -> None:  # fmt: skip
    (length, width), (heads, size, states) = u.shape[1:], sizes[:3]
    inner, end = heads * size, 2 * heads * size + 2 * states
    inward, outward, kernel, bias, by_head, gain = _weights(flat, width, sizes)
    forwards, inward, outward, taps = turned(inward), padded(inward), padded(outward), taps_of(kernel, bias)
    projected, mixed, written, read, gated, normal, steps, moments = room = _room(length, sizes)
    zeros, memory = nothing(max(length, width, end + heads)), head_memory(length, states, size)
    inputs, d_projected, d_gated = scratch(length, width), scratch(length, end + heads), scratch(length, inner)
    d_mixed, d_read, dv = scratch(length, end - inner), scratch(length, size), scratch(length, size)
    dq, dk, d_log_decay = scratch(length, states), scratch(length, states), scratch(length, 1)
    dB, dC = d_mixed[:, inner : inner + states], d_mixed[:, inner + states : inner + 2 * states]
    for item in range(start, stop):
        d_inward, d_outward, d_kernel, d_bias, d_by_head, d_gain = _weights(sums[item], width, sizes)
        d_taps = scratch(ROWS_OF_TAPS, end - inner)
        for b in share(item, len(sums), len(u)):
            _fill(room, u[b], forwards, taps, by_head, gain, sizes, eps, zeros, memory)
            project_back(normal, outward, zeros, dy[b], d_gated, d_outward)
            normalise_back(gated[:, :inner], gain[0], False, moments, d_gated, d_gated, d_gain)
            B, C = mixed[:, inner : inner + states], mixed[:, inner + states : inner + 2 * states]
            clear(d_mixed[:, inner:])
            for h in range(heads):
                own, rows = slice(h * size, (h + 1) * size), slice(h * length, (h + 1) * length)
                x, dx, step, dr = mixed[:, own], d_mixed[:, own], steps[rows], d_projected[:, end + h]
                gate_back(read[rows], projected[:, own], d_gated[:, own], d_read, d_projected[:, own])
                decay = step[:, DECAY : DECAY + 1]
                head_backward(C, B, written[rows], decay, zeros, False, d_read, dq, dk, dv, d_log_decay, memory)
                add(dC, dq, dC)
                add(dB, dk, dB)
                d_skip = vector(0.0)
                for t in range(length):
                    d_delta = vector(0.0)
                    for c in range(0, size, LANES):
                        value, by_state, by_skip = load(x, (t, c)), load(dv, (t, c)), load(d_read, (t, c))
                        store(dx, (t, c), step[t, DELTA] * by_state + by_head[2, h] * by_skip)
                        d_delta, d_skip = d_delta + value * by_state, d_skip + value * by_skip
                    dr[t] = total(d_delta)
                d_by_head[2, h] += total(d_skip)
                step_sizes_back(by_head[1, h], step, d_log_decay, dr, d_by_head[:, h])
            convolve_back(projected[:, inner:end], taps, True, d_mixed, d_projected[:, inner:end], d_taps)
            copy_rows(u[b], inputs)
            project_back(inputs, inward, zeros, d_projected[:, : end + heads], du[b], d_inward)
        write_gradients(d_taps, d_kernel, d_bias)
