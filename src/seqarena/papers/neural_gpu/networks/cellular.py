"""The Neural GPU and the DNGPU as backbones. Their equations are in nn/networks, for `seqarena.nn` has them too."""

from typing import ClassVar

import torch
from jaxtyping import Float
from torch import Tensor

from seqarena.core.model import ModelOutput, State
from seqarena.models.backbone import Backbone, BuildContext, Encoded
from seqarena.nn.kernels.padding import Lengths
from seqarena.nn.networks.cellular import Cellular
from seqarena.nn.networks.dngpu import DngpuCell, DngpuConfig
from seqarena.nn.networks.neural_gpu import NeuralGpuCell, NeuralGpuConfig


class CellularBackbone(Cellular, Backbone):
    has_causal_form = causal = False
    mixes_precision = False
    needs: ClassVar[tuple[str, ...]] = (
        "train.beta2", "train.eps", "train.curriculum", "train.gradient_noise", "train.saturation",
        "train.feedback_steps", "model.dropout", "task.test_lengths", "task.valid_size",
    )  # fmt: skip

    def forward(self, x: Encoded, *, lengths: Lengths, state: State | None, keep: int) -> ModelOutput:
        hidden, penalties = self.final_state(x, lengths)
        return ModelOutput(hidden, penalties=penalties)

    def trace(self, x: Float[Tensor, "1 length input_width"]) -> Float[Tensor, "step length width"]:
        return torch.cat([state.clone() for state in self.evolve(x, {})])


class NeuralGpu(NeuralGpuCell, CellularBackbone):
    config_class = NeuralGpuConfig
    penalties = ("relaxation",)
    embedding_bound = 1.7

    def __init__(self, settings: NeuralGpuConfig, context: BuildContext) -> None:
        super().__init__(settings, context.input_width)

    @torch.no_grad()
    def merge_copies(self) -> None:
        for parameter in self.cells.parameters():
            parameter.copy_(parameter.mean(dim=0))


class Dngpu(DngpuCell, CellularBackbone):
    config_class = DngpuConfig
    penalties = ("saturation",)
    needs = (*CellularBackbone.needs, "train.optimizer")  # its authors' Adamax; the original has everyone's Adam

    def __init__(self, settings: DngpuConfig, context: BuildContext) -> None:
        super().__init__(settings, context.input_width)
