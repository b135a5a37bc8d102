"""What S4 and S4D share: in each channel, a linear system s′ = A s + B u, y = C s, sampled at a learnt step Δ.

The state is complex, and only one of each conjugate pair of modes is stored. A's diagonal is −exp(a) + i b.
The two directions of the bidirectional form differ only in C.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Self

import torch
from jaxtyping import Complex, Float
from pydantic import Field, PositiveFloat, model_validator
from torch import Tensor, nn

from seqarena.nn.kernels.precision import exact
from seqarena.nn.kernels.state_space import Modes
from seqarena.nn.layers.global_convolution import KERNEL_LR, ConvolutionConfig, GlobalConvolution


class StateSpaceConfig(ConvolutionConfig):
    state: int = Field(64, ge=2, le=512, multiple_of=2)
    """N, the real size of each channel's state."""
    step_min: PositiveFloat = 1e-3
    """The smallest step Δ at the start. A channel remembers about 1 / Δ positions."""
    step_max: PositiveFloat = 1e-1
    """The largest; they are spread log-uniformly."""

    @model_validator(mode="after")
    def _steps_in_order(self) -> Self:
        if self.step_min > self.step_max:
            raise ValueError(f"model.step_min ({self.step_min}) is above model.step_max ({self.step_max}). Change one")
        return self


class StateSpace(GlobalConvolution):
    config_class = StateSpaceConfig
    dynamics: tuple[str, ...] = ("log_step", "log_negative_real", "imaginary")
    """The parameters that have the kernel's own learning rate, and no weight decay."""

    def __init__(
        self,
        width: int,
        *,
        causal: bool = True,
        state: int = 64,
        step_min: float = 1e-3,
        step_max: float = 1e-1,
        dropout: float = 0.0,
        glu: bool = True,
        kernel_lr: float | None = KERNEL_LR,
    ) -> None:
        if state < 2 or state % 2:
            raise ValueError(f"state counts conjugate pairs of modes, so it must be even and positive, not {state}")
        super().__init__(width, causal, dropout, glu)
        self.kernel_lr = kernel_lr
        self.log_step = nn.Parameter(torch.empty(width).uniform_(math.log(step_min), math.log(step_max)))
        self.log_negative_real = nn.Parameter(torch.full((width, state // 2), math.log(0.5)))
        self.imaginary = nn.Parameter(torch.empty(width, state // 2))
        # Real and imaginary parts, which every optimiser, file format and cast of the module can take.
        self.readout = nn.Parameter(torch.randn(self.directions, width, state // 2, 2) * 0.5**0.5)
        self._start_modes(width, state // 2)

    @abstractmethod
    def _start_modes(self, width: int, modes: int) -> None:
        """Set `imaginary`, and add any further parameters of A and B."""

    def _step_size(self) -> Float[Tensor, "width 1"]:
        return self.spacing * exact(self.log_step).exp()[:, None]

    def _diagonal(self) -> Modes:
        return torch.complex(-exact(self.log_negative_real).exp(), exact(self.imaginary))

    def _readout(self) -> Complex[Tensor, "direction width mode"]:
        return torch.view_as_complex(exact(self.readout))

    def optimizer_settings(self) -> Mapping[str, Mapping[str, float]]:
        rate = {"lr": self.kernel_lr} if self.kernel_lr else {}
        return dict.fromkeys(self.dynamics, rate | {"weight_decay": 0.0})
