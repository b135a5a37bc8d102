"""The mLSTM layer of xLSTM 7B (Beck et al. 2025, arXiv:2503.13427).

    q, k, v, r = Wx        i, f = 15 · tanh((Wx + b) / 15)
    C = σ(f) · C + exp(i) · k vᵀ / √keys        n = σ(f) · n + exp(i) · k / √keys
    y = W(LayerNorm(Cᵀq / max(|nᵀq|, 1)) ⊙ σ(r))

The authors also rescale the state by a running maximum, which changes no result.
With i capped at 15, float32 has room without it.
"""

import math

import torch
from torch import nn
from torch.nn import functional

from seqarena.nn.kernels.linear_attention import Keys, Memory, PerHead, Values, linear_attention
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.precision import exact
from seqarena.nn.layers.one_way import OneWayLayer
from seqarena.nn.layers.parts import FourHeads, by_head, count_heads, head_size, projection

_CAP = 15


def normalised_attention(
    q: Keys, k: Keys, v: Values, i: PerHead, f: PerHead, state: Memory | None = None
) -> tuple[Values, Memory]:
    """n is the last column of the state: it is what a value of 1 leaves there."""
    written = k * (i.exp() / math.sqrt(k.shape[3]))[..., None]
    with_one = functional.pad(exact(v) if v.dtype == torch.float16 else v, (0, 1), value=1.0)  # exp(i) overflows it
    read, state = linear_attention(q, written, with_one, functional.logsigmoid(f)[..., None], state=state)
    y, n = read.split([v.shape[3], 1], dim=3)
    return (y / n.abs().clamp(min=1)).to(v.dtype), state


class MLSTM(OneWayLayer):
    """The arguments are the fields of `seqarena info mlstm`. `n_layers` is the depth of the model around it."""

    no_weight_decay = ("gate_proj.bias", "gain")

    def __init__(self, width: int, causal: bool = True, *, heads: FourHeads = None, n_layers: int = 1) -> None:
        super().__init__()
        self.heads = heads = heads or count_heads(width, 64, most=4)
        keys, values = heads * head_size(width / 2, heads), heads * head_size(width, heads)
        self.sizes = [keys, keys, values, values]
        self.in_proj = projection(width, sum(self.sizes), std=math.sqrt(2 / (5 * width)))
        self.gate_proj = projection(width, 2 * heads, std=0.0)
        self.gate_proj.bias = nn.Parameter(torch.cat([torch.full((heads,), -10.0), torch.linspace(3, 6, heads)]))
        self.gain = nn.Parameter(torch.ones(values))
        self.out_proj = projection(values, width, std=2 / (n_layers * math.sqrt(width)))

    def advance(self, x: Sequences, state: Memory | None) -> tuple[Sequences, Memory]:
        q, k, v, r = self.in_proj(x).split(self.sizes, dim=2)
        q, k, v = (by_head(each, self.heads) for each in (q, k, v))
        i, f = (_CAP * (exact(self.gate_proj(x)) / _CAP).tanh()).chunk(2, dim=2)
        y, state = normalised_attention(q, k, v, i, f, state)
        y = functional.layer_norm(y, y.shape[3:], eps=1e-6).flatten(2) * self.gain
        return self.out_proj(y * r.sigmoid()), state
