"""Attention of kernels/whole_layers.py, `PANEL` queries at a time. They lie in the lanes, and a row is a key's."""

import math
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from seqarena.nn.kernels.fused.flat import scratch, take, whole_vectors
from seqarena.nn.kernels.fused.products import PANEL, multiply
from seqarena.nn.kernels.fused.projections import (
    nothing,
    padded,
    project_back,
    run_backward,
    run_forward,
    share,
    turned,
)
from seqarena.nn.kernels.fused.rows import clear, copy, copy_rows
from seqarena.nn.kernels.fused.runtime import Floats, Kernel, allocating, subroutine
from seqarena.nn.kernels.fused.simd import LANES, load, load_whole, store, vector
from seqarena.nn.kernels.fused.softmax import exponentials
from seqarena.nn.kernels.operation import Call
from seqarena.nn.kernels.rotary import angles_of


def forward(call: Call, x: Tensor, inward: Tensor, outward: Tensor, heads: int, causal: bool) -> Tensor:
    kept = whole_vectors(3 * outward.shape[1]) + whole_vectors(outward.shape[1])
    return run_forward(call, _forward, x, [inward, outward], kept, *_settings(x, outward, heads, causal))


def backward(call: Call, dy: Tensor) -> list[Any]:
    x, inward, outward, heads, causal = call.arguments
    return run_backward(call, _backward, dy, [inward, outward], *_settings(x, outward, heads, causal))


def _settings(x: Tensor, outward: Tensor, heads: int, causal: bool) -> tuple[int, int, bool, Floats]:
    size = outward.shape[1] // heads
    return heads, size, causal, _turns(1 << (x.shape[1] - 1).bit_length(), size // 2)


@lru_cache(maxsize=16)
def _turns(length: int, pairs: int) -> Floats:
    """Position, cosine or sine, pair."""
    angles = angles_of(0, length, pairs, torch.empty(0, dtype=torch.float32, device="cpu"))
    return torch.stack([angles.cos(), angles.sin()], dim=1).numpy()


@allocating
def _weights(flat: Floats, width: int, inner: int) -> tuple[Floats, Floats]:
    inward, at = take(flat, 0, 3 * inner, width)
    return inward, take(flat, at, width, inner)[0]


@allocating
def _kept(flat: Floats, length: int, inner: int) -> tuple[Floats, Floats]:
    """The turned queries and keys beside the values, and what the heads read."""
    qkv, at = take(flat, 0, length, whole_vectors(3 * inner))
    return qkv, take(flat, at, length, whole_vectors(inner))[0]


@subroutine
def _turn(qkv: Floats, heads: int, size: int, turns: Floats, way: float) -> None:
    """In place, forwards or back. The queries are also divided by √size."""
    half = size // 2
    for h in range(2 * heads):
        scale, at = 1 / math.sqrt(size) if h < heads else 1.0, h * size
        first, second = qkv[:, at : at + half], qkv[:, at + half : at + 2 * half]
        for t in range(len(qkv)):
            for c in range(0, half, LANES):
                cos, sin = load(turns, (t, 0, c)) * scale, load(turns, (t, 1, c)) * (way * scale)
                a, b = load(first, (t, c)), load(second, (t, c))
                store(first, (t, c), a * cos - b * sin)
                store(second, (t, c), a * sin + b * cos)
            if size % 2:
                qkv[t, at + 2 * half] *= scale


@subroutine
def _softmax(q: Floats, k: Floats, seen: int, zeros: Floats, columns: Floats, notes: Floats, weights: Floats) -> None:
    copy(q.T, columns)
    multiply(weights, zeros, k, columns)
    exponentials(weights, zeros[:, 0], seen, notes[0], notes[1])
    for c in range(0, PANEL, LANES):
        part = 1 / load(notes, (1, c))
        for j in range(len(weights)):
            store(weights, (j, c), load_whole(weights, (j, c)) * part)


@Kernel
def _forward(
    start: int, stop: int, x: Floats, flat: Floats, kept: Floats, y: Floats, heads: int, size: int, causal: bool,
    turns: Floats,
) -> None:  # fmt: skip
    (_, length, width), inner = x.shape, heads * size
    inward, outward = _weights(flat, width, inner)
    inward, outward, zeros = turned(inward), turned(outward), nothing(max(length, width, 3 * inner, PANEL))
    columns, notes, scores = scratch(size, PANEL), scratch(2, PANEL), scratch(length, PANEL)
    for b in range(start, stop):
        qkv, read = _kept(kept[b], length, inner)
        multiply(qkv, zeros, x[b], inward)
        _turn(qkv, heads, size, turns, 1.0)
        for at in range(0, inner, size):
            q, k, v = qkv[:, at : at + size], qkv[:, inner + at : inner + at + size], qkv[:, 2 * inner + at :]
            for first in range(0, length, PANEL):
                end = min(first + PANEL, length)
                weights = scores[: end if causal else length]
                _softmax(q[first:end], k, first if causal else length, zeros, columns, notes, weights)
                multiply(read[first:end, at : at + size], zeros, weights.T, v)
        multiply(y[b], zeros, read[:, :inner], outward)


@Kernel
def _backward(
    start: int, stop: int, x: Floats, flat: Floats, kept: Floats, dy: Floats, dx: Floats, sums: Floats, heads: int,
    size: int, causal: bool, turns: Floats,
) -> None:  # fmt: skip
    """It finds the scores again."""
    (_, length, width), inner = x.shape, heads * size
    inward, outward = _weights(flat, width, inner)
    inward, outward, zeros = padded(inward), padded(outward), nothing(max(length, width, 3 * inner, PANEL))
    columns, notes, scores = scratch(size, PANEL), scratch(2, PANEL), scratch(length, PANEL)
    d_scores, inputs = scratch(length, PANEL), scratch(length, width)
    d_qkv, d_read = scratch(length, 3 * inner), scratch(length, inner)
    for item in range(start, stop):
        d_inward, d_outward = _weights(sums[item], width, inner)
        for b in share(item, len(sums), len(x)):
            qkv, read = _kept(kept[b], length, inner)
            project_back(read, outward, zeros, dy[b], d_read, d_outward)
            clear(d_qkv)
            for at in range(0, inner, size):
                q, k = slice(at, at + size), slice(inner + at, inner + at + size)
                v = slice(2 * inner + at, 2 * inner + at + size)
                for first in range(0, length, PANEL):
                    end = min(first + PANEL, length)
                    seen, queries, d_out = end if causal else length, qkv[first:end, q], d_read[first:end, q]
                    weights, d = scores[:seen], d_scores[:seen]
                    _softmax(queries, qkv[:, k], first if causal else length, zeros, columns, notes, weights)
                    copy(d_out.T, columns)
                    multiply(d, zeros, qkv[:, v], columns)
                    for c in range(0, PANEL, LANES):
                        mean = vector(0.0)
                        for j in range(seen):
                            mean += load_whole(weights, (j, c)) * load_whole(d, (j, c))
                        for j in range(seen):
                            store(d, (j, c), load_whole(weights, (j, c)) * (load_whole(d, (j, c)) - mean))
                    multiply(d_qkv[first:end, q], zeros, d.T, qkv[:, k])
                    multiply(d_qkv[:seen, k], d_qkv[:, k], d[:, : end - first], queries)
                    multiply(d_qkv[:seen, v], d_qkv[:, v], weights[:, : end - first], d_out)
            _turn(d_qkv, heads, size, turns, -1.0)
            copy_rows(x[b], inputs)
            project_back(inputs, inward, zeros, d_qkv[:, : 3 * inner], dx[b], d_inward)
