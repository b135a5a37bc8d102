"""A depthwise convolution of a few taps, with the channels last."""

from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from seqarena.nn.kernels.operation import Operation
from seqarena.nn.kernels.padding import Sequences


def depthwise_convolution(
    padded: Float[Tensor, "batch length+taps-1 width"],
    weight: Float[Tensor, "width 1 taps"],
    bias: Float[Tensor, " width"] | None,
    silu: bool = False,
) -> Sequences:
    return _convolution(padded, weight.squeeze(1).T, weight.new_zeros(len(weight)) if bias is None else bias, silu)


def _plain(
    x: Float[Tensor, "batch padded width"], taps: Float[Tensor, "tap width"], bias: Float[Tensor, " width"], silu: bool
) -> Sequences:
    y = functional.conv1d(x.mT, taps.T[:, None], bias, groups=len(bias)).mT.contiguous()
    return functional.silu(y) if silu else y


_convolution = Operation("depthwise_convolution", _plain, "seqarena.nn.kernels.fused.depthwise")
