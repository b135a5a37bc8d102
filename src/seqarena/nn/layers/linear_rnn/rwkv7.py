"""The time mixing of RWKV-7 (Peng et al. 2025, arXiv:2503.14456): a delta rule with a rate and a decay by channel.

    r, k, v = Wx        w = exp(−σ(low(x)) / √e)        a = σ(low(x))        g = low(x)
    κ = k ⊙ k_k, scaled to length 1        k = k ⊙ (1 + (a − 1) ⊙ k_a)
    S = diag(w) · S − (κ ⊙ a)(Sᵀκ)ᵀ + k vᵀ
    y = W((LayerNorm(Sᵀr) + (r · (k ⊙ r_k)) v) ⊙ g)

Each map reads its own mix of this input and the one before, and low() has a low rank. The authors' later blocks also
mix in the first block's values. A layer here sees only its own input, so each is computed as their first is.
"""

import math
from collections.abc import Callable
from typing import Annotated

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.linear_attention import Memory
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.precision import exact, full_precision
from seqarena.nn.kernels.scan.function import scan
from seqarena.nn.layers.base import about
from seqarena.nn.layers.one_way import OneWayLayer
from seqarena.nn.layers.parts import Heads, by_head, count_heads, head_size

Vector = Float[Tensor, "batch head size"]
RWKVState = tuple[Float[Tensor, "batch 1 width"], Memory]

_MIXES = {"r": 0.2, "w": 0.9, "k": 0.7, "v": 0.7, "a": 0.9, "g": 0.2}


def _step(S: Memory, r: Vector, w: Vector, k: Vector, v: Vector, kappa: Vector, a: Vector) -> tuple[Vector, Memory]:
    held = torch.einsum("bhk,bhkv->bhv", kappa, S)
    S = w[..., None] * S - (kappa * a)[..., None] * held[..., None, :] + k[..., None] * v[..., None, :]
    return torch.einsum("bhk,bhkv->bhv", r, S), S


def _orthogonal(inputs: int, outputs: int, gain: float) -> Linear:
    layer = Linear(inputs, outputs, bias=False)
    nn.init.orthogonal_(layer.weight, gain)
    return layer


def _low_rank(width: int, inner: int, roots: float, between: Callable[[], nn.Module]) -> nn.Sequential:
    """The authors' rank is `roots` · √width in steps of 32, and 8 in their model of width 32."""
    rank = min(max(32, 32 * round(roots * math.sqrt(width) / 32)), max(1, width // 4))
    return nn.Sequential(_orthogonal(width, rank, 0.0), between(), _orthogonal(rank, inner, 0.1))


class RWKV7(OneWayLayer):
    """The arguments are the fields of `seqarena info rwkv7`. It starts by its place among `n_layers` blocks."""

    def __init__(
        self,
        width: int,
        causal: bool = True,
        *,
        heads: Annotated[Heads, about("Heads; none for heads of 64 channels, and at least two.")] = None,
        layer_idx: int = 0,
        n_layers: int = 1,
    ) -> None:
        super().__init__()
        self.heads = heads = heads or count_heads(width, 64)
        size = head_size(width, heads)
        inner, depth, above = heads * size, layer_idx / max(1, n_layers - 1), 1 - layer_idx / n_layers
        self.mixes = nn.ParameterList(1 - (torch.arange(width) / width) ** (by * above) for by in _MIXES.values())
        self.r_proj, self.k_proj, self.v_proj = (_orthogonal(width, inner, gain) for gain in (1.0, 0.1, 1.0))
        self.w_proj, self.a_proj = _low_rank(width, inner, 2.5, nn.Tanh), _low_rank(width, inner, 2.5, nn.Identity)
        self.g_proj = _low_rank(width, inner, 5, nn.Sigmoid)
        ramp, in_head = torch.linspace(0, 1, inner), torch.linspace(-1, 1, size).repeat(heads)
        zigzag = in_head * in_head.abs()
        self.w_bias = nn.Parameter(6 * ramp ** (1 + depth**0.3) + 2.5 * zigzag - 5.5)
        self.a_bias = nn.Parameter(0.4 * ramp + 0.3 * zigzag - 0.39)
        self.k_k = nn.Parameter(0.76 - 0.1 * ramp)
        self.k_a, self.r_k = nn.Parameter(torch.full((inner,), 1.02)), nn.Parameter(torch.full((inner,), -0.04))
        self.gain = nn.Parameter(torch.full((inner,), ((1 + layer_idx) / n_layers) ** 0.7))
        self.shift = nn.Parameter(torch.zeros(inner))
        self.out_proj = _orthogonal(inner, width, 0.0)
        decayed = {f"{name}_proj.weight" for name in ("r", "k", "v", "out")}
        self.no_weight_decay = tuple(name for name, _ in self.named_parameters() if name not in decayed)

    def advance(self, x: Sequences, state: RWKVState | None) -> tuple[Sequences, RWKVState]:
        size = len(self.gain) // self.heads
        last, S = state or (torch.zeros_like(x[:, :1]), x.new_zeros(len(x), self.heads, size, size))
        change = torch.cat([last, x[:, :-1]], dim=1) - x
        maps = (getattr(self, f"{name}_proj") for name in _MIXES)
        r, w, k, v, a, g = (exact(each(x.addcmul(change, mix))) for each, mix in zip(maps, self.mixes, strict=True))
        w, a = (-math.exp(-0.5) * (w + self.w_bias).sigmoid()).exp(), (a + self.a_bias).sigmoid()
        kappa, k = k * self.k_k, k * (1 + (a - 1) * self.k_a)
        r, w, k, v, kappa, a, r_k = (by_head(each, self.heads) for each in (r, w, k, v, kappa, a, self.r_k))
        with full_precision(x):
            y, S = scan(_step, exact(S), r, w, k, v, functional.normalize(kappa, dim=3), a)
        y = functional.layer_norm(y, (size,), eps=64e-5).flatten(2) * self.gain + self.shift
        y = y + ((r * k * r_k).sum(dim=3, keepdim=True) * v).flatten(2)
        return self.out_proj((y * g).to(x.dtype)), (x[:, -1:].clone(), S)

    def optimizer_settings(self) -> dict[str, dict[str, float]]:
        return super().optimizer_settings() | {"w_bias": {"weight_decay": 0.0, "lr_scale": 2.0}}
