"""Stacked LSTMs, GRUs or RNNs. The bidirectional forms join two directions after each layer."""

from typing import ClassVar

from pydantic import Field
from torch import nn

from seqarena.core.model import ModelOutput, State
from seqarena.models.backbone import Backbone, BuildContext, Encoded
from seqarena.nn.kernels.dropout import Dropout
from seqarena.nn.kernels.padding import Lengths
from seqarena.nn.layers.recurrent import GateConfig, TanhConfig
from seqarena.nn.layers.recurrent_cells import Cell, GruCell, LstmCell, TanhCell, both_cells
from seqarena.nn.networks.config import NetworkConfig


class RecurrentDepthConfig(NetworkConfig):
    layers: int = Field(1, ge=1, le=64)
    """Stacked recurrent layers; dropout follows each."""


class GatedConfig(GateConfig, RecurrentDepthConfig):
    pass


class RecurrentConfig(TanhConfig, RecurrentDepthConfig):
    pass


class Recurrent(Backbone):
    stateful = steps = True
    cell: ClassVar[type[Cell]]

    def __init__(self, settings: GatedConfig | RecurrentConfig, context: BuildContext) -> None:
        super().__init__()
        self.causal = context.causal
        self.width = settings.width * (1 if context.causal else 2)
        start = settings.model_dump(include={*GateConfig.model_fields, *TanhConfig.model_fields})

        def cells(count: int) -> nn.ModuleList:
            inputs = [context.input_width, *[self.width] * count][:count]
            return nn.ModuleList(self.cell(each, settings.width, **start) for each in inputs)

        self.cells = cells(settings.layers)
        self.backward_cells = cells(0 if context.causal else settings.layers)
        self.dropout = Dropout(settings.dropout)

    def forward(self, x: Encoded, *, lengths: Lengths, state: State | None, keep: int) -> ModelOutput:
        steps, carried = x.transpose(0, 1), []
        for depth, cell in enumerate(self.cells):
            if self.causal:
                outputs, memory = cell(steps, state[depth].transpose(0, 1).contiguous() if state else None)
                carried.append(memory.transpose(0, 1))
            else:
                outputs = both_cells(cell, self.backward_cells[depth], steps, lengths)
            steps = self.dropout(outputs[-keep:] if depth == len(self.cells) - 1 else outputs)
        return ModelOutput(steps.transpose(0, 1), tuple(carried) if self.causal else None)


class Lstm(Recurrent):
    config_class, cell = GatedConfig, LstmCell


class Gru(Recurrent):
    config_class, cell = GatedConfig, GruCell


class Rnn(Recurrent):
    config_class, cell = RecurrentConfig, TanhCell
