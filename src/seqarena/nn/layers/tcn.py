"""The temporal convolutional network of Bai, Kolter and Koltun (2018), arXiv:1803.01271.

Level i is ReLU(F(x) + Rx). F is twice (weight-normalised causal convolution with dilation 2^i, ReLU, dropout),
and R is the identity, or a 1×1 convolution where the width changes.

Departures: every convolution starts from PyTorch's default unless `init_std` is given. The authors' code asks for
N(0, 0.01), but weight normalisation undoes that for all but the shortcut. The bidirectional form centres the
convolutions.
"""

from collections.abc import Sequence
from typing import Any, cast

import torch
from jaxtyping import Float
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from seqarena.core.config import Config, TaskNeeds
from seqarena.nn.kernels.convolution import centred_convolution, rectified_convolution
from seqarena.nn.kernels.dropout import Dropout
from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.padding import Lengths, Sequences, zero_padding
from seqarena.nn.kernels.shapes import check_input, check_step
from seqarena.nn.layers.base import Layer

State = tuple[Sequences, ...]
"""The last inputs of each convolution."""


class WeightNormConv(nn.Module):
    """Weight = magnitude × direction / ‖direction‖, formed on every call so that the module copies and saves."""

    def __init__(self, inputs: int, channels: int, kernel_size: int, init_std: float | None) -> None:
        super().__init__()
        plain = nn.Conv1d(inputs, channels, kernel_size)
        if init_std is not None:
            nn.init.normal_(plain.weight, std=init_std)
        self.direction = plain.weight
        self.magnitude = nn.Parameter(torch.linalg.vector_norm(plain.weight.detach(), dim=(1, 2)))
        self.bias = plain.bias

    def weight(self) -> Float[Tensor, "channels inputs tap"]:
        # The fused kernel has no public name, and the formula written out makes a CPU step 4% to 15% slower.
        return torch._weight_norm(self.direction, self.magnitude.view(-1, 1, 1), 0)


class Level(nn.Module):
    """Its weights. A subclass says where the taps lie."""

    def __init__(self, inputs: int, channels: int, kernel_size: int, dropout: Dropout, init_std: float | None) -> None:
        super().__init__()
        self.lag = kernel_size - 1
        self.conv1 = WeightNormConv(inputs, channels, kernel_size, init_std)
        self.conv2 = WeightNormConv(channels, channels, kernel_size, init_std)
        self.dropout = dropout
        self.shortcut = nn.Linear(inputs, channels) if inputs != channels else nn.Identity()
        if init_std is not None and isinstance(self.shortcut, nn.Linear):
            nn.init.normal_(self.shortcut.weight, std=init_std)


class CausalLevel(Level):
    def forward(
        self, x: Float[Tensor, "batch length inputs"], dilation: int, stride: int, outputs: int
    ) -> Float[Tensor, "batch outputs channels"]:
        span = (outputs - 1) * stride + 1
        between = span + self.lag * dilation
        # On a long sequence, a few outputs too many cost less than the copy that would pad them.
        if stride == 1 or x.shape[1] < 16 * self.lag:
            between = min(between, x.shape[1])
        y = rectified_convolution(
            x, self.conv1.weight(), self.conv1.bias, outputs=between, dilation=dilation, may_fuse=stride == 1
        )
        y = rectified_convolution(
            self.dropout(y), self.conv2.weight(), self.conv2.bias, outputs=outputs, dilation=dilation, stride=stride
        )
        kept = x if outputs == x.shape[1] else x[:, -span::stride]  # even a whole slice copies its gradient
        return (self.dropout(y) + self.shortcut(kept)).relu_()

    def step(
        self, x: Float[Tensor, "batch length inputs"], dilation: int, earlier: State
    ) -> tuple[Float[Tensor, "batch length channels"], State]:
        """`earlier` holds the last inputs of each convolution, or nothing at the start."""
        y, remembered = x, []
        for index, convolution in enumerate((self.conv1, self.conv2)):
            y = torch.cat([earlier[index], y], dim=1) if earlier else y.clone()  # the caller may reuse x
            remembered.append(y[:, max(0, y.shape[1] - self.lag * dilation) :])
            y = rectified_convolution(y, convolution.weight(), convolution.bias, outputs=x.shape[1], dilation=dilation)
            y = self.dropout(y)
        return (y + self.shortcut(x)).relu_(), tuple(remembered)


class CentredLevel(Level):
    def forward(
        self, x: Float[Tensor, "batch length inputs"], dilation: int, lengths: Lengths
    ) -> Float[Tensor, "batch length channels"]:
        y = x
        # An even kernel cannot be centred, so the second convolution leans the other way.
        for convolution, ahead in ((self.conv1, self.lag // 2), (self.conv2, (self.lag + 1) // 2)):
            y = zero_padding(y, lengths)
            y = centred_convolution(y, convolution.weight(), convolution.bias, dilation=dilation, ahead=ahead)
            y = self.dropout(y)
        return (y + self.shortcut(x)).relu_()


def receptive_field(levels: int, kernel_size: int, causal: bool) -> int:
    """To one side."""
    return 1 + (2 if causal else 1) * (kernel_size - 1) * (2**levels - 1)


class TCN(nn.Module):
    """A TCN from (batch, length, inputs) to (batch, length, widths[-1]), with one level for each width."""

    def __init__(
        self,
        inputs: int,
        widths: Sequence[int],
        kernel_size: int = 3,
        *,
        causal: bool = True,
        dropout: float = 0.0,
        channel_dropout: bool = False,
        init_std: float | None = None,
    ) -> None:
        super().__init__()
        level = CausalLevel if causal else CentredLevel
        self.levels = nn.ModuleList(
            level(before, after, kernel_size, Dropout(dropout, channel_dropout), init_std)
            for before, after in zip([inputs, *widths], widths, strict=False)
        )
        self.inputs, self.lag = inputs, kernel_size - 1
        self.causal = causal
        self.receptive_field = receptive_field(len(widths), kernel_size, causal)

    def forward(
        self,
        x: Float[Tensor, "batch length inputs"],
        lengths: Lengths = None,
        keep: int | None = None,
    ) -> Float[Tensor, "batch keep width"]:
        """Rows are padded on the right to `lengths`. With `keep`, only the last `keep` outputs are returned.

        The causal form then computes only what those depend on, and their values are the same.
        """
        check_input(self, x, self.inputs)
        if not self.causal:
            for depth, level in enumerate(self.levels):
                x = level(x, 2**depth, lengths)
            return x[:, -keep:] if keep else x
        for level, step in zip(self.levels, self._plan(x.shape[1], keep or x.shape[1]), strict=True):
            x = level(x, *step)
        return x

    def step(
        self, x: Float[Tensor, "batch length inputs"], state: State | None = None
    ) -> tuple[Float[Tensor, "batch length width"], State]:
        """The outputs for one or more further positions, and the state to pass with the next ones."""
        check_step(self, self.causal, x, self.inputs, state)
        carried: State = ()
        for depth, level in enumerate(self.levels):
            x, remembered = cast(CausalLevel, level).step(x, 2**depth, (state or ())[2 * depth : 2 * depth + 2])
            carried += remembered
        return x, carried

    def _plan(self, length: int, keep: int) -> list[tuple[int, int, int]]:
        """Each level's dilation, stride and number of outputs, worked out backwards from the last level.

        The last output alone needs level i only at every 2^i-th position, counted from the end. On those
        positions the level is undilated, and a stride of 2 leaves just what the next level needs.
        """
        plan, outputs = [], min(keep, length)
        for depth in reversed(range(len(self.levels))):
            dilation, stride, available = (1, 2, -(-length // 2**depth)) if keep == 1 else (2**depth, 1, length)
            plan.append((dilation, stride, outputs))
            outputs = min(available, (outputs - 1) * stride + 1 + 2 * self.lag * dilation)
        return plan[::-1]


class TcnLayerConfig(Config):
    levels: int = Field(4, ge=1, le=24)
    """Residual levels. They see 1 + 2(kernel_size − 1)(2^levels − 1) positions. More are added if a task needs it."""
    kernel_size: int = Field(3, ge=2, le=1024)
    """Taps in each convolution."""
    init_std: PositiveFloat | None = None
    """Start the weights from a normal distribution with this deviation."""

    def adapted(self, needs: TaskNeeds) -> dict[str, Any]:
        levels = self.levels
        while "levels" not in needs.fixed and receptive_field(levels, self.kernel_size, needs.causal) < (
            needs.reach or 0
        ):
            levels += 1
        return {"levels": levels}


class TCNLayer(Layer):
    """A TCN of one width and then a linear map, since its own outputs are never negative."""

    config_class = TcnLayerConfig

    def __init__(
        self, width: int, causal: bool = True, levels: int = 4, kernel_size: int = 3, init_std: float | None = None
    ) -> None:
        super().__init__()
        self.tcn = TCN(width, [width] * levels, kernel_size, causal=causal, init_std=init_std)
        self.outward = Linear(width, width)
        self.receptive_field = self.tcn.receptive_field

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        return self.outward(self.tcn(x, lengths))

    def step(self, x: Sequences, state: State | None = None) -> tuple[Sequences, State]:
        y, state = self.tcn.step(x, state)
        return self.outward(y), state
