"""Rotary positions (Su et al. 2021, arXiv:2104.09864)."""

import torch
from jaxtyping import Float
from torch import Tensor

_LONGEST_PERIOD = 10_000.0


def angles_of(start: int, length: int, pairs: int, like: Tensor) -> Float[Tensor, "length pairs"]:
    exact = torch.promote_types(like.dtype, torch.float32)
    rates = _LONGEST_PERIOD ** -(torch.arange(pairs, device=like.device, dtype=exact) / max(pairs, 1))
    return torch.arange(start, start + length, device=like.device, dtype=exact)[:, None] * rates


def rotate(x: Float[Tensor, "... length size"], start: int = 0) -> Float[Tensor, "... length size"]:
    """Turn pairs of channels by angles that grow with the position. An odd last channel stays as it is."""
    half = x.shape[-1] // 2
    angles = angles_of(start, x.shape[-2], half, x)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    first, second, rest = x.split([half, half, x.shape[-1] - 2 * half], dim=-1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos, rest], dim=-1)
