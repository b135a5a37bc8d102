"""Convolution over time with the channels last, computing only the outputs that are wanted."""

from jaxtyping import Float
from torch import Tensor
from torch.nn import functional


def causal_convolution(
    x: Float[Tensor, "batch length inputs"],
    weight: Float[Tensor, "channels inputs tap"],
    bias: Float[Tensor, " channels"] | None,
    *,
    outputs: int,
    dilation: int = 1,
    stride: int = 1,
) -> Float[Tensor, "batch outputs channels"]:
    """The last `outputs` outputs, `stride` apart and ending at the last position. The last tap is the present."""
    # Taps that only ever meet padding are dropped, or a deep level would pad far beyond the sequence.
    taps = min(weight.shape[2], (x.shape[1] - 1) // dilation + 1)
    if taps < weight.shape[2]:
        weight = weight[:, :, -taps:]
    missing = (outputs - 1) * stride + 1 + (taps - 1) * dilation - x.shape[1]
    if missing:
        x = functional.pad(x, (0, 0, missing, 0))  # crops when negative
    # Seen as an image of height 1 in channels-last order, x needs no copy on its way in or out.
    image = x.unsqueeze(1).permute(0, 3, 1, 2)
    spacing = dilation if taps > 1 else 1
    y = functional.conv2d(image, weight.unsqueeze(2), bias, stride=(1, stride), dilation=(1, spacing))
    return y.permute(0, 2, 3, 1).squeeze(1)


def centred_convolution(
    x: Float[Tensor, "batch length inputs"],
    weight: Float[Tensor, "channels inputs tap"],
    bias: Float[Tensor, " channels"] | None,
    *,
    dilation: int,
    ahead: int,
) -> Float[Tensor, "batch length channels"]:
    """The same convolution with its last `ahead` taps in the future."""
    shifted = functional.pad(x, (0, 0, 0, ahead * dilation))
    return causal_convolution(shifted, weight, bias, outputs=x.shape[1], dilation=dilation)
