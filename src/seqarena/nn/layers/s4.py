"""The structured state-space layer of Gu, Goel and Ré (2021), arXiv:2111.00396.

    A = Λ − P P*,   Ā = (I − ΔA/2)⁻¹ (I + ΔA/2),   B̄ = (I − ΔA/2)⁻¹ ΔB,   K[ℓ] = C Ā^ℓ B̄

Λ, P and B start as HiPPO-LegS, in the basis where its normal part is diagonal. P P* in place of P Q* keeps A stable
(Goel et al. 2022, arXiv:2202.09729). Departure: the kernel comes from squaring Ā and not from a Cauchy sum, so the
parameter is C itself and not C(I − Ā^L), and the same weights serve any length.
"""

from functools import cache

import numpy as np
import torch
from jaxtyping import Complex, Float
from numpy import ndarray
from torch import Tensor, nn

from seqarena.nn.kernels.fft_convolution import Kernel
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.precision import exact
from seqarena.nn.kernels.state_space import Matrices, dense_kernel
from seqarena.nn.layers.state_space import StateSpace


@cache
def hippo(modes: int) -> tuple[Float[ndarray, " mode"], Float[ndarray, " mode"]]:
    """The positive frequencies ω of LegS = −½ + iω − P P*, and P. Its B is √2 P."""
    low_rank = np.sqrt(np.arange(2 * modes) + 0.5)
    below = np.tril(np.outer(low_rank, low_rank), -1)
    frequencies, basis = np.linalg.eigh(-1j * (below.T - below))
    # An eigenvector's phase is arbitrary. Choosing the one that makes P real gives the same start on every machine.
    return frequencies[modes:], np.abs(basis[:, modes:].conj().T @ low_rank)


class S4(StateSpace):
    """From (batch, length, width) to the same shape. The arguments are the fields of `seqarena info s4`."""

    dynamics = (*StateSpace.dynamics, "low_rank", "inward")

    def _start_modes(self, width: int, modes: int) -> None:
        frequencies, low_rank = (torch.tensor(part.tolist()) for part in hippo(modes))
        self.imaginary.data.copy_(frequencies)
        pairs = torch.stack([low_rank, torch.zeros_like(low_rank)], dim=1).repeat(width, 1, 1)
        self.low_rank = nn.Parameter(pairs)
        self.inward = nn.Parameter(pairs * 2**0.5)

    def _discretised(self) -> tuple[Matrices, Float[Tensor, "width state"], Float[Tensor, "direction width state"]]:
        """Ā − I, B̄ and C, for a real state: the modes' real parts, and then their imaginary parts."""
        diagonal = self._diagonal()
        decay, turn = diagonal.real.diag_embed(), diagonal.imag.diag_embed()
        low_rank, inward = (_real(torch.view_as_complex(exact(p)))[..., None] for p in (self.low_rank, self.inward))
        normal = torch.cat([torch.cat([decay, -turn], dim=2), torch.cat([turn, decay], dim=2)], dim=1)
        # Each mode stands for its conjugate too, hence the factors of 2.
        scaled = self._step_size()[..., None] * torch.cat([normal - 2 * low_rank * low_rank.mT, inward], dim=2)
        identity = torch.eye(normal.shape[1], device=normal.device, dtype=normal.dtype)
        home = "cpu" if scaled.is_mps else scaled.device  # some versions of MPS lack the solver, or get it wrong
        solved = torch.linalg.solve_ex((identity - scaled[..., :-1] / 2).to(home), scaled.to(home)).result
        solved = solved.to(scaled.device)
        return solved[..., :-1].contiguous(), solved[..., -1], 2 * _real(self._readout().conj())

    def kernel(self, length: int) -> Kernel:
        return dense_kernel(*self._discretised(), length)

    def advance(self, x: Sequences, state: Tensor | None) -> tuple[Sequences, Tensor]:
        change, inward, outward = self._discretised()
        state, outputs = inward.new_zeros(len(x), *inward.shape) if state is None else state, []
        for inputs in x.unbind(1):
            state = state + (torch.einsum("wij,bwj->bwi", change, state) + inward * inputs[..., None])
            outputs.append((outward[0] * state).sum(dim=2))
        return torch.stack(outputs, dim=1), state


def _real(modes: Complex[Tensor, "*rest mode"]) -> Float[Tensor, "*rest 2*mode"]:
    return torch.cat([modes.real, modes.imag], dim=-1)
