"""Structured global convolution, of Li, Cai, Zhang, Chen and Dey (2022), arXiv:2210.09298.

A channel's kernel joins N = 1 + ⌈log₂(max_length / d)⌉ pieces. Each is d parameters, stretched linearly:

    kernel = [w₀, μ⁻¹ w₁, μ⁻² up₂(w₂), μ⁻³ up₄(w₃), …] / Z

Z is the kernel's norm at the start, and then stays as it is. The `power` shape has μ = 1 and multiplies tap j by
(j + 1)^−t instead. Departures: Z is measured when the layer is built and not in its first forward pass, which gives
the same value; for audio at a lower rate, neighbouring taps are summed.
"""

import math
from collections.abc import Mapping
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from seqarena.core.config import DECLARED
from seqarena.nn.kernels.fft_convolution import Kernel, fft_convolution
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.precision import exact
from seqarena.nn.layers.global_convolution import ConvolutionConfig, GlobalConvolution

KERNEL_LR = 3e-2  # at the published 1e-3, the kernel would hardly move in a few thousand steps


class SgconvConfig(ConvolutionConfig):
    kernel_lr: Annotated[PositiveFloat | None, DECLARED] = KERNEL_LR
    """The highest learning rate of the kernel's own parameters; none for train.lr."""
    sub_kernel: int = Field(8, ge=1, le=4096)
    """d, the parameters in each piece of the kernel."""
    shape: Literal["multiscale", "power"] = "multiscale"
    """How the kernel fades: multiscale (by `decay` from piece to piece) or power (as position^−power)."""
    decay: float = Field(2.0, ge=1, le=100)
    """μ, by which each piece is weaker than the one before."""
    decay_max: float | None = Field(None, ge=1, le=100)
    """Spread μ evenly over the channels, from `decay` to this."""
    power: NonNegativeFloat = 1.0
    """t, the exponent of the power shape."""
    init: Literal["normal", "cosine"] = "normal"
    """How the pieces start: normal, or cosine, with another number of periods in each channel."""
    init_scale: int = Field(0, ge=0, le=12)
    """s: use s pieces fewer, and stretch each by a further 2^s."""

    def inactive(self) -> dict[str, str]:
        if self.shape == "power":
            return dict.fromkeys(("decay", "decay_max"), "model.shape=multiscale")
        return {"power": "model.shape=power"}


class SGConv(GlobalConvolution):
    """From (batch, length, width) to the same shape. Past `taps`, which covers `max_length`, the kernel is zero.

    The arguments are the fields that `seqarena info sgconv` describes. The state of `step` is the last inputs.
    """

    config_class = SgconvConfig

    def __init__(
        self,
        width: int,
        max_length: int,
        *,
        causal: bool = True,
        sub_kernel: int = 8,
        decay: float = 2.0,
        decay_max: float | None = None,
        shape: str = "multiscale",
        power: float = 1.0,
        init: str = "normal",
        init_scale: int = 0,
        dropout: float = 0.0,
        glu: bool = True,
        kernel_lr: float | None = KERNEL_LR,
    ) -> None:
        super().__init__(width, causal, dropout, glu)
        if shape not in ("multiscale", "power") or init not in ("normal", "cosine"):
            raise ValueError(f"shape is multiscale or power, and init normal or cosine; not {shape!r} and {init!r}")
        self.kernel_lr = kernel_lr
        self.power = power if shape == "power" else None
        self.decays = (decay, decay_max or decay) if shape == "multiscale" else (1.0, 1.0)
        self.first_piece = sub_kernel * 2**init_scale
        scales = 1 + ((max_length - 1) // self.first_piece).bit_length()
        self.taps = self.first_piece * 2 ** (scales - 1)
        self.receptive_field = self.taps + (not causal)
        self.sub_kernels = nn.Parameter(torch.randn(scales, self.directions, width, sub_kernel))
        if init == "cosine":
            periods = torch.stack([torch.randperm(self.directions * width) for _ in range(scales)])
            angles = 2 * math.pi * periods.view(scales, -1, width, 1) * torch.linspace(0, 1, sub_kernel)
            self.sub_kernels.data = angles.cos()
        self.norm: Tensor
        self.register_buffer("norm", torch.ones(self.directions, width))
        self.freeze_norm()

    @torch.no_grad()
    def freeze_norm(self) -> None:
        """Measure Z again. Call it after giving `sub_kernels` a start of your own."""
        self.norm.fill_(1)
        self.norm.copy_(torch.linalg.vector_norm(self._kernel(self.taps), dim=2))

    def kernel(self, length: int) -> Kernel:
        kernel = self._kernel(length * self.spacing)
        if self.spacing == 1:
            return kernel
        return functional.pad(kernel, (0, -kernel.shape[2] % self.spacing)).unflatten(2, (-1, self.spacing)).sum(3)

    def _kernel(self, length: int) -> Kernel:
        weights = exact(self.sub_kernels) / self.norm[..., None]
        decay = torch.linspace(*self.decays, weights.shape[2], device=weights.device, dtype=weights.dtype)[:, None]
        pieces, covered = [], 0
        for scale, piece in enumerate(weights):
            if covered < length:
                size = max(self.first_piece, covered)
                pieces.append(functional.interpolate(piece * decay**-scale, size, mode="linear"))
                covered += size
        kernel = torch.cat(pieces, dim=2)[..., :length]
        if self.power is None:
            return kernel
        return kernel * torch.arange(1, kernel.shape[2] + 1, device=kernel.device, dtype=kernel.dtype) ** -self.power

    def advance(self, x: Sequences, state: Tensor | None) -> tuple[Sequences, Tensor]:
        seen = x.clone() if state is None else torch.cat([state, x], dim=1)  # the caller may reuse x
        kernel = self.kernel(seen.shape[1])
        if x.shape[1] == 1:
            y = (seen[:, -kernel.shape[2] :] * kernel[0].flip(1).T).sum(dim=1, keepdim=True)
        else:
            y = fft_convolution(seen, kernel)[:, -x.shape[1] :]
        return y, seen[:, -self.taps :]

    def optimizer_settings(self) -> Mapping[str, Mapping[str, float]]:
        return {"sub_kernels": {"lr": self.kernel_lr}} if self.kernel_lr else {}
