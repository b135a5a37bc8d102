"""The sLSTM layer of xLSTM (Beck et al. 2024, arXiv:2405.04517): an LSTM with an exponential input gate.

    i, f = W · SiLU(conv(x)) + Rh + b        z, o = Wx + Rh + b        W and R have one block for each head
    c = σ(f) · c + exp(i) · tanh(z)          n = σ(f) · n + exp(i)
    h = σ(o) · c / n                         y = LayerNorm(h), in each head

c and n are kept divided by exp(m), where m is the largest logarithm of a weight in their sums. The layer has no output
projection, so only the block's feed-forward layer mixes its heads.
"""

import math
from typing import Annotated

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.precision import exact, full_precision
from seqarena.nn.kernels.scan.function import scan
from seqarena.nn.layers.base import about
from seqarena.nn.layers.one_way import OneWayLayer
from seqarena.nn.layers.parts import CausalConvolution, Recent, by_head, head_size, unpack

Vector = Float[Tensor, "batch head size"]
Cell = tuple[Vector, Vector, Vector, Vector]

_EMPTY = -1e4  # the m of sums that have no term yet


class SLSTM(OneWayLayer):
    """The arguments are the fields of `seqarena info slstm`. It starts by its place among `n_layers` blocks."""

    no_weight_decay = ("conv1d.bias", "recurrent", "bias", "gain")

    def __init__(
        self,
        width: int,
        causal: bool = True,
        *,
        heads: Annotated[int, about("Heads, each with its own recurrent weights.", ge=1, le=256)] = 4,
        layer_idx: int = 0,
        n_layers: int = 1,
    ) -> None:
        super().__init__()
        self.heads, size = heads, head_size(width, heads)
        self.conv1d = CausalConvolution(heads * size)
        # Each is (head, input, output), with the outputs of i and f, of z and o, or of all four side by side.
        self.if_weight = nn.Parameter(math.sqrt(2 / (5 * width)) * torch.randn(heads, size, 2 * size))
        self.zo_weight = nn.Parameter(math.sqrt(2 / (5 * width)) * torch.randn(heads, size, 2 * size))
        self.recurrent = nn.Parameter(torch.zeros(heads, size, 4 * size))
        forget = 5 - 12 * torch.linspace(0, 1, size) ** (0.3 + 1.3 * layer_idx / max(1, n_layers - 1))
        self.bias = nn.Parameter(functional.pad(forget, (size, 2 * size)).repeat(heads))
        self.gain = nn.Parameter(torch.ones(heads * size))

    def advance(self, x: Sequences, state: tuple[Recent, Cell] | None) -> tuple[Sequences, tuple[Recent, Cell]]:
        recent, cell = unpack(state, 2)
        used, R = x[..., : len(self.gain)], exact(self.recurrent)
        convolved, recent = self.conv1d(used, recent)
        pairs = (convolved, self.if_weight), (used, self.zo_weight)
        given = torch.cat([torch.einsum("blhi,hio->blho", by_head(each, self.heads), W) for each, W in pairs], dim=3)

        def step(cell: Cell, given: Float[Tensor, "batch head 4*size"]) -> tuple[Vector, Cell]:
            h, c, n, m = cell
            i, f, z, o = (given + torch.einsum("bhi,hio->bho", h, R)).chunk(4, dim=2)
            faded = m + functional.logsigmoid(f)
            m = torch.maximum(i, faded)
            write, keep = (i - m).exp(), (faded - m).exp()
            c, n = keep * c + write * z.tanh(), keep * n + write
            h = o.sigmoid() * c / n
            return h, (h, c, n, m)

        if cell is None:
            h, c, n, m = R.new_zeros(4, len(x), *R.shape[:2])
            cell = h, c, n, m + _EMPTY
        with full_precision(x):
            h, cell = scan(step, cell, exact(given) + by_head(self.bias, self.heads))
        y = functional.layer_norm(h, h.shape[3:]).flatten(2) * self.gain
        return functional.pad(y, (0, x.shape[2] - y.shape[2])).to(given.dtype), (recent, cell)
