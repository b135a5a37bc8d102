"""Mamba-3 in its single-input form (Lahoti et al. 2026, arXiv:2603.15569).

It has no convolution. Instead each step writes the last input as well as its own, and the keys and queries turn:

    φ = φ + πΔ · tanh θ        k = turn(RMSNorm(B) + b, φ)        q = turn(RMSNorm(C) + b, φ)
    S = exp(ΔA) · (S + Δ(1 − λ) · k₋₁ x₋₁ᵀ) + Δλ · k xᵀ
    y = W((Sᵀq + Dx) ⊙ SiLU(z))

Δ, A and λ come from the input, for each head.
"""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.linear_attention import Keys, Memory, PerHead, Values, linear_attention
from seqarena.nn.kernels.normalisation import RMSNorm
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.precision import exact
from seqarena.nn.layers.linear_rnn.mamba import Expand, Residuals, output_projection
from seqarena.nn.layers.linear_rnn.mamba2 import MambaHeads, States, count_states
from seqarena.nn.layers.one_way import OneWayLayer
from seqarena.nn.layers.parts import by_head, count_heads, head_size, step_bias

Angles = Float[Tensor, "batch length #head pair"]

_SLOWEST_RATE = 1e-4


class Mamba3State(NamedTuple):
    S: Memory
    phase: Angles
    k: Keys
    x: Values


def _turn(x: Keys, cos: Angles, sin: Angles) -> Keys:
    """The first pairs of neighbouring channels."""
    turning, rest = x.split([2 * cos.shape[3], x.shape[3] - 2 * cos.shape[3]], dim=3)
    first, second = turning.unflatten(3, (-1, 2)).unbind(4)
    # Each pair is split across two halves, which no product of a key and a query can tell.
    return torch.cat([first * cos - second * sin, first * sin + second * cos, rest], dim=3)


def trapezoidal_scan(
    x: Values, delta: PerHead, log_decay: PerHead, share: PerHead, theta: Angles, B: Keys, C: Keys,
    state: Mamba3State | None = None,
) -> tuple[Values, Mamba3State]:  # fmt: skip
    """`share` is λ. The shared core runs one write behind, and the newest write is added outside it."""
    delta, log_decay, share = delta[..., None], log_decay[..., None], share[..., None]
    phase = (math.pi * delta * theta.tanh()).cumsum(dim=1) + (0 if state is None else state.phase)
    cos, sin = phase.cos(), phase.sin()
    k, q, now = _turn(B, cos, sin), _turn(C, cos, sin), delta * share

    def delayed(sequence: Tensor, before: Tensor | None) -> Tensor:
        return torch.cat([torch.zeros_like(sequence[:, :1]) if before is None else before, sequence[:, :-1]], dim=1)

    S, _, last_k, last_x = state or (None,) * 4
    weight = log_decay.exp() * (delayed(now, None) + delta - now)
    y, S = linear_attention(q, delayed(k, last_k), weight.to(x.dtype) * delayed(x, last_x), log_decay, state=S)
    S = S + (now[:, -1] * k[:, -1])[..., None] * x[:, -1, :, None]
    y = y + (now * (q * k).sum(dim=3, keepdim=True)).to(x.dtype) * x
    return y, Mamba3State(S, phase[:, -1:] % math.tau, k[:, -1:].clone(), x[:, -1:].clone())


class Mamba3(OneWayLayer):
    """The arguments are the fields of `seqarena info mamba3`. `n_layers` is the depth of the model around it."""

    no_weight_decay = ("dt_bias", "D")

    def __init__(
        self,
        width: int,
        causal: bool = True,
        *,
        expand: Expand = 2,
        heads: MambaHeads = None,
        state: States = None,
        n_layers: int = 1,
        n_residuals: Residuals = None,
    ) -> None:
        super().__init__()
        heads, state = heads or count_heads(expand * width, 64), state or count_states(width)
        if state < 4:
            raise ValueError(f"a state of {state} has no pair of channels to turn; use at least 4")
        inner = heads * head_size(expand * width, heads)
        self.heads, self.sizes = heads, [inner, inner, state, state, 3 * heads, state // 4]
        self.in_proj = Linear(width, sum(self.sizes), bias=False)
        self.dt_bias = step_bias(heads)
        self.B_norm, self.C_norm = RMSNorm(state), RMSNorm(state)
        self.B_bias, self.C_bias = nn.Parameter(torch.ones(heads, state)), nn.Parameter(torch.ones(heads, state))
        self.D = nn.Parameter(torch.ones(heads))
        self.out_proj = output_projection(inner, width, n_layers * (n_residuals or 1))

    def advance(self, u: Sequences, state: Mamba3State | None) -> tuple[Sequences, Mamba3State]:
        z, x, B, C, gates, theta = self.in_proj(u).split(self.sizes, dim=2)
        x, (step, rate, share) = by_head(x, self.heads), exact(gates).chunk(3, dim=2)
        delta = functional.softplus(step + self.dt_bias)
        A = -(rate.relu() + 1 / (1 + (-rate).relu())).clamp(min=_SLOWEST_RATE)
        B, C = self.B_norm(B)[:, :, None] + self.B_bias, self.C_norm(C)[:, :, None] + self.C_bias
        y, state = trapezoidal_scan(x, delta, delta * A, share.sigmoid(), exact(theta)[:, :, None], B, C, state)
        return self.out_proj((y + self.D[:, None] * x).flatten(2) * functional.silu(z)), state
