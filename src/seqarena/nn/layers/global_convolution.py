"""What SGConv, S4 and S4D share. They differ only in how they make a kernel as long as the sequence.

    layer(u) = GLU(W · dropout(GELU(kernel ∗ u + D ⊙ u)))

Each channel has its own kernel. The bidirectional form has a second one, which starts one position ahead.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from seqarena.core.config import DECLARED, Config
from seqarena.nn.kernels.dropout import Dropout
from seqarena.nn.kernels.fft_convolution import Kernel, fft_convolution
from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.padding import Lengths, Sequences, zero_padding
from seqarena.nn.kernels.precision import full_precision
from seqarena.nn.kernels.shapes import check_input, check_step
from seqarena.nn.layers.base import Layer

KERNEL_LR = 1e-3


class GlobalConvolution(Layer, ABC):
    def __init__(self, width: int, causal: bool, dropout: float, glu: bool) -> None:
        super().__init__()
        self.causal, self.glu = causal, glu
        self.directions = 1 if causal else 2
        self.spacing = 1
        """How many of training's time steps lie between two positions: set it to 2 for audio at half the rate."""
        self.skip = nn.Parameter(torch.randn(width))
        self.dropout = Dropout(dropout, whole_channels=True)
        self.outward = Linear(width, 2 * width if glu else width)

    @abstractmethod
    def kernel(self, length: int) -> Kernel:
        """At most `length` taps, at the present `spacing`."""

    @abstractmethod
    def optimizer_settings(self) -> Mapping[str, Mapping[str, float]]:
        """The `lr` and `weight_decay` that some parameters need instead of the optimiser's, by their names."""

    @abstractmethod
    def advance(self, x: Sequences, state: Tensor | None) -> tuple[Sequences, Tensor]:
        """kernel ∗ x for the positions after those that `state` remembers, and the next state."""

    def convolve(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        """kernel ∗ x + D ⊙ x."""
        with full_precision(x):
            kernel = self.kernel(x.shape[1]).clone()
        kernel[0, :, 0] += self.skip
        return fft_convolution(x if self.causal else zero_padding(x, lengths), kernel)

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        """Rows are padded on the right to `lengths`."""
        check_input(self, x, len(self.skip))
        return self._mix_channels(self.convolve(x, lengths))

    def step(self, x: Sequences, state: Tensor | None = None) -> tuple[Sequences, Tensor]:
        """The outputs for one or more further positions, and the state to pass with the next ones."""
        check_step(self, self.causal, x, len(self.skip), state)
        with full_precision(x):
            y, state = self.advance(x.to(torch.promote_types(self.skip.dtype, torch.float32)), state)
        return self._mix_channels((y + self.skip * x).to(x.dtype)), state

    def _mix_channels(self, y: Sequences) -> Sequences:
        y = self.outward(self.dropout(functional.gelu(y)))
        return functional.glu(y) if self.glu else y


class ConvolutionConfig(Config):
    glu: bool = True
    """End each layer with a gated linear unit; false for a plain linear map."""
    kernel_lr: Annotated[PositiveFloat | None, DECLARED] = KERNEL_LR
    """The highest learning rate of the kernel's own parameters; none for train.lr."""
