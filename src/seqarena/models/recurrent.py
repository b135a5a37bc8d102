"""The recurrent baselines, with the equations, parameters and initialisation of PyTorch's own layers.

Recurrent dropout drops hidden-to-hidden weights, the same ones for a whole batch (Merity, Keskar and Socher
2018, arXiv:1708.02182), which leaves the fused kernels usable. The bidirectional form joins two directions
after each layer.
"""

import warnings
from abc import abstractmethod
from typing import ClassVar

import torch
from jaxtyping import Float, Int64
from pydantic import Field
from torch import Tensor, nn

from seqarena.core.predictor import Features, State
from seqarena.core.settings import Probability
from seqarena.models.backbone import Backbone, BackboneFields, Site
from seqarena.ops.dropout import Dropout
from seqarena.ops.precision import lstm_precision
from seqarena.ops.recurrence import GruRecurrence, TanhRecurrence

Steps = Float[Tensor, "length batch _width"]
Memory = Float[Tensor, "part batch width"]


class RecurrentFields(BackboneFields):
    layers: int = Field(1, ge=1, le=64)
    """Stacked recurrent layers; dropout follows each."""
    recurrent_dropout: Probability = 0.0
    """The share of hidden-to-hidden weights dropped in each step of training."""


class GatedFields(RecurrentFields):
    forget_bias: float = 0.0
    """Added at the start to the bias of the gate that keeps the old state."""


class Cell(nn.Module):
    def __init__(self, inputs: int, width: int, gates: int, forget_bias: float) -> None:
        super().__init__()
        self.weight_ih = nn.Parameter(torch.empty(gates * width, inputs))
        self.weight_hh = nn.Parameter(torch.empty(gates * width, width))
        self.bias_ih = nn.Parameter(torch.empty(gates * width))
        self.bias_hh = nn.Parameter(torch.empty(gates * width))
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(width**-0.5), width**-0.5)
        with torch.no_grad():
            self.bias_ih[width : 2 * width] += forget_bias  # the second gate, in the LSTM and the GRU alike


def _reverse(steps: Steps, lengths: Int64[Tensor, " batch"] | None) -> Steps:
    """Turn each row round, leaving its padding at the end."""
    if lengths is None:
        return steps.flip(0)
    sources = (lengths - 1 - torch.arange(len(steps), device=steps.device)[:, None]) % len(steps)
    return steps.gather(0, sources[..., None].expand_as(steps))


class Recurrent(Backbone):
    Fields = RecurrentFields
    stateful = steps = True
    gates: ClassVar[int]
    parts: ClassVar[int] = 1
    """How many vectors a layer remembers."""

    def __init__(self, settings: RecurrentFields, site: Site) -> None:
        super().__init__()
        self.causal = site.causal
        self.width = settings.width * (1 if site.causal else 2)
        forget_bias = settings.forget_bias if isinstance(settings, GatedFields) else 0.0

        def cells(count: int) -> nn.ModuleList:
            inputs = [site.input_width, *[self.width] * count][:count]
            return nn.ModuleList(Cell(each, settings.width, self.gates, forget_bias) for each in inputs)

        self.cells = cells(settings.layers)
        self.backward_cells = cells(0 if site.causal else settings.layers)
        self.dropout = Dropout(settings.dropout)
        self.weight_dropout = Dropout(settings.recurrent_dropout)

    def forward(
        self,
        x: Float[Tensor, "batch length input_width"],
        *,
        lengths: Int64[Tensor, " batch"] | None,
        state: State | None,
        keep: int,
    ) -> Features:
        steps, carried = x.transpose(0, 1), []
        for depth, cell in enumerate(self.cells):
            outputs, memory = self._run(cell, steps, state[depth].transpose(0, 1).contiguous() if state else None)
            if not self.causal:
                backwards, _ = self._run(self.backward_cells[depth], _reverse(steps, lengths), None)
                outputs = torch.cat([outputs, _reverse(backwards, lengths)], dim=2)
            steps = self.dropout(outputs[-keep:] if depth == len(self.cells) - 1 else outputs)
            carried.append(memory.transpose(0, 1))
        return Features(steps.transpose(0, 1), tuple(carried) if self.causal else None)

    def _run(self, cell: nn.Module, x: Steps, memory: Memory | None) -> tuple[Steps, Memory]:
        assert isinstance(cell, Cell)
        if memory is None:
            memory = cell.weight_hh.new_zeros(self.parts, x.shape[1], cell.weight_hh.shape[1])
        weights = [cell.weight_ih, self.weight_dropout(cell.weight_hh), cell.bias_ih, cell.bias_hh]
        with warnings.catch_warnings():
            # cuDNN would like the weights in one block, which dropping some of them rules out.
            warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
            return self.unroll(x, memory, weights)

    @abstractmethod
    def unroll(self, x: Steps, memory: Memory, weights: list[Tensor]) -> tuple[Steps, Memory]: ...

    def _fused_options(self) -> tuple[bool, int, float, bool, bool, bool]:
        """Biases, one layer, no dropout, whether a backward pass may follow, one direction, time first."""
        return True, 1, 0.0, torch.is_grad_enabled(), False, False


class Lstm(Recurrent):
    Fields = GatedFields
    gates = 4
    parts = 2

    def unroll(self, x: Steps, memory: Memory, weights: list[Tensor]) -> tuple[Steps, Memory]:
        with lstm_precision(x):
            steps, hidden, cell = torch.lstm(x, memory.split(1), weights, *self._fused_options())
        return steps, torch.cat([hidden, cell])


class Gru(Recurrent):
    Fields = GatedFields
    gates = 3

    def unroll(self, x: Steps, memory: Memory, weights: list[Tensor]) -> tuple[Steps, Memory]:
        if not x.is_cpu:
            return torch.gru(x, memory, weights, *self._fused_options())
        steps = GruRecurrence.apply(x.to(memory.dtype), memory[0], *weights)
        return steps, steps[-1:]


class Rnn(Recurrent):
    gates = 1

    def unroll(self, x: Steps, memory: Memory, weights: list[Tensor]) -> tuple[Steps, Memory]:
        if not x.is_cpu:
            return torch.rnn_tanh(x, memory, weights, *self._fused_options())
        steps = TanhRecurrence.apply(x.to(memory.dtype), memory[0], *weights)
        return steps, steps[-1:]
