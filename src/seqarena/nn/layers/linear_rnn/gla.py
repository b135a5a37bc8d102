"""Gated linear attention (Yang et al. 2023, arXiv:2312.06635).

    q, k, v, r = Wx        g = log σ(W₂W₁x + b) / 16
    S = diag(exp g) · S + k vᵀ
    y = W(RMSNorm(Sᵀq / √keys) ⊙ SiLU(r))

Each key channel has its own decay.
"""

from torch.nn import functional

from seqarena.nn.kernels.linear_attention import Memory, linear_attention
from seqarena.nn.kernels.normalisation import RMSNorm
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.precision import exact
from seqarena.nn.layers.one_way import OneWayLayer
from seqarena.nn.layers.parts import FLA_EPS, FourHeads, NormEps, by_head, count_heads, head_size, projection

_RANK = 16
_TEMPERATURE = 16


class GLA(OneWayLayer):
    """The arguments are the fields of `seqarena info gla`."""

    def __init__(
        self, width: int, causal: bool = True, *, heads: FourHeads = None, norm_eps: NormEps = FLA_EPS
    ) -> None:
        super().__init__()
        self.heads = heads = heads or count_heads(width, 64, most=4)
        keys, values = head_size(width / 2, heads), head_size(width, heads)
        self.scale, self.sizes = keys**-0.5, [heads * keys, heads * keys, heads * values, heads * values, _RANK]
        self.in_proj = projection(width, sum(self.sizes))
        self.decay_proj = projection(_RANK, heads * keys, bias=True)
        self.norm = RMSNorm(values, norm_eps)
        self.out_proj = projection(heads * values, width)

    def advance(self, x: Sequences, S: Memory | None) -> tuple[Sequences, Memory]:
        q, k, v, r, low_rank = self.in_proj(x).split(self.sizes, dim=2)
        g = functional.logsigmoid(exact(self.decay_proj(low_rank))) / _TEMPERATURE
        q, k, v, g = (by_head(each, self.heads) for each in (q, k, v, g))
        y, S = linear_attention(q * self.scale, k, v, g, state=S)
        return self.out_proj(self.norm(y).flatten(2) * functional.silu(r)), S
