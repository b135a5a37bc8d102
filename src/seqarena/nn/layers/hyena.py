"""Hyena of order 2 (Poli et al. 2023, arXiv:2302.10866).

    x₀, x₁, v = conv₃(Wx)        u = x₁ ⊙ v        y = W(x₀ ⊙ (h ∗ u + D ⊙ u))
    h[p] = MLP(t, cos ωp, −sin ωp) · exp(−tδ)        t = p / (max_length − 1)

Departure: the three features of a position are fixed. The authors train them at a rate of 1e-5, which would make the
number of parameters grow with the length, and leave no filter beyond it.
"""

import math
from typing import Annotated

import torch
from jaxtyping import Float
from pydantic import PositiveFloat
from torch import Tensor, nn

from seqarena.core.config import DECLARED
from seqarena.nn.kernels.fft_convolution import fft_convolution
from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.precision import exact, full_precision
from seqarena.nn.layers.base import about
from seqarena.nn.layers.one_way import OneWayLayer
from seqarena.nn.layers.parts import CausalConvolution, Recent, unpack

_BAND = 1e-4  # turns over the whole length
_SLOWEST, _FASTEST = 1.5, 0.3  # the shares of the length after which a channel's filter has fallen to a hundredth
_UNITS = "Units in each of the filter's three sine layers; none for the width, and at most 64."
_RATE = "The highest learning rate of the filter's own parameters; none for train.lr."


class ImplicitFilter(nn.Module):
    max_length: Tensor

    def __init__(self, width: int, units: int, max_length: int) -> None:
        super().__init__()
        self.register_buffer("max_length", torch.tensor(max_length))  # it goes with the weights, whose time it scales
        self.hidden = nn.ModuleList(nn.Linear(inputs, units) for inputs in (3, units, units))
        self.frequencies = nn.Parameter(torch.ones(units))
        self.out_proj = nn.Linear(units, width, bias=False)

    def forward(self, length: int) -> Float[Tensor, "width length"]:
        like = exact(self.frequencies)
        position = torch.arange(length, device=like.device, dtype=like.dtype)[:, None]
        t, angle = position / (self.max_length - 1).clamp(min=1), 2 * math.pi * _BAND * position / self.max_length
        z = torch.cat([t, angle.cos(), -angle.sin()], dim=1).to(self.frequencies.dtype)
        for layer in self.hidden:
            z = (self.frequencies * layer(z)).sin()
        rates = torch.linspace(1 / _SLOWEST, 1 / _FASTEST, self.out_proj.out_features, device=t.device, dtype=t.dtype)
        return (self.out_proj(z) * (-math.log(100) * t * rates).exp()).T


class Hyena(OneWayLayer):
    """The arguments are the fields of `seqarena info hyena`. `max_length` is the scale of the filter's time."""

    def __init__(
        self,
        width: int,
        causal: bool = True,
        *,
        max_length: int = 1024,
        filter_width: Annotated[int | None, about(_UNITS, ge=1, le=1024)] = None,
        kernel_lr: Annotated[PositiveFloat | None, DECLARED, about(_RATE)] = 1e-3,
    ) -> None:
        super().__init__()
        self.kernel_lr = kernel_lr
        self.in_proj = Linear(width, 3 * width)
        self.conv1d = CausalConvolution(3 * width, taps=3, silu=False)
        self.filter = ImplicitFilter(width, filter_width or min(width, 64), max_length)
        self.D = nn.Parameter(torch.randn(width))
        self.out_proj = Linear(width, width)

    def advance(
        self, x: Sequences, state: tuple[Recent, Sequences] | None
    ) -> tuple[Sequences, tuple[Recent, Sequences]]:
        """The state holds every u so far."""
        recent, history = unpack(state, 2)
        projected, recent = self.conv1d(self.in_proj(x), recent)
        x0, x1, v = projected.chunk(3, dim=2)
        u = x1 * v
        history = u if history is None else torch.cat([history, u], dim=1)
        with full_precision(x):
            h = self.filter(history.shape[1])
        if x.shape[1] == 1:
            convolved = (history * h.flip(1).T).sum(dim=1, keepdim=True)
        else:
            convolved = fft_convolution(history, h[None])[:, -x.shape[1] :]
        return self.out_proj((x0 * (convolved + self.D * u)).to(x.dtype)), (recent, history)

    def optimizer_settings(self) -> dict[str, dict[str, float]]:
        own = {"weight_decay": 0.0} | ({} if self.kernel_lr is None else {"lr": self.kernel_lr})
        return {name: own for name, _ in self.filter.named_parameters("filter")}
