"""Kimi Delta Attention (Kimi Team 2025, arXiv:2510.26692): the delta rule with a decay for each key channel.

    S' = diag(exp(A · softplus(W₂W₁x + b))) · S
    S  = S' + k · β(v − S'ᵀk)ᵀ
    y  = W(RMSNorm(Sᵀq / √keys) ⊙ σ(W₄W₃x + c))

The two pairs of projections have the rank of one head.
"""

from typing import Annotated

from torch import nn
from torch.nn import functional

from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.precision import exact
from seqarena.nn.layers.base import about
from seqarena.nn.layers.linear_rnn.deltanet import DeltaRule, DeltaState, Negative
from seqarena.nn.layers.one_way import OneWayLayer
from seqarena.nn.layers.parts import (
    FLA_EPS,
    Heads,
    NormEps,
    by_head,
    count_heads,
    head_size,
    log_rates,
    projection,
    step_bias,
)


class KDA(OneWayLayer):
    """The arguments are the fields of `seqarena info kda`."""

    no_weight_decay = ("A_log", "dt_bias")

    def __init__(
        self,
        width: int,
        causal: bool = True,
        *,
        heads: Annotated[Heads, about("Heads; none for heads of about 128 channels, and at least two.")] = None,
        negative_eigenvalues: Negative = False,
        norm_eps: NormEps = FLA_EPS,
    ) -> None:
        super().__init__()
        self.heads = heads = heads or count_heads(width, 128)
        size = head_size(width, heads)
        self.rule = DeltaRule(width, heads, size, size, negative_eigenvalues, norm_eps)
        self.dt_proj = nn.Sequential(projection(width, size), projection(size, heads * size))
        self.dt_bias, self.A_log = step_bias(heads * size), log_rates(heads)
        self.gate_proj = nn.Sequential(projection(width, size), projection(size, heads * size, bias=True))
        self.out_proj = projection(heads * size, width)

    def advance(self, x: Sequences, state: DeltaState | None) -> tuple[Sequences, DeltaState]:
        delta = by_head(functional.softplus(exact(self.dt_proj(x)) + self.dt_bias), self.heads)
        y, state = self.rule(x, -exact(self.A_log).exp()[:, None] * delta, state)
        return self.out_proj(y.flatten(2) * self.gate_proj(x).sigmoid()), state
