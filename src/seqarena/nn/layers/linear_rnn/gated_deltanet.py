"""Gated DeltaNet (Yang, Kautz and Hatamizadeh 2024, arXiv:2412.06464): DeltaNet with Mamba-2's decay and gate.

    S' = exp(A · softplus(Wx + b)) · S
    S  = S' + k · β(v − S'ᵀk)ᵀ
    y  = W(RMSNorm(Sᵀq / √keys) ⊙ SiLU(Wx))

The keys have three quarters of the width, and the values twice that.
"""

from typing import Annotated

from torch.nn import functional

from seqarena.nn.kernels import whole_layers
from seqarena.nn.kernels.fused.dispatch import may_stand_in
from seqarena.nn.kernels.padding import Lengths, Sequences
from seqarena.nn.kernels.precision import exact
from seqarena.nn.kernels.shapes import check_input
from seqarena.nn.layers.base import about
from seqarena.nn.layers.linear_rnn.deltanet import DeltaRule, DeltaState, Negative, enough_heads
from seqarena.nn.layers.one_way import OneWayLayer
from seqarena.nn.layers.parts import FLA_EPS, Heads, NormEps, head_size, log_rates, projection, runs_whole, step_bias


class GatedDeltaNet(OneWayLayer):
    """The arguments are the fields of `seqarena info gated-deltanet`."""

    no_weight_decay = ("A_log", "dt_bias")

    def __init__(
        self,
        width: int,
        causal: bool = True,
        *,
        heads: Annotated[Heads, about("Heads; none for heads of at most 256 key channels, and at least two.")] = None,
        negative_eigenvalues: Negative = False,
        norm_eps: NormEps = FLA_EPS,
    ) -> None:
        super().__init__()
        heads = heads or enough_heads(2, 0.75 * width)
        keys, values = head_size(0.75 * width, heads), head_size(1.5 * width, heads)
        self.rule = DeltaRule(width, heads, keys, values, negative_eigenvalues, norm_eps)
        self.dt_proj = projection(width, heads)
        self.dt_bias, self.A_log = step_bias(heads), log_rates(heads, lowest=0.0)
        self.gate_proj = projection(width, heads * values)
        self.out_proj = projection(heads * values, width)

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        if self.backwards is not None or not may_stand_in(x, (rule := self.rule, DeltaRule)):
            return super().forward(x, lengths)
        projections = [rule.qkv_proj, self.gate_proj, rule.beta_proj, self.dt_proj, self.out_proj]
        conv, norm = rule.conv1d, rule.norm
        if not runs_whole(self, GatedDeltaNet, x, projections, conv, norm) or conv.bias is not None:
            return super().forward(x, lengths)
        check_input(self, x, projections[0].in_features)
        qkv, gate, beta, dt, outward = (each.weight for each in projections)
        return whole_layers.gated_deltanet(
            x, qkv, gate, beta, dt, outward, conv.weight, self.dt_bias, self.A_log, norm.weight, rule.largest_beta,
            norm.eps,
        )  # fmt: skip

    def advance(self, x: Sequences, state: DeltaState | None) -> tuple[Sequences, DeltaState]:
        log_decay = -exact(self.A_log).exp() * functional.softplus(exact(self.dt_proj(x)) + self.dt_bias)
        y, state = self.rule(x, log_decay[..., None], state)
        return self.out_proj(y.flatten(2) * functional.silu(self.gate_proj(x))), state
