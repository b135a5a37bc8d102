"""The linear recurrent unit (Orvieto et al. 2023, arXiv:2303.06349), whose state is complex.

    a = exp(−exp ν + i · exp θ)        h = a ⊙ h + exp(γ) ⊙ Bx        y = GLU(W · GELU(Re(Ch) + D ⊙ x))

The eigenvalues a start evenly spread over a ring, and exp γ = √(1 − |a|²) keeps the state as large as the input.
"""

import math
from typing import Annotated, Any, Self

import torch
from jaxtyping import Complex
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from seqarena.core.config import DECLARED, Config, TaskNeeds
from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.linear_scan import linear_scan
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.precision import exact
from seqarena.nn.layers.one_way import OneWayLayer
from seqarena.nn.layers.parts import projection

Modes = Complex[Tensor, "batch mode"]

_MARGIN = 1e-6  # keeps a draw at the edge of its range from having an infinite logarithm


class LruConfig(Config):
    state: int | None = Field(None, ge=1, le=8192)
    """Complex modes; none for as many as the width."""
    r_min: Annotated[float, DECLARED] = Field(0.0, ge=0, lt=1)
    """The smallest size of an eigenvalue at the start. Raised to 0.9 where a task needs a long memory."""
    r_max: Annotated[float, DECLARED] = Field(1.0, gt=0, le=1)
    """The largest."""
    max_phase: Annotated[float, DECLARED] = Field(math.tau, gt=0, le=math.tau)
    """The largest angle by which a mode turns in one step at the start."""

    @model_validator(mode="after")
    def _is_a_ring(self) -> Self:
        if self.r_min > self.r_max:
            raise ValueError(f"r_min ({self.r_min}) is above r_max ({self.r_max}). Change one of them")
        return self

    def adapted(self, needs: TaskNeeds) -> dict[str, Any]:
        return {} if needs.memory is None or needs.fixed & {"r_min", "r_max"} else {"r_min": 0.9}


class LRU(OneWayLayer):
    """The arguments are the fields of `seqarena info lru`."""

    config_class = LruConfig

    def __init__(
        self,
        width: int,
        causal: bool = True,
        *,
        state: int | None = None,
        r_min: float = 0.0,
        r_max: float = 1.0,
        max_phase: float = math.tau,
    ) -> None:
        super().__init__()
        modes = state or width
        squared = torch.empty(modes).uniform_(r_min**2, r_max**2).clamp(_MARGIN, 1 - _MARGIN)
        self.nu_log = nn.Parameter((-0.5 * squared.log()).log())
        self.theta_log = nn.Parameter((max_phase * torch.rand(modes).clamp(min=_MARGIN)).log())
        self.gamma_log = nn.Parameter(0.5 * (1 - squared).log())
        self.B = projection(width, 2 * modes, std=(2 * width) ** -0.5)  # real and imaginary parts in turn
        self.C = projection(2 * modes, width, std=modes**-0.5)
        self.D = nn.Parameter(torch.randn(width))
        self.out_proj = Linear(width, 2 * width)

    def advance(self, x: Sequences, state: Modes | None) -> tuple[Sequences, Modes]:
        a = torch.complex(-exact(self.nu_log).exp(), exact(self.theta_log).exp()).exp()
        written = exact(self.B(x)) * exact(self.gamma_log).exp().repeat_interleave(2)
        h = linear_scan(a, torch.view_as_complex(written.unflatten(2, (-1, 2))), state)
        y = self.C(torch.view_as_real(h).flatten(2).to(x.dtype)) + self.D * x
        return functional.glu(self.out_proj(functional.gelu(y))), h[:, -1].clone()

    def optimizer_settings(self) -> dict[str, dict[str, float]]:
        recurrent = ("nu_log", "theta_log", "gamma_log", "B.weight")
        return {name: {"lr_scale": 0.5, "weight_decay": 0.0} for name in recurrent}
