"""The Neural GPU of Kaiser and Sutskever (2015), arXiv:1511.08228.

The state is length × rows × width, with the input in row 0. Stacked convolutional GRUs update it once for each
input symbol, and row 0 is read:

    CGRU(s) = u ⊙ s + (1 − u) ⊙ tanh(U ∗ (r ⊙ s) + b),   u, r = g(U′ ∗ s + b′ + 1),   g = clip(1.2 σ − 0.1, 0, 1)

Step t uses copy t mod `copies` of the parameters, and the penalty `relaxation` pulls the copies together.
Departures from the authors' code: the state is never masked by the target, and all copies count as parameters.
"""

from collections.abc import Iterator

import torch
from jaxtyping import Float
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from seqarena.nn.kernels.dropout import dropout_mask
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.networks.cellular import Cellular, CellularLayer, Penalties
from seqarena.nn.networks.config import NetworkConfig

Grid = Float[Tensor, "batch width rows length"]
_DROPOUT_LENGTH = 8


def cutoff_gate(x: Tensor) -> Tensor:
    return functional.hardtanh(1.2 * x.sigmoid() - 0.1, 0, 1)


def cgru(state: Grid, gate_weight: Tensor, gate_bias: Tensor, weight: Tensor, bias: Tensor) -> Grid:
    reset, update = cutoff_gate(functional.conv2d(state, gate_weight, gate_bias + 1, padding=1)).chunk(2, dim=1)
    return torch.lerp(functional.conv2d(reset * state, weight, bias, padding=1).tanh(), state, update)


class RelaxedCgru(nn.Module):
    def __init__(self, width: int, copies: int) -> None:
        super().__init__()
        bound = (3 / (9 * width)) ** 0.5  # unit variance for each output
        self.gate_weight = nn.Parameter(torch.empty(copies, 2 * width, width, 3, 3).uniform_(-bound, bound))
        self.gate_bias = nn.Parameter(torch.zeros(copies, 2 * width))
        self.weight = nn.Parameter(torch.empty(copies, width, width, 3, 3).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(copies, width))

    def copies(self) -> list[tuple[Tensor, ...]]:
        """The arguments of `cgru` for each copy."""
        return [
            tuple(p.contiguous(memory_format=torch.channels_last) if p.ndim == 4 else p for p in copy)
            for copy in zip(self.gate_weight, self.gate_bias, self.weight, self.bias, strict=True)
        ]


class NeuralGpuConfig(NetworkConfig):
    layers: int = Field(2, ge=1, le=16)
    """Stacked CGRUs in one step."""
    rows: int = Field(4, ge=1, le=64)
    """Rows of the state."""
    copies: int = Field(6, ge=1, le=64)
    """Relaxed copies of the parameters, used in turn; 1 shares them exactly."""


class NeuralGpuCell(Cellular):
    """`dropout` acts on the whole state after each step, at that rate × 8 / length."""

    def __init__(self, settings: NeuralGpuConfig, inputs: int) -> None:
        super().__init__()
        self.settings = settings
        self.width = settings.width
        self.inward = nn.Linear(inputs, settings.width)
        self.cells = nn.ModuleList(RelaxedCgru(settings.width, settings.copies) for _ in range(settings.layers))

    def evolve(self, x: Sequences, penalties: Penalties) -> Iterator[Sequences]:
        settings, length = self.settings, x.shape[1]
        first_row = self.inward(x.tanh()).unsqueeze(1)
        state = functional.pad(first_row, (0, 0, 0, 0, 0, settings.rows - 1)).permute(0, 3, 1, 2)
        layers = [cell.copies() for cell in self.cells if isinstance(cell, RelaxedCgru)]
        rate = settings.dropout * _DROPOUT_LENGTH / max(length, _DROPOUT_LENGTH) if self.training else 0.0
        yield first_row[:, 0]
        for step in range(length):
            for copies in layers:
                state = cgru(state, *copies[step % settings.copies])
            if rate:
                state = state * dropout_mask(state, (len(x), settings.rows, length, self.width), rate).permute(
                    0, 3, 1, 2
                )
            yield state[:, :, 0].transpose(1, 2)
        if self.training:
            distances = [(p - p.mean(dim=0)).square().sum() for p in self.cells.parameters()]
            penalties["relaxation"] = torch.stack(distances).sum()


class NeuralGPU(CellularLayer):
    """Stacked convolutional GRUs (Kaiser and Sutskever, 2015), with `copies` relaxed copies of their parameters."""

    def __init__(self, width: int, *, layers: int = 2, rows: int = 4, copies: int = 1, dropout: float = 0.0) -> None:
        fields = NeuralGpuConfig(width=width, layers=layers, rows=rows, copies=copies, dropout=dropout)
        super().__init__(NeuralGpuCell(fields, width))
