"""Mamba (Gu and Dao 2023, arXiv:2312.00752).

    x, z = Wu        x = SiLU(conv(x))        r, B, C = Wx        Δ = softplus(Wr + b)
    h[n, c] = exp(Δ[c] · A[n, c]) · h[n, c] + Δ[c] · B[n] · x[c]
    y = W((Σₙ C[n] · h[n] + D ⊙ x) ⊙ SiLU(z))

The parameters have the authors' names and shapes, so their weights load as they are.
"""

import math
from typing import Annotated

import torch
from torch import nn
from torch.nn import functional

from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.precision import exact
from seqarena.nn.kernels.selective_scan import Memory, selective_scan
from seqarena.nn.layers.base import about
from seqarena.nn.layers.one_way import OneWayLayer
from seqarena.nn.layers.parts import CausalConvolution, Recent, step_bias, unpack

Expand = Annotated[int, about("Channels inside the layer, in multiples of the width.", ge=1, le=16)]
_BRANCHES = "Residual branches in a block, which shrink the first weights; none for 2 with feed-forward layers, else 1."
Residuals = Annotated[int | None, about(_BRANCHES, ge=1, le=16)]
Negative = Annotated[bool, about("Let the decay range from −1 to 1, as tracking a state such as parity needs.")]


def output_projection(inner: int, width: int, branches: int) -> Linear:
    """Each of the Mambas divides it by the root of the model's residual branches, so that their sum does not grow."""
    layer = Linear(inner, width, bias=False)
    with torch.no_grad():
        layer.weight /= math.sqrt(branches)
    return layer


class Mamba(OneWayLayer):
    """The arguments are the fields of `seqarena info mamba`. `n_layers` is the depth of the model around it."""

    no_weight_decay = ("A_log", "dt_proj.bias", "D")

    def __init__(
        self,
        width: int,
        causal: bool = True,
        *,
        expand: Expand = 2,
        state: Annotated[int, about("States of each channel.", ge=1, le=256)] = 16,
        negative_eigenvalues: Negative = False,
        n_layers: int = 1,
        n_residuals: Residuals = None,
    ) -> None:
        super().__init__()
        inner, rank = expand * width, math.ceil(width / 16)
        self.sizes, self.negative_eigenvalues = [rank, state, state], negative_eigenvalues
        self.in_proj = Linear(width, 2 * inner, bias=False)
        self.conv1d = CausalConvolution(inner)
        self.x_proj = Linear(inner, sum(self.sizes), bias=False)
        self.dt_proj = Linear(rank, inner)  # PyTorch draws its weights within ±1/√rank, as the authors do
        self.dt_proj.bias = step_bias(inner)
        self.A_log = nn.Parameter(torch.arange(1.0, state + 1).log().repeat(inner, 1))
        self.D = nn.Parameter(torch.ones(inner))
        self.out_proj = output_projection(inner, width, n_layers * (n_residuals or 1))

    def advance(self, u: Sequences, state: tuple[Recent, Memory] | None) -> tuple[Sequences, tuple[Recent, Memory]]:
        recent, h = unpack(state, 2)
        x, z = self.in_proj(u).chunk(2, dim=2)
        x, recent = self.conv1d(x, recent)
        r, B, C = self.x_proj(x).split(self.sizes, dim=2)
        delta = functional.softplus(exact(self.dt_proj(r)))
        y, h = selective_scan(x, delta, -exact(self.A_log).exp().T, B, C, h, self.negative_eigenvalues)
        return self.out_proj((y + self.D * x) * functional.silu(z)), (recent, h)
