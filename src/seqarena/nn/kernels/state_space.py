"""Kernels K[ℓ] = C Ā^ℓ B̄ of discrete state-space models, without a channels × modes × length tensor.

With ℓ = a × block + b, the kernel is the product of two tables of about √length entries: C Ā^(a × block) and Ā^b B̄.
"""

import math

import torch
from jaxtyping import Complex, Float
from torch import Tensor

from seqarena.nn.kernels.fft_convolution import Kernel

Modes = Complex[Tensor, "width mode"]
Matrices = Float[Tensor, "width state state"]


def diagonal_kernel(log_transition: Modes, weights: Complex[Tensor, "direction width mode"], length: int) -> Kernel:
    """K[ℓ] = 2 Re Σₙ weights[n] · exp(ℓ · log_transition[n])."""
    block = math.isqrt(length - 1) + 1
    within = torch.arange(block, device=weights.device, dtype=log_transition.real.dtype)
    fine, coarse = (_powers(log_transition, lags) for lags in (within, block * within))
    # Re(uv) is the dot product of the real and imaginary parts of ū and v.
    left = torch.view_as_real((2 * weights[:, :, None] * torch.view_as_complex(coarse)).conj_physical())
    return (left.flatten(-2) @ fine.flatten(-2).mT).flatten(-2)[..., :length]


def _powers(log_transition: Modes, lags: Float[Tensor, " lag"]) -> Float[Tensor, "width lag mode 2"]:
    """In real arithmetic, which is vectorised where the complex exponential is not."""
    decay, angle = (lags[:, None] * part[:, None].contiguous() for part in (log_transition.real, log_transition.imag))
    size = decay.exp()
    return torch.stack([size * angle.cos(), size * angle.sin()], dim=-1)


def dense_kernel(
    change: Matrices, inward: Float[Tensor, "width state"], outward: Float[Tensor, "direction width state"], length: int
) -> Kernel:
    """K[ℓ] = outward · (I + change)^ℓ · inward. Each squaring of the matrix doubles one of the tables.

    The identity is kept apart, since adding it would round away most of a small step's change.
    """
    doublings = (length - 1).bit_length()
    fine, coarse = inward[:, None], outward.transpose(0, 1)
    for index in range(doublings):
        if index:
            change = torch.baddbmm(change, change, change, beta=2)
        if index < doublings / 2:
            fine = torch.cat([fine, torch.baddbmm(fine, fine, change.mT)], dim=1)
        else:
            coarse = torch.cat([coarse, torch.baddbmm(coarse, coarse, change)], dim=1)
    return (coarse @ fine.mT).unflatten(1, (-1, len(outward))).permute(2, 0, 1, 3).flatten(2)[..., :length]
