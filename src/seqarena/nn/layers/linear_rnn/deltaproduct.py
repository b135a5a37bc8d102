"""DeltaProduct (Siems et al. 2025, arXiv:2502.10297): DeltaNet with several writes for each token.

    q, kⱼ, vⱼ = SiLU(conv(Wx))        q and kⱼ are scaled to length 1        βⱼ = 2σ(Wx)
    S = S + kⱼ · βⱼ(vⱼ − Sᵀkⱼ)ᵀ        for j = 1, 2, …
    y = W · RMSNorm(Sᵀq / √keys)

A token's transition is a product of Householder matrices, and two reflections make a rotation. As in the authors'
experiments, values are as wide as keys and the output has no gate. Gated DeltaProduct first decays S as Mamba-2 does.
"""

from typing import Annotated

from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from seqarena.nn.functional import linear_attention
from seqarena.nn.kernels.linear_attention import Keys, Memory, PerHead, Values
from seqarena.nn.kernels.normalisation import RMSNorm
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.precision import exact
from seqarena.nn.layers.base import about
from seqarena.nn.layers.linear_rnn.deltanet import DeltaState, Negative, with_length
from seqarena.nn.layers.one_way import OneWayLayer
from seqarena.nn.layers.parts import (
    FLA_EPS,
    FLA_STD,
    CausalConvolution,
    Heads,
    NormEps,
    count_heads,
    head_size,
    log_rates,
    projection,
    step_bias,
    unpack,
)

Writes = Float[Tensor, "batch length write head size"]


def delta_product(
    q: Keys, k: Writes, v: Writes, beta: Float[Tensor, "batch length write head"], log_decay: PerHead | None,
    S: Memory | None,
) -> tuple[Values, Memory]:  # fmt: skip
    """The delta rule over a longer sequence, in which each write has a position. A token's first one decays S."""
    writes = k.shape[2]
    if log_decay is not None:
        log_decay = functional.pad(log_decay[:, :, None], (0, 0, 0, writes - 1)).flatten(1, 2)
    q, k, v, beta = (each.flatten(1, 2) for each in (q[:, :, None].expand_as(k), k, v, beta))
    y, S = linear_attention(q, k, v, log_decay, beta, S)
    return y[:, writes - 1 :: writes], S


class DeltaProduct(OneWayLayer):
    """The arguments are the fields of `seqarena info deltaproduct`."""

    def __init__(
        self,
        width: int,
        causal: bool = True,
        *,
        heads: Annotated[Heads, about("Heads; none for heads of 128 channels, and at least two.")] = None,
        householders: Annotated[int, about("Writes for each token; 1 gives DeltaNet.", ge=1, le=16)] = 2,
        negative_eigenvalues: Negative = True,
        forget_gate: Annotated[bool, about("Decay the state before each token, as Gated DeltaProduct does.")] = False,
        norm_eps: NormEps = FLA_EPS,
    ) -> None:
        super().__init__()
        self.heads = heads = heads or count_heads(width, 128)
        self.size = size = head_size(width, heads)
        self.writes, self.largest_beta = householders, 2 if negative_eigenvalues else 1
        self.qkv_proj = projection(width, (1 + 2 * householders) * heads * size)
        self.conv1d = CausalConvolution(self.qkv_proj.out_features, bias=False)
        nn.init.normal_(self.conv1d.weight, std=FLA_STD)
        self.beta_proj = projection(width, householders * heads)
        self.dt_proj = projection(width, heads) if forget_gate else None
        if forget_gate:
            self.dt_bias, self.A_log = step_bias(heads), log_rates(heads, lowest=0.0)
            self.no_weight_decay = ("A_log", "dt_bias")
        self.norm, self.out_proj = RMSNorm(size, norm_eps), projection(heads * size, width)

    def advance(self, x: Sequences, state: DeltaState | None) -> tuple[Sequences, DeltaState]:
        recent, S = unpack(state, 2)
        qkv, recent = self.conv1d(self.qkv_proj(x), recent)
        q, k, v = qkv.unflatten(2, (-1, self.heads, self.size)).split([1, self.writes, self.writes], dim=2)
        q, k = with_length(q.squeeze(2), self.size**-0.5), with_length(k, 1.0)
        beta = self.largest_beta * exact(self.beta_proj(x)).sigmoid().unflatten(2, (self.writes, self.heads))
        log_decay = None
        if self.dt_proj is not None:
            log_decay = -exact(self.A_log).exp() * functional.softplus(exact(self.dt_proj(x)) + self.dt_bias)
        y, S = delta_product(q, k, v, beta, log_decay, S)
        return self.out_proj(self.norm(y).flatten(2)), (recent, S)
