"""DeltaNet (Yang et al. 2024, arXiv:2406.06484). A write replaces what the state held under its key.

    q, k, v = SiLU(conv(Wx))        q and k are scaled to length 1        β = σ(Wx)
    S = S + k · β(v − Sᵀk)ᵀ
    y = W · RMSNorm(Sᵀq / √keys)

A step has the eigenvalue 1 − β. Doubling β lets it be negative (Grazzi et al. 2024, arXiv:2411.12537).
"""

from typing import Annotated

from jaxtyping import Float
from torch import Tensor, nn

from seqarena.nn.kernels.fla import LARGEST_KEY
from seqarena.nn.kernels.linear_attention import LogDecay, Memory, Values, linear_attention
from seqarena.nn.kernels.normalisation import RMSNorm, rms_norm
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.precision import exact
from seqarena.nn.layers.base import about
from seqarena.nn.layers.one_way import OneWayLayer
from seqarena.nn.layers.parts import (
    FLA_EPS,
    FLA_STD,
    CausalConvolution,
    Heads,
    NormEps,
    Recent,
    by_head,
    count_heads,
    head_size,
    projection,
    unpack,
)

DeltaState = tuple[Recent, Memory]
Negative = Annotated[bool, about("Let a write reflect the state, as tracking a state such as parity needs.")]
_HEADS = "Heads; none for the authors' four, fewer below a width of 256, and more where one would pass 256 channels."


def enough_heads(heads: int, key_channels: float) -> int:
    """More of them where the keys would be too large for flash-linear-attention's kernels."""
    return max(heads, int(key_channels // (LARGEST_KEY + 1)) + 1)


def with_length(x: Float[Tensor, "... key"], length: float) -> Float[Tensor, "... key"]:
    """length · x / √(‖x‖² + 1e-6), in float32 or better: a key that rounds past 1 could make the state grow."""
    x, keys = exact(x), x.shape[-1]
    return rms_norm(x, x.new_full((keys,), length * keys**-0.5), 1e-6 / keys)


class DeltaRule(nn.Module):
    """All of DeltaNet but its last projection. Its successors add a decay and a gate."""

    def __init__(
        self, width: int, heads: int, keys: int, values: int, negative_eigenvalues: bool, norm_eps: float
    ) -> None:
        super().__init__()
        self.heads, self.keys, self.largest_beta = heads, keys, 2 if negative_eigenvalues else 1
        self.sizes = [heads * keys, heads * keys, heads * values]
        self.qkv_proj, self.beta_proj = projection(width, sum(self.sizes)), projection(width, heads)
        self.conv1d = CausalConvolution(sum(self.sizes), bias=False)
        nn.init.normal_(self.conv1d.weight, std=FLA_STD)
        self.norm = RMSNorm(values, norm_eps)

    def forward(self, x: Sequences, log_decay: LogDecay | None, state: DeltaState | None) -> tuple[Values, DeltaState]:
        recent, S = unpack(state, 2)
        qkv, recent = self.conv1d(self.qkv_proj(x), recent)
        q, k, v = (by_head(each, self.heads) for each in qkv.split(self.sizes, dim=2))
        q, k = with_length(q, self.keys**-0.5), with_length(k, 1.0)
        y, S = linear_attention(q, k, v, log_decay, self.largest_beta * exact(self.beta_proj(x)).sigmoid(), S)
        return self.norm(y), (recent, S)


class DeltaNet(OneWayLayer):
    """The arguments are the fields of `seqarena info deltanet`."""

    def __init__(
        self,
        width: int,
        causal: bool = True,
        *,
        heads: Annotated[Heads, about(_HEADS)] = None,
        negative_eigenvalues: Negative = False,
        norm_eps: NormEps = FLA_EPS,
    ) -> None:
        super().__init__()
        heads = heads or enough_heads(count_heads(width, 64, most=4), width)
        size = head_size(width, heads)
        self.rule = DeltaRule(width, heads, size, size, negative_eigenvalues, norm_eps)
        self.out_proj = projection(heads * size, width)

    def advance(self, x: Sequences, state: DeltaState | None) -> tuple[Sequences, DeltaState]:
        y, state = self.rule(x, None, state)
        return self.out_proj(y.flatten(2)), state
