"""What several of today's layers are built from."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import torch
from jaxtyping import Float
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from seqarena.nn.kernels.depthwise import depthwise_convolution
from seqarena.nn.kernels.fused.dispatch import may_stand_in
from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.normalisation import RMSNorm
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.whole_layers import is_small
from seqarena.nn.layers.base import about

Heads = Annotated[int | None, Field(ge=1, le=256)]
Recent = Float[Tensor, "batch taps-1 width"]

FLA_STD = 0.02
"""flash-linear-attention's models, like Llama, draw every weight with this standard deviation."""
FLA_EPS = 1e-6
"""Their ε in a head's RMSNorm. With weights so small, it sets the size of a layer's first outputs."""

NormEps = Annotated[float, about("What the RMSNorm of each head adds under its root.", gt=0, le=1)]
FourHeads = Annotated[Heads, about("Heads; none for the authors' four, or fewer below a width of 256.")]


class CausalConvolution(nn.Conv1d):
    """Depthwise, and followed by SiLU unless `silu` is off. Its state is its last inputs."""

    def __init__(self, width: int, taps: int = 4, bias: bool = True, silu: bool = True) -> None:
        super().__init__(width, width, taps, groups=width, bias=bias)
        self.silu = silu

    def forward(self, x: Sequences, recent: Recent | None = None) -> tuple[Sequences, Recent]:  # type: ignore[override]
        seen = functional.pad(x, (0, 0, self.kernel_size[0] - 1, 0)) if recent is None else torch.cat([recent, x], 1)
        return depthwise_convolution(seen, self.weight, self.bias, self.silu), seen[:, x.shape[1] :].clone()


def runs_whole(
    layer: nn.Module, kind: type, x: Sequences, projections: Sequence[Any], conv: Any = None, norm: Any = None
) -> bool:
    """Whether an operation of `whole_layers` may stand in for a small layer: it is of just that kind, and as built."""
    parts: list[tuple[nn.Module, type]] = [(each, Linear) for each in projections]
    parts += [] if conv is None else [(conv, CausalConvolution), (norm, RMSNorm)]
    if type(layer) is not kind or not may_stand_in(x, *parts) or not is_small(x):
        return False
    return (conv is None or conv.silu) and all(each.bias is None for each in projections)


def projection(inputs: int, outputs: int, std: float = FLA_STD, bias: bool = False) -> Linear:
    """With normal weights, and a bias that starts at zero."""
    layer = Linear(inputs, outputs, bias)
    nn.init.normal_(layer.weight, std=std)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def step_bias(*shape: int) -> nn.Parameter:
    """Its softplus, the first step size, is log-uniform from 0.001 to 0.1."""
    return nn.Parameter(torch.empty(shape).uniform_(math.log(1e-3), math.log(1e-1)).exp().expm1().log())


def log_rates(heads: int, lowest: float = 1.0) -> nn.Parameter:
    """The logarithms of −A, which is uniform up to 16."""
    return nn.Parameter((16 - (16 - lowest) * torch.rand(heads)).log())


def count_heads(channels: int, size: int, most: int = 256) -> int:
    """Heads of the authors' `size` where there is room for two or more, and otherwise two smaller ones."""
    return min(max(2, channels // size), most)


def head_size(channels: float, heads: int) -> int:
    """Channels that do not divide among the heads are left out, so that almost any width will do."""
    if channels < heads:
        raise ValueError(f"{heads} heads cannot share {channels:g} channels; use fewer heads or a larger width")
    return int(channels // heads)


def by_head(x: Float[Tensor, "... channels"], heads: int) -> Float[Tensor, "... head size"]:
    return x.unflatten(-1, (heads, -1))


def unpack(state: Any, parts: int) -> Any:
    """A layer starts from None, which stands for each of its parts."""
    return (None,) * parts if state is None else state
