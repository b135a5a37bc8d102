"""The core of kernels/linear_attention.py on the loops of one_head.py, which keep a strip of the state in the cache.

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

from seqarena.nn.kernels.fused.one_head import advance, replay_keys, retreat_keys, retreat_values
from seqarena.nn.kernels.fused.rows import copy_rows
from seqarena.nn.kernels.fused.runtime import Floats, Kernel
from seqarena.nn.kernels.fused.scalar_decay import KEY_SEGMENT, SEGMENT, STRIP, along_keys, along_values
from seqarena.nn.kernels.fused.simd import LANES, ROWS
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
        dg = q.new_zeros(*q.shape[:3], keys if decay.shape[3] > 1 else _strips(keys))
        scratch = [(values, LANES), (-(-length // SEGMENT) * values, LANES)]
        items = batch * heads * _strips(keys)
        _backward_keys(items, *shared, errors, du, first.mT, d_last.mT, dq, dk, dg, scratch=scratch)
    d_beta = torch.linalg.vecdot(du, errors) if delta else None
    return dq, dk, du.mul_(strength) if delta else du, dg.sum_to_size(decay.shape), d_beta, d_first


@Kernel
def _forward(
    start: int, stop: int, q: Floats, k: Floats, v: Floats, decay: Floats, beta: Floats, delta: bool, first: Floats,
    y: Floats, errors: Floats, last: Floats, state: Floats,
) -> None:  # fmt: skip
    heads, strips = first.shape[1], -(-first.shape[3] // LANES)
    for item in range(start, stop):
        b, h, j = item // strips // heads, item // strips % heads, item % strips * LANES
        copy_rows(first[b, h, :, j : j + LANES], state)
        fade, strength = decay[b, :, h], beta[b, :, h]
        advance(q[b, :, h], k[b, :, h], v[b, :, h], fade, strength, delta, j, y[b, :, h], errors[b, :, h], state)
        copy_rows(state, last[b, h, :, j:])


@Kernel
def _backward_values(
    start: int, stop: int, q: Floats, k: Floats, decay: Floats, beta: Floats, delta: bool, dy: Floats, d_last: Floats,
    du: Floats, d_first: Floats, state: Floats,
) -> None:  # fmt: skip
    heads, strips = d_last.shape[1], -(-d_last.shape[3] // LANES)
    for item in range(start, stop):
        b, h, j = item // strips // heads, item // strips % heads, item % strips * LANES
        copy_rows(d_last[b, h, :, j : j + LANES], state)
        retreat_values(q[b, :, h], k[b, :, h], decay[b, :, h], beta[b, :, h], delta, j, dy[b, :, h], du[b, :, h], state)
        copy_rows(state, d_first[b, h, :, j:])


@Kernel
def _backward_keys(
    start: int, stop: int, q: Floats, k: Floats, decay: Floats, beta: Floats, delta: bool, dy: Floats, errors: Floats,
    du: Floats, first: Floats, d_last: Floats, dq: Floats, dk: Floats, dg: Floats, state: Floats, anchors: Floats,
) -> None:  # fmt: skip
    """The states are transposed here: a row is a value channel."""
    heads, strips = first.shape[1], -(-first.shape[3] // LANES)
    for item in range(start, stop):
        b, h, i = item // strips // heads, item // strips % heads, item % strips * LANES
        key, fade, strength, wanted, error = k[b, :, h], decay[b, :, h], beta[b, :, h], dy[b, :, h], errors[b, :, h]
        d_u, d_q, d_k = du[b, :, h], dq[b, :, h], dk[b, :, h]
        d_g = dg[b, :, h, 0 if decay.shape[3] > 1 else i // LANES :]
        copy_rows(first[b, h, :, i : i + LANES], state)
        replay_keys(key, fade, strength, delta, i, wanted, error, d_u, d_q, d_k, state, anchors)
        copy_rows(d_last[b, h, :, i : i + LANES], state)
        retreat_keys(q[b, :, h], key, fade, strength, delta, i, wanted, error, d_u, d_q, d_k, d_g, state, anchors)
