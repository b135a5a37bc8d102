"""Dropout and noise that are cheap on a CPU, where PyTorch's own draws can cost more than the layer before it."""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn

_LEVELS = 2**16


def dropout_mask(like: Float[Tensor, "..."], shape: Sequence[int], rate: float) -> Float[Tensor, "..."]:
    """Zero with probability `rate`, to within 2⁻¹⁶, and otherwise whatever keeps the mean at 1."""
    if not like.is_cpu:
        return like.new_empty(tuple(shape)).bernoulli_(1 - rate).div_(1 - rate)
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    kept = _signed_levels(shape).ge_(dropped - _LEVELS // 2)
    return kept.mul_(_LEVELS / (_LEVELS - dropped)).to(like.dtype)


def uniform_noise(like: Float[Tensor, "..."], shape: Sequence[int], deviation: float) -> Float[Tensor, "..."]:
    bound = math.sqrt(3) * deviation
    if not like.is_cpu:
        return like.new_empty(tuple(shape)).uniform_(-bound, bound)
    return _signed_levels(shape).mul_(2 * bound / _LEVELS).to(like.dtype)


def _signed_levels(shape: Sequence[int]) -> Float[Tensor, "..."]:
    """One 64-bit draw serves four elements."""
    count = math.prod(shape)
    draws = torch.empty((count + 3) // 4, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    return draws[:count].view(tuple(shape)).float()


class Dropout(nn.Module):
    """With `whole_channels`, an example loses the same channels at every position."""

    def __init__(self, rate: float, whole_channels: bool = False) -> None:
        super().__init__()
        self.rate = rate
        self.whole_channels = whole_channels

    def forward(self, x: Float[Tensor, "batch ... channels"]) -> Float[Tensor, "batch ... channels"]:
        if not self.training or not self.rate:
            return x
        shape = (len(x), *[1] * (x.ndim - 2), x.shape[-1]) if self.whole_channels else x.shape
        return x * dropout_mask(x, shape, self.rate)

    def extra_repr(self) -> str:
        return f"rate={self.rate}, whole_channels={self.whole_channels}"
