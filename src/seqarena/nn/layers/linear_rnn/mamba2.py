"""Mamba-2 (Dao and Gu 2024, arXiv:2405.21060). The heads share B and C, and each has one Δ and one A.

    z, x, B, C, r = Wu        x, B, C = SiLU(conv(x, B, C))        Δ = softplus(r + b)
    S = exp(ΔA) · S + B (Δx)ᵀ
    y = W · RMSNorm((SᵀC + Dx) ⊙ SiLU(z))

The parameters have the authors' names and shapes, so their weights load as they are.
"""

from typing import Annotated

import torch
from torch import nn
from torch.nn import functional

from seqarena.nn.kernels import whole_layers
from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.linear_attention import Memory, linear_attention
from seqarena.nn.kernels.normalisation import RMSNorm
from seqarena.nn.kernels.padding import Lengths, Sequences
from seqarena.nn.kernels.precision import exact
from seqarena.nn.kernels.shapes import check_input
from seqarena.nn.layers.base import about
from seqarena.nn.layers.linear_rnn.mamba import Expand, Residuals, output_projection
from seqarena.nn.layers.one_way import OneWayLayer
from seqarena.nn.layers.parts import (
    CausalConvolution,
    Heads,
    Recent,
    by_head,
    count_heads,
    head_size,
    log_rates,
    runs_whole,
    step_bias,
    unpack,
)

MambaHeads = Annotated[Heads, about("Heads; none for heads of about 64 channels, and at least two.")]
_STATES = "States of each channel; none for about half the width, from 16 to the authors' 128."
States = Annotated[int | None, about(_STATES, ge=1, le=1024)]


def count_states(width: int) -> int:
    """The authors' 128 would make B and C most of a narrow layer."""
    return min(max(16, width // 8 * 4), 128)


class Mamba2(OneWayLayer):
    """The arguments are the fields of `seqarena info mamba2`. `n_layers` is the depth of the model around it."""

    no_weight_decay = ("A_log", "dt_bias", "D")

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
        self.heads, state = heads or count_heads(expand * width, 64), state or count_states(width)
        inner = self.heads * head_size(expand * width, self.heads)
        self.sizes = [inner, state, state]
        self.in_proj = Linear(width, inner + sum(self.sizes) + self.heads, bias=False)
        self.conv1d = CausalConvolution(sum(self.sizes))
        self.dt_bias, self.A_log = step_bias(self.heads), log_rates(self.heads)
        self.D = nn.Parameter(torch.ones(self.heads))
        self.norm = RMSNorm(inner)
        self.out_proj = output_projection(inner, width, n_layers * (n_residuals or 1))

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        inward, outward, conv, norm = self.in_proj, self.out_proj, self.conv1d, self.norm
        if self.backwards is not None or not runs_whole(self, Mamba2, x, [inward, outward], conv, norm):
            return super().forward(x, lengths)
        check_input(self, x, inward.in_features)
        weights = inward.weight, outward.weight, conv.weight, conv.bias, self.dt_bias, self.A_log, self.D, norm.weight
        return whole_layers.mamba2(x, *weights, norm.eps)

    def advance(self, u: Sequences, state: tuple[Recent, Memory] | None) -> tuple[Sequences, tuple[Recent, Memory]]:
        recent, S = unpack(state, 2)
        z, xBC, r = self.in_proj(u).split([self.sizes[0], sum(self.sizes), self.heads], dim=2)
        xBC, recent = self.conv1d(xBC, recent)
        x, B, C = xBC.split(self.sizes, dim=2)
        x, delta = by_head(x, self.heads), functional.softplus(exact(r) + self.dt_bias)[..., None]
        log_decay = -exact(self.A_log).exp()[:, None] * delta
        y, S = linear_attention(C[:, :, None], B[:, :, None], delta.to(x.dtype) * x, log_decay, state=S)
        return self.out_proj(self.norm((y + self.D[:, None] * x).flatten(2) * functional.silu(z))), (recent, S)
