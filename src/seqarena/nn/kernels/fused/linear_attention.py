"""The core of kernels/linear_attention.py as loops over time, which keep a strip of the state in the first cache.

No state is stored for the backward pass. Its gradient D obeys a recurrence of the same kind, backwards:

    D += q dyᵀ;   du = Dᵀk;   dk = D u − S' (β du);   D ← decay · (D − k (β du)ᵀ);   dq = S dy

Each product is summed down the rows of a strip, so du comes from strips of value channels, and dq and dk from strips
of key channels, in which S is run again. The log-decay's gradient is Σ S' ⊙ D, which needs both at once.
But from one position to the one before it changes only by q·(S' dy) − k·(D u + S' β du), where D is still without
q dyᵀ. Every term of that has a decay as a factor, so it stays accurate however strong they are: what a position reads
of its own write, which would cancel, is added to dq and dk afterwards. Every `SEGMENT` positions the gradient is
computed outright, so that rounding does not add up.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from seqarena.nn.kernels.fused.runtime import Floats, Kernel
from seqarena.nn.kernels.fused.scalar_decay import KEY_SEGMENT, SEGMENT, STRIP, along_keys, along_values
from seqarena.nn.kernels.fused.simd import (
    LANES,
    ROWS,
    block,
    fold,
    load,
    load_block,
    spread,
    store,
    store_block,
    total,
    vector,
)
from seqarena.nn.kernels.operation import Call


def aligned(
    run: Callable[..., tuple[Tensor, Tensor]], q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor, beta: Tensor | None,
    state: Tensor,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    keys, values = state.shape[2:]
    if not (keys % ROWS or values % ROWS):
        return run(q, k, v, log_decay, beta, state)

    def padded(tensor: Tensor) -> Tensor:
        return functional.pad(tensor, (0, spare)) if (spare := -tensor.shape[-1] % ROWS) else tensor

    log_decay = padded(log_decay) if log_decay.shape[3] > 1 else log_decay
    y, state = run(padded(q), padded(k), padded(v), log_decay, beta, padded(padded(state).mT).mT)
    return y[..., :values], state[..., :keys, :values]


def _strips(channels: int) -> int:
    return -(-channels // LANES)


def forward(call: Call, q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor, beta: Tensor | None, first: Tensor) -> Any:
    batch, heads, keys, values = first.shape
    decay, delta = log_decay.exp(), beta is not None
    strength = v.new_ones(1, 1, 1, 1).expand(*v.shape[:3], 1) if beta is None else beta[..., None]
    y, last = v.new_empty(v.shape), first.new_empty(first.shape)
    errors = v.new_empty(v.shape) if delta else v
    scalar = not delta and decay.shape[3] == 1
    if scalar and not values % STRIP:
        items = batch * heads * values // STRIP
        along_values(items, q, k, v, decay, False, first, y, last, scratch=[(keys, STRIP)])
    else:
        items = batch * heads * _strips(values)
        _forward(items, q, k, v, decay, strength, delta, first, y, errors, last, scratch=[(keys, LANES)])
    call.kept = [errors, decay, strength]
    return y, last


def backward(call: Call, dy: Tensor, d_last: Tensor) -> Any:
    (q, k, _, _, beta, first), (errors, decay, strength) = call.arguments, call.kept
    delta, scalar = beta is not None, beta is None and decay.shape[3] == 1
    (batch, heads, keys, values), length = first.shape, q.shape[1]
    dy = dy if dy.stride(3) == 1 else dy.contiguous()
    shared = (q, k, decay, strength, delta, dy)
    du, d_first = errors.new_empty(errors.shape), first.new_empty(first.shape)
    if scalar and not values % STRIP:
        items = batch * heads * values // STRIP
        along_values(items, k, q, dy, decay, True, d_last, du, d_first, scratch=[(keys, STRIP)])
    else:
        _backward_values(batch * heads * _strips(values), *shared, d_last, du, d_first, scratch=[(keys, LANES)])
    dq, dk = q.new_empty(q.shape), k.new_empty(k.shape)
    if scalar and not keys % STRIP:
        dg = q.new_empty(*q.shape[:3], keys // STRIP)
        scratch = [(values, STRIP), (-(-length // KEY_SEGMENT) + 1, values, STRIP)]
        items = batch * heads * keys // STRIP
        along_keys(items, q, k, errors, decay, dy, first.mT, d_last.mT, dq, dk, dg, scratch=scratch)
    else:
        dg = q.new_empty(*q.shape[:3], keys if decay.shape[3] > 1 else _strips(keys))
        scratch = [(values, LANES), (-(-length // SEGMENT), values, LANES)]
        items = batch * heads * _strips(keys)
        _backward_keys(items, *shared, errors, du, first.mT, d_last.mT, dq, dk, dg, scratch=scratch)
    d_beta = torch.linalg.vecdot(du, errors) if delta else None
    return dq, dk, du.mul_(strength) if delta else du, dg.sum_to_size(decay.shape), d_beta, d_first


@Kernel
def _forward(
    start: int, stop: int, q: Floats, k: Floats, v: Floats, decay: Floats, beta: Floats, delta: bool, first: Floats,
    y: Floats, errors: Floats, last: Floats, state: Floats,
) -> None:  # fmt: skip
    _, heads, keys, values = first.shape
    strips, by_channel = -(-values // LANES), decay.shape[3] > 1
    for item in range(start, stop):
        b, h, j = item // strips // heads, item // strips % heads, item % strips * LANES
        for i in range(keys):
            store(state, (i, 0), load(first, (b, h, i, j)))
        for t in range(q.shape[1]):
            u, fade = load(v, (b, t, h, j)), block(decay[b, t, h, 0])
            if delta:
                recalled = block(0.0)
                for i in range(0, keys, ROWS):
                    if by_channel:
                        fade = spread(decay, (b, t, h, i))
                    recalled += spread(k, (b, t, h, i)) * (fade * load_block(state, (i, 0)))
                u -= fold(recalled)
                store(errors, (b, t, h, j), u)
                u *= beta[b, t, h, 0]
            read = block(0.0)
            for i in range(0, keys, ROWS):
                if by_channel:
                    fade = spread(decay, (b, t, h, i))
                s = fade * load_block(state, (i, 0)) + spread(k, (b, t, h, i)) * u
                store_block(state, (i, 0), s)
                read += spread(q, (b, t, h, i)) * s
            store(y, (b, t, h, j), fold(read))
        for i in range(keys):
            store(last, (b, h, i, j), load(state, (i, 0)))


@Kernel
def _backward_values(
    start: int, stop: int, q: Floats, k: Floats, decay: Floats, beta: Floats, delta: bool, dy: Floats, d_last: Floats,
    du: Floats, d_first: Floats, state: Floats,
) -> None:  # fmt: skip
    _, heads, keys, values = d_last.shape
    strips, by_channel = -(-values // LANES), decay.shape[3] > 1
    for item in range(start, stop):
        b, h, j = item // strips // heads, item // strips % heads, item % strips * LANES
        for i in range(keys):
            store(state, (i, 0), load(d_last, (b, h, i, j)))
        for t in range(q.shape[1] - 1, -1, -1):
            wanted, fade, written = load(dy, (b, t, h, j)), block(decay[b, t, h, 0]), block(0.0)
            for i in range(0, keys, ROWS):
                d = load_block(state, (i, 0)) + spread(q, (b, t, h, i)) * wanted
                written += spread(k, (b, t, h, i)) * d
                if not delta:
                    d *= spread(decay, (b, t, h, i)) if by_channel else fade
                store_block(state, (i, 0), d)
            store(du, (b, t, h, j), fold(written))
            if delta:
                dv = fold(written) * beta[b, t, h, 0]
                for i in range(0, keys, ROWS):
                    if by_channel:
                        fade = spread(decay, (b, t, h, i))
                    store_block(state, (i, 0), fade * (load_block(state, (i, 0)) - spread(k, (b, t, h, i)) * dv))
        for i in range(keys):
            store(d_first, (b, h, i, j), load(state, (i, 0)))


@Kernel
def _backward_keys(
    start: int, stop: int, q: Floats, k: Floats, decay: Floats, beta: Floats, delta: bool, dy: Floats, errors: Floats,
    du: Floats, first: Floats, d_last: Floats, dq: Floats, dk: Floats, dg: Floats, state: Floats, anchors: Floats,
) -> None:  # fmt: skip
    """The states are transposed here: a row is a value channel."""
    _, heads, values, keys = first.shape
    strips, by_channel, length = -(-keys // LANES), decay.shape[3] > 1, q.shape[1]
    for item in range(start, stop):
        b, h, i = item // strips // heads, item // strips % heads, item % strips * LANES
        for j in range(values):
            store(state, (j, 0), load(first, (b, h, j, i)))
        for t in range(length):
            fade = load(decay, (b, t, h, i)) if by_channel else vector(decay[b, t, h, 0])
            key, read, erased = load(k, (b, t, h, i)) * beta[b, t, h, 0], block(0.0), block(0.0)
            if (t + 1) % SEGMENT == 0 or t + 1 == length:
                for j in range(0, values, ROWS):
                    store_block(anchors, (t // SEGMENT, j, 0), fade * load_block(state, (j, 0)))
            for j in range(0, values, ROWS):
                s = fade * load_block(state, (j, 0))
                if delta:
                    erased += spread(du, (b, t, h, j)) * s
                read += spread(dy, (b, t, h, j)) * s
                store_block(state, (j, 0), s + spread(errors, (b, t, h, j)) * key)
            store(dq, (b, t, h, i), fold(read))
            if delta:
                store(dk, (b, t, h, i), fold(erased))
        for j in range(values):
            store(state, (j, 0), load(d_last, (b, h, j, i)))
        d_decay = vector(0.0)
        for t in range(length - 1, -1, -1):
            is_anchor = (t + 1) % SEGMENT == 0 or t + 1 == length
            if is_anchor:
                d_decay = vector(0.0)
                for j in range(0, values, ROWS):
                    d_decay += fold(load_block(anchors, (t // SEGMENT, j, 0)) * load_block(state, (j, 0)))
            fade = load(decay, (b, t, h, i)) if by_channel else vector(decay[b, t, h, 0])
            query, key, written = load(q, (b, t, h, i)), load(k, (b, t, h, i)) * beta[b, t, h, 0], block(0.0)
            products = vector(0.0)
            for j in range(0, values, LANES):
                products += load(errors, (b, t, h, j)) * load(dy, (b, t, h, j))
            for j in range(0, values, ROWS):
                d = load_block(state, (j, 0))
                written += spread(errors, (b, t, h, j)) * d
                d += spread(dy, (b, t, h, j)) * query
                if delta:
                    d -= spread(du, (b, t, h, j)) * key
                store_block(state, (j, 0), fade * d)
            by_writing, by_erasing = fold(written), load(dk, (b, t, h, i)) if delta else vector(0.0)
            by_reading, own = load(dq, (b, t, h, i)), total(products)
            d_decay += query * by_reading - key * (by_erasing if is_anchor else by_writing + by_erasing)
            store(dq, (b, t, h, i), by_reading + own * key)
            store(dk, (b, t, h, i), (by_writing + own * query - by_erasing) * beta[b, t, h, 0])
            if by_channel:
                store(dg, (b, t, h, i), d_decay)
            else:
                dg[b, t, h, i // LANES] = total(d_decay)
