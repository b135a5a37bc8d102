"""What SGConv, S4 and S4D share. They differ only in how they make a kernel as long as the sequence.

    layer(u) = GLU(W · dropout(GELU(kernel ∗ u + D ⊙ u)))

Each channel has its own kernel. The bidirectional form has a second one, which starts one position ahead.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch
from jaxtyping import Float, Int64
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from seqarena.core.errors import InputError
from seqarena.core.predictor import Features, State
from seqarena.models.backbone import Backbone, BackboneFields, Site
from seqarena.models.residual import Norm, ResidualStack, step_through
from seqarena.ops.dropout import Dropout
from seqarena.ops.fft_convolution import Kernel, fft_convolution
from seqarena.ops.linear import Linear
from seqarena.ops.normalisation import BatchNorm, LayerNorm
from seqarena.ops.padding import Lengths, Sequences, zero_padding
from seqarena.ops.precision import full_precision

KERNEL_LR = 1e-3


class GlobalConvolution(nn.Module, ABC):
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
        return self._mix_channels(self.convolve(x, lengths))

    def step(self, x: Sequences, state: Tensor | None = None) -> tuple[Sequences, Tensor]:
        """The outputs for one or more further positions, and the state to pass with the next ones."""
        if not self.causal:
            raise ValueError("a bidirectional layer cannot step; build it with causal=True")
        with full_precision(x):
            y, state = self.advance(x.to(torch.promote_types(self.skip.dtype, torch.float32)), state)
        return self._mix_channels((y + self.skip * x).to(x.dtype)), state

    def _mix_channels(self, y: Sequences) -> Sequences:
        y = self.outward(self.dropout(functional.gelu(y)))
        return functional.glu(y) if self.glu else y


def exact(parameter: Tensor) -> Tensor:
    """A kernel is made in float32 or better, even in a module that was cast to half precision."""
    return parameter.to(torch.promote_types(parameter.dtype, torch.float32))


class GlobalFields(BackboneFields):
    layers: int = Field(4, ge=1, le=256)
    """Residual blocks. Their dropout drops whole channels."""
    norm: Literal["layer", "batch"] = "layer"
    """layer, or batch, which only tasks that build bidirectional models allow."""
    prenorm: bool = True
    """Normalise before each layer, and once at the end; false for after each residual sum."""
    glu: bool = True
    """End each layer with a gated linear unit; false for a plain linear map."""
    kernel_lr: PositiveFloat | None = KERNEL_LR
    """The highest learning rate of the kernel's own parameters; none for train.lr."""

    def layer_arguments(self, own: type["GlobalFields"]) -> dict[str, Any]:
        """The fields of `own` that concern one layer, and not the blocks around it or the task's ends."""
        return self.model_dump(include=set(own.model_fields) - {"layers", "norm", "prenorm"})


class GlobalBackbone(Backbone):
    steps = True

    def __init__(self, settings: GlobalFields, site: Site, layer: Callable[[], GlobalConvolution]) -> None:
        super().__init__()
        if settings.norm == "batch" and site.causal:
            raise InputError(
                "model.norm=batch would show this task's causal model the future in training. Use model.norm=layer."
            )
        self.width, self.causal = settings.width, site.causal
        norm: Norm = BatchNorm if settings.norm == "batch" else LayerNorm
        dropout = Dropout(settings.dropout, whole_channels=True)
        self.stack = ResidualStack(
            site.input_width, settings.width, layer, settings.layers, 0, dropout, norm, settings.prenorm
        )

    def forward(
        self,
        x: Float[Tensor, "batch length input_width"],
        *,
        lengths: Int64[Tensor, " batch"] | None,
        state: State | None,
        keep: int,
    ) -> Features:
        return Features(self.stack(x, lengths, keep))

    def step(self, x: Float[Tensor, "batch length input_width"], state: State | None) -> Features:
        return Features(*step_through(self.stack, x, state))

    def resample(self, spacing: int) -> None:
        set_spacing(self, spacing)


def set_spacing(model: nn.Module, spacing: int) -> None:
    for module in model.modules():
        if isinstance(module, GlobalConvolution):
            module.spacing = spacing
