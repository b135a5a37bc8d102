"""Convolution over time with the channels last, computing only the outputs that are wanted."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

_SMALLEST_CONVOLUTION = 5_000_000  # multiplications; below this, a CPU takes longer to set one up than to compute it


def rectified_convolution(
    x: Float[Tensor, "batch length inputs"],
    weight: Float[Tensor, "channels inputs tap"],
    bias: Float[Tensor, " channels"] | None,
    *,
    outputs: int,
    dilation: int = 1,
    stride: int = 1,
) -> Float[Tensor, "batch outputs channels"]:
    """The ReLU of a causal convolution's last `outputs` outputs, `stride` apart and ending at the last position.

    The last tap is the present. Outputs from before the first position are zero, so they can pad the next convolution.
    """
    size, length, _ = x.shape
    # Taps that only ever meet padding are dropped, or a deep level would pad far beyond the sequence.
    taps = min(weight.shape[2], (length - 1) // dilation + 1)
    if taps < weight.shape[2]:
        weight = weight[:, :, -taps:]
    spacing, window = dilation if taps > 1 else 1, (taps - 1) * dilation + 1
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
    shifted = functional.pad(x, (0, 0, 0, ahead * dilation))
    return rectified_convolution(shifted, weight, bias, outputs=x.shape[1], dilation=dilation)
