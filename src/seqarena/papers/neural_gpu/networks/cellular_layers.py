"""The Neural GPU and the DNGPU as plain layers. Both see the whole input, and take one step for each position."""

from jaxtyping import Float
from torch import Tensor, nn

from seqarena.nn.backbone import BuildContext
from seqarena.nn.kernels.padding import Lengths, Sequences
from seqarena.papers.neural_gpu.networks.cellular import Cellular
from seqarena.papers.neural_gpu.networks.dngpu import Dngpu, DngpuConfig
from seqarena.papers.neural_gpu.networks.neural_gpu import NeuralGpu, NeuralGpuConfig


class CellularLayer(nn.Module):
    def __init__(self, cell: Cellular) -> None:
        super().__init__()
        self.cell = cell

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        return self.with_penalty(x, lengths)[0]

    def with_penalty(self, x: Sequences, lengths: Lengths = None) -> tuple[Sequences, Float[Tensor, ""]]:
        """Also the relaxation or saturation cost, which training should add to its loss with a small weight."""
        features = self.cell(x, lengths=lengths, state=None, keep=x.shape[1])
        return features.hidden, sum(features.penalties.values(), x.new_zeros(()))


class NeuralGPU(CellularLayer):
    """Stacked convolutional GRUs (Kaiser and Sutskever, 2015), with `copies` relaxed copies of their parameters."""

    def __init__(self, width: int, *, layers: int = 2, rows: int = 4, copies: int = 1, dropout: float = 0.0) -> None:
        fields = NeuralGpuConfig(width=width, layers=layers, rows=rows, copies=copies, dropout=dropout)
        super().__init__(NeuralGpu(fields, BuildContext(width, False, 1)))


class DNGPU(CellularLayer):
    """The Neural GPU with diagonal gates (Freivalds and Liepins, 2017). `width` is a multiple of 3."""

    def __init__(self, width: int, *, dropout: float = 0.0) -> None:
        super().__init__(Dngpu(DngpuConfig(width=width, dropout=dropout), BuildContext(width, False, 1)))
