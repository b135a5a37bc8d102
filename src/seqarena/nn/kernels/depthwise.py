"""Depthwise convolutions: ours of a few taps, with the channels last, and PyTorch's `conv1d`, with them first."""

from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from seqarena.nn.kernels.operation import Operation
from seqarena.nn.kernels.padding import Sequences

Taps = Float[Tensor, "width 1 tap"]
Bias = Float[Tensor, " width"] | None


def depthwise_convolution(
    padded: Float[Tensor, "batch length+taps-1 width"],
    weight: Taps,
    bias: Bias,
    silu: bool = False,
) -> Sequences:
    return _convolution(padded, weight.squeeze(1).T, weight.new_zeros(len(weight)) if bias is None else bias, silu)


def causal_convolution(x: Sequences, weight: Taps, bias: Bias, silu: bool) -> Sequences:
    return depthwise_convolution(functional.pad(x, (0, 0, weight.shape[2] - 1, 0)), weight, bias, silu)


def _plain(
    x: Float[Tensor, "batch padded width"], taps: Float[Tensor, "tap width"], bias: Float[Tensor, " width"], silu: bool
) -> Sequences:
    y = functional.conv1d(x.mT, taps.T[:, None], bias, groups=len(bias)).mT.contiguous()
    return functional.silu(y) if silu else y


_convolution = Operation("depthwise_convolution", _plain, "seqarena.nn.kernels.fused.depthwise")


def _plain_conv1d(
    x: Float[Tensor, "batch width length"], weight: Taps, bias: Bias, padding: int
) -> Float[Tensor, "batch width outputs"]:
    return functional.conv1d(x, weight, bias, padding=padding, groups=len(weight))


depthwise_conv1d = Operation(
    "depthwise_conv1d", _plain_conv1d, "seqarena.nn.kernels.fused.conv1d",
    takes=lambda x, weight, _, padding: padding >= 0 and x.shape[2] + 2 * padding >= weight.shape[2],
)  # fmt: skip
