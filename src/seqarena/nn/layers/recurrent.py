"""The LSTM, the GRU and the RNN. recurrent_cells.py has the equations and the starts."""

from typing import Annotated, Any, ClassVar

from pydantic import Field
from torch import nn

from seqarena.core.config import CAUSAL_ONLY, DECLARED, Config, Probability, TaskNeeds
from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.padding import Lengths, Sequences
from seqarena.nn.kernels.shapes import check_input, check_step
from seqarena.nn.layers.base import Layer
from seqarena.nn.layers.recurrent_cells import Cell, GruCell, LstmCell, Memory, TanhCell, both_cells


class CellConfig(Config):
    recurrent_dropout: Annotated[Probability, DECLARED] = 0.0
    """The share of hidden-to-hidden weights dropped in each step of training."""


class GateConfig(CellConfig):
    forget_bias: Annotated[float, DECLARED] = 0.0
    """Added at the start to the bias of the gate that keeps the old state."""
    chrono: Annotated[int | None, DECLARED] = Field(None, ge=2)
    """Start that gate so that the units remember for 1 to this many steps. Set where a task needs a long memory."""

    def inactive(self) -> dict[str, str]:
        return super().inactive() | ({"forget_bias": "model.chrono=none"} if self.chrono else {})

    def adapted(self, needs: TaskNeeds) -> dict[str, Any]:
        if needs.memory is None or "chrono" in needs.fixed:
            return {}
        if "forget_bias" in needs.fixed:
            return {"chrono": None}
        return {"chrono": self.chrono or max(2, needs.memory), "forget_bias": 0.0}


class TanhConfig(CellConfig):
    orthogonal: Annotated[bool, DECLARED] = False
    """Start the hidden-to-hidden weights orthogonal. Switched on outside the preset paper."""

    def adapted(self, needs: TaskNeeds) -> dict[str, Any]:
        return {} if "orthogonal" in needs.fixed else {"orthogonal": True}


class ProjectionConfig(Config):
    project: Annotated[bool, CAUSAL_ONLY] = False
    """End the causal form with a linear map, as the bidirectional one always ends."""


class GatedLayerConfig(ProjectionConfig, GateConfig):
    pass


class TanhLayerConfig(ProjectionConfig, CellConfig):
    orthogonal: Annotated[bool, DECLARED] = True
    """Start the hidden-to-hidden weights orthogonal."""


class RecurrentLayer(Layer):
    """From (batch, length, width) to the same shape."""

    cell: ClassVar[type[Cell]]

    def __init__(self, width: int, causal: bool, project: bool, **start: Any) -> None:
        super().__init__()
        self.width = width
        self.forwards = self.cell(width, width, **start)
        self.backwards = None if causal else self.cell(width, width, **start)
        self.outward = nn.Identity() if causal and not project else Linear(width if causal else 2 * width, width)

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        check_input(self, x, self.width)
        steps = x.transpose(0, 1)
        if self.backwards is None:
            y, _ = self.forwards(steps)
        else:
            y = both_cells(self.forwards, self.backwards, steps, lengths)
        return self.outward(y.transpose(0, 1))

    def step(self, x: Sequences, state: Memory | None = None) -> tuple[Sequences, Memory]:
        """The outputs for one or more further positions, and the state to pass with the next ones."""
        check_step(self, self.backwards is None, x, self.width, state, batch_axis=1)
        y, state = self.forwards(x.transpose(0, 1), state)
        return self.outward(y.transpose(0, 1)), state


class GatedLayer(RecurrentLayer):
    config_class = GatedLayerConfig

    def __init__(
        self,
        width: int,
        causal: bool = True,
        *,
        chrono: int | None = None,
        forget_bias: float = 0.0,
        recurrent_dropout: float = 0.0,
        project: bool = False,
    ) -> None:
        super().__init__(
            width, causal, project, chrono=chrono, forget_bias=forget_bias, recurrent_dropout=recurrent_dropout
        )


class LSTM(GatedLayer):
    """By default its causal form equals PyTorch's own. The arguments are the fields of `seqarena info lstm`."""

    cell = LstmCell


class GRU(GatedLayer):
    """By default its causal form equals PyTorch's own. The arguments are the fields of `seqarena info gru`."""

    cell = GruCell


class RNN(RecurrentLayer):
    """The arguments are the fields of `seqarena info rnn`."""

    config_class, cell = TanhLayerConfig, TanhCell

    def __init__(
        self,
        width: int,
        causal: bool = True,
        *,
        orthogonal: bool = True,
        recurrent_dropout: float = 0.0,
        project: bool = False,
    ) -> None:
        super().__init__(width, causal, project, orthogonal=orthogonal, recurrent_dropout=recurrent_dropout)
