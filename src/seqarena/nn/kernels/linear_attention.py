"""The core of Mamba-2, Mamba-3, GLA, the mLSTM and the DeltaNets. Each head has a matrix S as its state:

    S' = diag(exp g) · S       g ≤ 0 is one number, or one for each key channel
    u  = v                     or, by the delta rule,  β · (v − S'ᵀk)
    S  = S' + k uᵀ
    y  = Sᵀq

It has three forms: compiled loops for a CPU, flash-linear-attention's kernels for CUDA, and chunks in plain PyTorch.
"""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from seqarena.nn.kernels import fla
from seqarena.nn.kernels.operation import Call, Operation
from seqarena.nn.kernels.precision import exact, full_precision
from seqarena.nn.kernels.segments import in_segments
from seqarena.nn.kernels.shapes import Shapes

Keys = Float[Tensor, "batch length #head key"]
HeadKeys = Float[Tensor, "batch length head key"]
Values = Float[Tensor, "batch length head value"]
LogDecay = Float[Tensor, "batch length head #key"]
PerHead = Float[Tensor, "batch length head"]
Memory = Float[Tensor, "batch head key value"]

_CHUNK = 32
_CHUNK_BY_CHANNEL = 16  # a chunk then holds a decay for each pair of positions and each channel


def linear_attention(
    q: Keys, k: Keys, v: Values, log_decay: LogDecay | None, beta: PerHead | None = None, state: Memory | None = None
) -> tuple[Values, Memory]:
    """y and the last S. With `beta` the rule is the delta rule. Sums are taken in float32 or better."""
    _shapes.check(q, k, v, log_decay, beta, state)
    batch, length, heads, values = v.shape
    q, k, dtype = q.expand(-1, -1, heads, -1), k.expand(-1, -1, heads, -1), v.dtype
    log_decay = exact(v.new_zeros(batch, length, heads, 1) if log_decay is None else log_decay)
    state = log_decay.new_zeros(batch, heads, k.shape[3], values) if state is None else exact(state)
    if fla.suits(k, v, log_decay, beta):
        arguments = q.to(dtype), k.to(dtype), v, log_decay, beta, state
        y, last = fla.fla_form(*arguments)
        return _after_fla(y, last, *arguments)
    with full_precision(v):
        y, state = _attention(exact(q), exact(k), exact(v), log_decay, None if beta is None else exact(beta), state)
    return y.to(dtype), state


def _plain(
    q: HeadKeys, k: HeadKeys, v: Values, log_decay: LogDecay, beta: PerHead | None, state: Memory
) -> tuple[Values, Memory]:
    batch, heads, keys, values = state.shape
    held = log_decay.shape[3] * _CHUNK_BY_CHANNEL + keys * values // _CHUNK
    return in_segments(chunked_form, [q, k, v, log_decay, beta], state, batch * heads * held)


def _in_place_of_fla(
    y: Values, last: Memory, q: HeadKeys, k: HeadKeys, v: Values, log_decay: LogDecay, beta: PerHead | None,
    state: Memory,
) -> tuple[Values, Memory]:  # fmt: skip
    again, state = _plain(exact(q), exact(k), exact(v), log_decay, beta, state)
    return again.to(y.dtype), state.to(last.dtype)


class _FlaPasses:
    """Its results and their gradients pass through. Its backward pass records nothing, so higher orders are ours."""

    @staticmethod
    def forward(call: Call, y: Values, last: Memory, *_: Tensor | None) -> tuple[Values, Memory]:
        return y, last

    @staticmethod
    def backward(call: Call, dy: Values, d_last: Memory) -> tuple[Values, Memory]:
        return dy, d_last


_shapes = Shapes("linear_attention", linear_attention)
_attention = Operation("linear_attention", _plain, "seqarena.nn.kernels.fused.linear_attention")
_after_fla = Operation("flash_linear_attention", _in_place_of_fla, _FlaPasses)


def chunked_form(
    q: Keys, k: Keys, v: Values, log_decay: LogDecay, beta: PerHead | None, state: Memory
) -> tuple[Values, Memory]:
    """Products and one triangular solve within each chunk, and a loop from chunk to chunk."""
    length, by_channel = v.shape[1], log_decay.shape[3] > 1
    size = min(length, _CHUNK_BY_CHANNEL if by_channel else _CHUNK)

    def in_chunks(x: Tensor) -> Float[Tensor, "chunk batch head size channel"]:
        return functional.pad(x, (0, 0, 0, 0, 0, -length % size)).unflatten(1, (-1, size)).permute(1, 0, 3, 2, 4)

    q, k, v, g = map(in_chunks, (q, k, v, log_decay))
    # The decay from j to i is summed over (j, i] alone. A difference of running sums would lose it under strong decay.
    later = torch.ones(size, size, dtype=torch.bool, device=v.device).tril(-1)[..., None]
    between = torch.where(later, g[..., None, :], 0).cumsum(dim=-3).exp()
    from_start, to_end = g.cumsum(dim=-2).exp(), between[..., -1, :, :]

    def overlaps(x: Tensor) -> Float[Tensor, "chunk batch head size size"]:
        if by_channel:
            return ((k[..., None, :, :] * between) @ x[..., None]).squeeze(-1).tril()
        return ((x @ k.mT) * between.squeeze(-1)).tril()

    erasers: Any = [None] * len(v)
    if beta is not None:
        strength = in_chunks(beta[..., None])
        sides = strength * torch.cat([v, k * from_start], dim=-1)
        solved = torch.linalg.solve_triangular(strength * overlaps(k), sides, upper=False, unitriangular=True)
        v, erasers = solved.split([v.shape[-1], k.shape[-1]], dim=-1)
    states, written = [], []
    for u, eraser, keys, decay in zip(v, erasers, (k * to_end).mT, from_start[..., -1, :, None], strict=True):
        states.append(state)
        written.append(u if eraser is None else u - eraser @ state)
        state = decay * state + keys @ written[-1]
    y = (q * from_start) @ torch.stack(states) + overlaps(q) @ torch.stack(written)
    return y.permute(1, 0, 3, 2, 4).flatten(1, 2)[:, :length], state
