"""The stack-augmented RNN of Joulin and Mikolov (2015), arXiv:1503.01007.

    hₜ = σ(U xₜ + R hₜ₋₁ + P · the stacks' tops)

Each stack then becomes a blend of pushing σ(D hₜ), popping and staying, weighted by softmax(A hₜ). It reads the
whole input, and then gives one output a step while it is fed a constant.
Departures: it is not shown its earlier outputs, and actions are not rounded in evaluation.
"""

import torch
from pydantic import Field
from torch import nn
from torch.nn import functional

from seqarena.core.model import ModelOutput, State
from seqarena.models.backbone import Backbone, BuildContext, Encoded
from seqarena.nn.kernels.dropout import Dropout
from seqarena.nn.kernels.padding import Lengths, Sequences, each_length
from seqarena.nn.networks.config import NetworkConfig

_EMPTY = -1.0
_VISIBLE = 2  # elements of each stack that the controller sees


class StackRnnConfig(NetworkConfig):
    stacks: int = Field(10, ge=1, le=256)
    """Stacks of numbers."""
    backwards: bool = False
    """Read the input from its end, so that the stacks hand it back from its start."""


class StackRnn(Backbone):
    config_class = StackRnnConfig
    has_causal_form = causal = False

    def __init__(self, settings: StackRnnConfig, context: BuildContext) -> None:
        super().__init__()
        self.width, self.stacks, self.backwards = settings.width, settings.stacks, settings.backwards
        self.inward = nn.Linear(context.input_width, self.width)
        self.answering = nn.Parameter(torch.randn(self.width))
        self.recurrent = nn.Linear(self.width + _VISIBLE * self.stacks, self.width, bias=False)
        self.control = nn.Linear(self.width, 4 * self.stacks)  # three actions and a value for each
        self.dropout = Dropout(settings.dropout)

    def forward(self, x: Encoded, *, lengths: Lengths, state: State | None, keep: int) -> ModelOutput:
        return ModelOutput(self.dropout(each_length(self._answer, x, lengths)))

    def _answer(self, x: Encoded) -> Sequences:
        size, length = x.shape[:2]
        drives = [*self.inward(x.flip(1) if self.backwards else x).unbind(1), *[self.answering] * length]
        hidden, stacks, outputs = x.new_zeros(size, self.width), x.new_full((size, self.stacks, _VISIBLE), _EMPTY), []
        for step, drive in enumerate(drives):
            hidden = (drive + self.recurrent(torch.cat([hidden, stacks[..., :_VISIBLE].flatten(1)], 1))).sigmoid()
            if step >= length:
                outputs.append(hidden)
            actions, value = self.control(hidden).view(size, self.stacks, 4).split([3, 1], dim=2)
            push, pop, stay = actions.softmax(2).split(1, dim=2)
            # Whatever lies deeper than the steps that are left can never surface again.
            depth = min(stacks.shape[2] + 1, len(drives) - step + _VISIBLE)
            column = functional.pad(torch.cat([value.sigmoid(), stacks], 2), (0, 2), value=_EMPTY)
            pushed, stayed, popped = (column[..., offset : offset + depth] for offset in range(3))
            stacks = torch.addcmul(torch.addcmul(push * pushed, stay, stayed), pop, popped)
        return torch.stack(outputs, 1)
