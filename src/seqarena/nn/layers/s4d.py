"""The diagonal state-space layer of Gu, Gupta, Goel and Ré (2022), arXiv:2206.11893.

    K[ℓ] = 2 Re Σₙ Cₙ · (exp(ΔAₙ) − 1) / Aₙ · exp(ℓΔAₙ),   Aₙ = −½ + iπn at the start

The input is held over each step, so doubling Δ is exact for audio at half the rate.
"""

import math

import torch
from torch import Tensor

from seqarena.nn.kernels.fft_convolution import Kernel
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.state_space import Modes, diagonal_kernel
from seqarena.nn.layers.state_space import StateSpace


class S4D(StateSpace):
    """From (batch, length, width) to the same shape. The arguments are the fields of `seqarena info s4d`."""

    def _start_modes(self, width: int, modes: int) -> None:
        self.imaginary.data.copy_(math.pi * torch.arange(modes))

    def _discretised(self) -> tuple[Modes, Modes]:
        """log Ā and B̄."""
        diagonal = self._diagonal()
        log_transition = self._step_size() * diagonal
        return log_transition, log_transition.expm1() / diagonal

    def kernel(self, length: int) -> Kernel:
        log_transition, inward = self._discretised()
        return diagonal_kernel(log_transition, self._readout() * inward, length)

    def advance(self, x: Sequences, state: Tensor | None) -> tuple[Sequences, Tensor]:
        log_transition, inward = self._discretised()
        change, readout, outputs = log_transition.expm1(), 2 * self._readout()[0], []
        state = inward.new_zeros(len(x), *inward.shape) if state is None else state
        for inputs in x.unbind(1):
            state = state + (change * state + inward * inputs[..., None])
            outputs.append((readout * state).real.sum(dim=2))
        return torch.stack(outputs, dim=1), state
