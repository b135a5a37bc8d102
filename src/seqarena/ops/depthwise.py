"""A depthwise convolution of a few taps, with the channels last."""

from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from seqarena.ops.fused.dispatch import can_fuse
from seqarena.ops.padding import Sequences


def depthwise_convolution(
    padded: Float[Tensor, "batch length+taps-1 width"],
    weight: Float[Tensor, "width 1 taps"],
    bias: Float[Tensor, " width"] | None,
    silu: bool = False,
) -> Sequences:
    if can_fuse(padded, weight, bias):
        from seqarena.ops.fused.depthwise import FusedConvolution

        return FusedConvolution.apply(
            padded, weight[:, 0].T, weight.new_zeros(len(weight)) if bias is None else bias, silu
        )
    y = functional.conv1d(padded.mT, weight, bias, groups=len(weight)).mT.contiguous()
    return functional.silu(y) if silu else y
