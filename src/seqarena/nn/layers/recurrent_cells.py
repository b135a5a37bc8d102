"""One direction of one recurrent layer, with the equations, parameters and default start of PyTorch's own.

Recurrent dropout drops hidden-to-hidden weights, the same ones for a whole batch (Merity, Keskar and Socher 2018,
arXiv:1708.02182), which leaves the fused kernels usable. Chrono initialisation (Tallec and Ollivier 2018,
arXiv:1804.11188) starts the gate that keeps the state at ln U(1, T), so that the units remember for 1 to T steps.
The input's weights then start within ±1/√inputs, since PyTorch's ±1/√width would let little of one channel in.
"""

import warnings
from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from jaxtyping import Float
from torch import Tensor, nn

from seqarena.nn.kernels.dropout import Dropout
from seqarena.nn.kernels.operation import Operation
from seqarena.nn.kernels.padding import Lengths, both_directions
from seqarena.nn.kernels.precision import full_precision
from seqarena.nn.kernels.recurrence import gru, rnn, torch_options
from seqarena.nn.kernels.shapes import ShapeError

Steps = Float[Tensor, "length batch _width"]
Memory = Float[Tensor, "part batch width"]

_FEWEST_COMPILED_STEPS = 8  # for fewer, laying out the weights costs more than the loop saves


class Cell(nn.Module, ABC):
    gates: ClassVar[int]
    parts: ClassVar[int] = 1
    """How many vectors it remembers."""

    def __init__(
        self,
        inputs: int,
        width: int,
        recurrent_dropout: float = 0.0,
        forget_bias: float = 0.0,
        chrono: int | None = None,
        orthogonal: bool = False,
    ) -> None:
        super().__init__()
        self.weight_ih = nn.Parameter(torch.empty(self.gates * width, inputs))
        self.weight_hh = nn.Parameter(torch.empty(self.gates * width, width))
        self.bias_ih = nn.Parameter(torch.empty(self.gates * width))
        self.bias_hh = nn.Parameter(torch.empty(self.gates * width))
        self.weight_dropout = Dropout(recurrent_dropout)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(width**-0.5), width**-0.5)
        keeping = slice(width, 2 * width)  # the second gate, in the LSTM and the GRU alike
        with torch.no_grad():
            self.bias_ih[keeping] += forget_bias
            if chrono is not None:
                self.weight_ih.mul_((width / inputs) ** 0.5)
                self.bias_ih.zero_()
                self.bias_hh.zero_()
                self.bias_ih[keeping].uniform_(1, chrono).log_()
                if self.parts == 2:  # the GRU's one gate does the work of both
                    self.bias_ih[:width] = -self.bias_ih[keeping]
            if orthogonal:
                nn.init.orthogonal_(self.weight_hh)

    def forward(self, x: Steps, memory: Memory | None = None) -> tuple[Steps, Memory]:
        inputs, shape = self.weight_ih.shape[1], (self.parts, x.shape[1], self.weight_hh.shape[1])
        memory = self.weight_hh.new_zeros(shape) if memory is None else memory
        if x.shape[2:] != (inputs,) or memory.shape != shape:  # PyTorch's kernels leave this check to their callers
            raise ShapeError(
                f"{type(self).__name__} takes {inputs} channels and a state of shape {shape}, "
                f"not {x.shape[-1]} and {tuple(memory.shape)}"
            )
        weights = [self.weight_ih, self.weight_dropout(self.weight_hh), self.bias_ih, self.bias_hh]
        with warnings.catch_warnings():
            # cuDNN would like the weights in one block, which dropping some of them rules out.
            warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
            return self.unroll(x, memory, weights)

    @abstractmethod
    def unroll(self, x: Steps, memory: Memory, weights: list[Tensor]) -> tuple[Steps, Memory]: ...


def both_cells(forwards: nn.Module, backwards: nn.Module, x: Steps, lengths: Lengths) -> Steps:
    return both_directions(lambda x: forwards(x)[0], lambda x: backwards(x.contiguous())[0], x, lengths, time_axis=0)


class LstmCell(Cell):
    gates = 4
    parts = 2

    def unroll(self, x: Steps, memory: Memory, weights: list[Tensor]) -> tuple[Steps, Memory]:
        x, memory = x.to(weights[0].dtype), memory.to(weights[0].dtype)
        with full_precision(x):  # under autocast, cuDNN would take float16, and oneDNN fail on most processors
            steps, hidden, cell = torch.lstm(x, memory.split(1), weights, *torch_options())
        return steps, torch.cat([hidden, cell])


class _OneStateCell(Cell):
    """On a CPU, PyTorch fuses only the LSTM, so these have compiled loops of ours."""

    operation: ClassVar[Operation[..., Steps]]

    def unroll(self, x: Steps, memory: Memory, weights: list[Tensor]) -> tuple[Steps, Memory]:
        x, memory = x.to(weights[0].dtype), memory.to(weights[0].dtype)
        with full_precision(x):
            steps = (self.operation.twin if len(x) < _FEWEST_COMPILED_STEPS else self.operation)(x, memory[0], *weights)
        return steps, steps[-1:].clone()  # a view would change with the outputs


class GruCell(_OneStateCell):
    gates, operation = 3, gru


class TanhCell(_OneStateCell):
    gates, operation = 1, rnn
