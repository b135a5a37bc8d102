"""Mamba's scan. Each channel c has a few states n:

    h[n, c] = exp(Δ[c] · A[n, c]) · h[n, c] + Δ[c] · B[n] · x[c]
    y[c]    = Σₙ C[n] · h[n, c]

With negative eigenvalues the decay is 2 · exp(ΔA) − 1 (Grazzi et al. 2024, arXiv:2411.12537).
"""

from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor

from seqarena.nn.kernels import linear_scan
from seqarena.nn.kernels.precision import exact, full_precision
from seqarena.nn.kernels.scan.own_steps import ScannedOperation, scan_own
from seqarena.nn.kernels.segments import in_segments

Channels = Float[Tensor, "batch length channel"]
Projections = Float[Tensor, "batch length state"]
Rates = Float[Tensor, "state channel"]
Memory = Float[Tensor, "batch state channel"]


def selective_scan(
    x: Channels,
    delta: Channels,
    A: Rates,
    B: Projections,
    C: Projections,
    state: Memory | None = None,
    negative_eigenvalues: bool = False,
) -> tuple[Channels, Memory]:
    """y and the last h, computed in float32 or better."""
    dtype, (x, delta, A, B, C) = x.dtype, map(exact, (x, delta, A, B, C))
    state = A.new_zeros(len(x), *A.shape) if state is None else exact(state)
    with full_precision(x):
        y, state = _scan(x, delta, A, B, C, state, negative_eigenvalues)
    return y.to(dtype), state


def _plain(
    x: Channels, delta: Channels, A: Rates, B: Projections, C: Projections, state: Memory, negative: bool
) -> tuple[Channels, Memory]:
    return in_segments(partial(chunked_form, A, negative), [x, delta, B, C], state, 4 * state.numel())


def _step(negative: bool, A: Rates, h: Memory, x: Tensor, delta: Tensor, B: Tensor, C: Tensor) -> tuple[Tensor, Memory]:
    decay = (delta[:, None] * A).exp()
    h = (2 * decay - 1 if negative else decay) * h + B[..., None] * (delta * x)[:, None]
    return torch.einsum("bn,bnc->bc", C, h), h


def _by_steps(
    x: Channels, delta: Channels, A: Rates, B: Projections, C: Projections, state: Memory, negative: bool
) -> tuple[Channels, Memory]:
    y, state = scan_own(_step, [state], [x, delta, B, C], [A], (negative,))
    return y, state


_scan = ScannedOperation("selective_scan", _plain, _by_steps)


def chunked_form(
    A: Rates, negative: bool, x: Channels, delta: Channels, B: Projections, C: Projections, state: Memory
) -> tuple[Channels, Memory]:
    decay = (delta[:, :, None] * A).exp()
    h = linear_scan.chunked_form(2 * decay - 1 if negative else decay, B[..., None] @ (delta * x)[:, :, None], state)
    return (C[:, :, None] @ h).squeeze(2), h[:, -1].clone()
