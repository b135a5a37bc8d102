"""Mamba-2 of kernels/whole_layers.py."""

from typing import Any

from torch import Tensor

from seqarena.nn.kernels.fused.flat import scratch, take, whole_vectors
from seqarena.nn.kernels.fused.four_taps import ROWS_OF_TAPS, convolve, convolve_back, taps_of, write_gradients
from seqarena.nn.kernels.fused.one_head import head_backward, head_forward, head_memory
from seqarena.nn.kernels.fused.products import multiply_plain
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
from seqarena.nn.kernels.fused.runtime import Floats, Kernel, allocating
from seqarena.nn.kernels.fused.simd import LANES, load, store, total, vector
from seqarena.nn.kernels.fused.step_sizes import DECAY, DELTA, NOTES, step_sizes, step_sizes_back
from seqarena.nn.kernels.operation import Call

Sizes = tuple[int, int, int, int]
"""Heads, the channels of each, states and taps."""


def forward(call: Call, x: Tensor, *arguments: Any) -> Tensor:
    *weights, eps = arguments
    heads, size, states, _ = sizes = _sizes(weights)
    channels = heads * size + 2 * states
    columns = (heads * size + channels + heads, channels, heads * size, heads * size, NOTES * heads + 2)
    kept = sum(map(whole_vectors, columns)) + 2 * heads * whole_vectors(size)
    return run_forward(call, _forward, x, weights, kept, sizes, eps)


def backward(call: Call, dy: Tensor) -> list[Any]:
    return run_backward(call, _backward, dy, weights := call.arguments[1:-1], _sizes(weights))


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
def _kept(flat: Floats, length: int, sizes: Sizes) -> tuple[Floats, ...]:
    """The heads of `written` (Δx) and of `read` (SᵀC + Dx) lie one below the other."""
    heads, inner, channels = sizes[0], sizes[0] * sizes[1], sizes[0] * sizes[1] + 2 * sizes[2]
    projected, at = take(flat, 0, length, whole_vectors(inner + channels + heads))
    mixed, at = take(flat, at, length, whole_vectors(channels))
    written, at = take(flat, at, heads * length, whole_vectors(sizes[1]))
    read, at = take(flat, at, heads * length, whole_vectors(sizes[1]))
    gated, at = take(flat, at, length, whole_vectors(inner))
    normal, at = take(flat, at, length, whole_vectors(inner))
    steps, at = take(flat, at, NOTES, heads * length)
    return projected, mixed, written, read, gated, normal, steps.T, take(flat, at, length, 2)[0]


@Kernel
def _forward(start: int, stop: int, u: Floats, flat: Floats, kept: Floats, y: Floats, sizes: Sizes, eps: float) -> None:
    (_, length, width), (heads, size, states, _) = u.shape, sizes
    inner, end = heads * size, 2 * heads * size + 2 * states
    inward, outward, kernel, bias, by_head, gain = _weights(flat, width, sizes)
    inward, outward, taps = turned(inward), turned(outward), taps_of(kernel, bias)
    zeros, memory = nothing(max(length, width, end + heads)), head_memory(length, states, size)
    for b in range(start, stop):
        projected, mixed, written, read, gated, normal, steps, moments = _kept(kept[b], length, sizes)
        multiply_plain(projected, zeros, u[b], inward)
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
        multiply_plain(y[b], zeros, normal[:, :inner], outward)


@Kernel
def _backward(
    start: int, stop: int, u: Floats, flat: Floats, kept: Floats, dy: Floats, du: Floats, sums: Floats, sizes: Sizes
) -> None:
    (_, length, width), (heads, size, states, _) = u.shape, sizes
    inner, end = heads * size, 2 * heads * size + 2 * states
    inward, outward, kernel, bias, by_head, gain = _weights(flat, width, sizes)
    inward, outward, taps = padded(inward), padded(outward), taps_of(kernel, bias)
    zeros, memory = nothing(max(length, width, end + heads)), head_memory(length, states, size)
    inputs, d_projected, d_gated = scratch(length, width), scratch(length, end + heads), scratch(length, inner)
    d_mixed, d_read, dv = scratch(length, end - inner), scratch(length, size), scratch(length, size)
    dq, dk, d_log_decay = scratch(length, states), scratch(length, states), scratch(length, 1)
    dB, dC = d_mixed[:, inner : inner + states], d_mixed[:, inner + states : inner + 2 * states]
    for item in range(start, stop):
        d_inward, d_outward, d_kernel, d_bias, d_by_head, d_gain = _weights(sums[item], width, sizes)
        d_taps = scratch(ROWS_OF_TAPS, end - inner)
        for b in share(item, len(sums), len(u)):
            projected, mixed, written, read, gated, normal, steps, moments = _kept(kept[b], length, sizes)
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
