"""Convolution over time with the channels last, computing only the outputs that are wanted."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from seqarena.nn.kernels.fused.dispatch import can_fuse, is_worth_it
from seqarena.nn.kernels.operation import Operation

_SMALLEST_CONVOLUTION = 5_000_000  # multiplications; below this, a CPU takes longer to set one up than to compute it
# Where the fused kernel wins. It fills its vectors with positions, and gives its threads whole examples.
_MOST_CHANNELS, _FEWEST_OUTPUTS, _FEWEST_EXAMPLES = 20, 256, 8


def rectified_convolution(
    x: Float[Tensor, "batch length inputs"],
    weight: Float[Tensor, "channels inputs tap"],
    bias: Float[Tensor, " channels"] | None,
    *,
    outputs: int,
    dilation: int = 1,
    stride: int = 1,
    may_fuse: bool = True,
) -> Float[Tensor, "batch outputs channels"]:
    """The ReLU of a causal convolution's last `outputs` outputs, `stride` apart and ending at the last position.

    The last tap is the present. Outputs from before the first position are zero, so they can pad the next convolution.
    Fused outputs lie in memory with the channels first, so `may_fuse` should be false if a stride follows.
    """
    size, length, _ = x.shape
    # Taps that only ever meet padding are dropped, or a deep level would pad far beyond the sequence.
    taps = min(weight.shape[2], (length - 1) // dilation + 1)
    if taps < weight.shape[2]:
        weight = weight[:, :, -taps:]
    spacing, window = dilation if taps > 1 else 1, (taps - 1) * dilation + 1
    if may_fuse and stride == 1 and outputs <= length and _fusing_pays(x, weight, bias, outputs):
        return _fused(x, weight, bias, outputs, length - outputs - window + 1, spacing)
    if missing := (outputs - 1) * stride + window - length:
        x = functional.pad(x, (0, 0, missing, 0))  # crops when negative
    early = outputs - (length - 1) // stride - 1
    if x.is_cpu and spacing == 1 and early <= 0 and size * outputs * weight.numel() < _SMALLEST_CONVOLUTION:
        return functional.linear(x.unfold(1, taps, stride).flatten(2), weight.flatten(1), bias).relu()
    # Seen as an image of height 1 in channels-last order, x needs no copy on its way in or out.
    image = x.unsqueeze(1).permute(0, 3, 1, 2)
    y = functional.conv2d(image, weight.unsqueeze(2), bias, stride=(1, stride), dilation=(1, spacing))
    if early > 0:
        with torch.no_grad():  # the ReLU passes no gradient through a zero
            y[..., :early] = 0
    return y.relu_().permute(0, 2, 3, 1).squeeze(1)


def centred_convolution(
    x: Float[Tensor, "batch length inputs"],
    weight: Float[Tensor, "channels inputs tap"],
    bias: Float[Tensor, " channels"] | None,
    *,
    dilation: int,
    ahead: int,
) -> Float[Tensor, "batch length channels"]:
    """The same, with the last `ahead` taps in the future."""
    length, behind, reach = x.shape[1], weight.shape[2] - 1 - ahead, (x.shape[1] - 1) // dilation
    if _fusing_pays(x, weight, bias, length):
        if max(behind, ahead) > reach:  # as above
            weight, behind = weight[:, :, max(behind - reach, 0) : behind + reach + 1], min(behind, reach)
        return _fused(x, weight, bias, length, -behind * dilation, dilation)
    shifted = functional.pad(x, (0, 0, 0, ahead * dilation))
    return rectified_convolution(shifted, weight, bias, outputs=length, dilation=dilation)


def _fusing_pays(x: Tensor, weight: Tensor, bias: Tensor | None, outputs: int) -> bool:
    fits = len(weight) <= _MOST_CHANNELS and is_worth_it(outputs >= _FEWEST_OUTPUTS and len(x) >= _FEWEST_EXAMPLES)
    return fits and not torch.is_autocast_enabled("cpu") and can_fuse(x, weight, bias)


def _fused(x: Tensor, weight: Tensor, bias: Tensor | None, outputs: int, origin: int, dilation: int) -> Tensor:
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    return _narrow(x.mT, weight, bias, outputs, origin, dilation).mT


def _plain(
    x: Float[Tensor, "batch inputs length"],
    weight: Float[Tensor, "channels inputs tap"],
    bias: Float[Tensor, " channels"],
    outputs: int,
    origin: int,
    dilation: int,
) -> Float[Tensor, "batch channels outputs"]:
    """`origin` is where the first output's first tap lies. Positions outside x are zero."""
    end = origin + outputs + (weight.shape[2] - 1) * dilation
    return functional.conv1d(functional.pad(x, (-origin, end - x.shape[2])), weight, bias, dilation=dilation).relu()


_narrow = Operation("rectified_convolution", _plain, "seqarena.nn.kernels.fused.convolution")
