"""Rotary positions (Su et al. 2021, arXiv:2104.09864)."""

import torch
from jaxtyping import Float
from torch import Tensor

_LONGEST_PERIOD = 10_000.0


def rotate(x: Float[Tensor, "... length size"], start: int = 0) -> Float[Tensor, "... length size"]:
    """Turn pairs of channels by angles that grow with the position. An odd last channel stays as it is."""
    length, half = x.shape[-2], x.shape[-1] // 2
    exact = torch.promote_types(x.dtype, torch.float32)
    rates = _LONGEST_PERIOD ** -(torch.arange(half, device=x.device, dtype=exact) / max(half, 1))
    angles = torch.arange(start, start + length, device=x.device, dtype=exact)[:, None] * rates
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    first, second, rest = x.split([half, half, x.shape[-1] - 2 * half], dim=-1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos, rest], dim=-1)
