"""A stack of residual blocks around any layer that mixes positions."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from seqarena.nn.kernels.around_a_layer import feedforward_pays, norm_convolution, residual_feedforward
from seqarena.nn.kernels.dropout import Dropout
from seqarena.nn.kernels.fused.dispatch import may_stand_in
from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.normalisation import BatchNorm, LayerNorm, RMSNorm
from seqarena.nn.kernels.padding import Lengths, Sequences, zero_padding
from seqarena.nn.stack.short_convolution import ShortConvolution

Norm = type[LayerNorm] | type[RMSNorm] | type[BatchNorm]


class SwiGLU(nn.Module):
    """SiLU of one half of the channels, times the other half (Shazeer 2020, arXiv:2002.05202)."""

    def forward(self, x: Float[Tensor, "... 2*inner"]) -> Float[Tensor, "... inner"]:
        gate, value = x.chunk(2, dim=-1)
        return functional.silu(gate) * value


def feedforward_layer(width: int, multiple: int, norm: Norm, swiglu: bool) -> nn.Sequential:
    """SwiGLU has three matrices, so it gets two thirds of the units and as many parameters."""
    first = RMSNorm(width) if norm is RMSNorm else nn.LayerNorm(width)
    if not swiglu:
        return nn.Sequential(first, Linear(width, multiple * width), nn.GELU(), Linear(multiple * width, width))
    inner = round(2 * multiple * width / 3)
    return nn.Sequential(first, Linear(width, 2 * inner, bias=False), SwiGLU(), Linear(inner, width, bias=False))


def _as_norm(norm: nn.Module, centred: type[nn.LayerNorm]) -> tuple[nn.Module, type]:
    """With the type that it must have, to be the norm that `_affine` describes."""
    return norm, RMSNorm if getattr(norm, "bias", None) is None else centred


def _affine(norm: Any) -> tuple[Tensor, Tensor | None]:
    return norm.weight, None if type(norm) is RMSNorm else norm.bias


class ResidualBlock(nn.Module):
    """x + mixer(norm(x)), or norm(x + mixer(x)); then perhaps x + feed-forward(norm(x)).

    The mixer is called as `mixer(x, lengths)`, and must keep the padding out of the real positions.
    """

    def __init__(
        self, mixer: nn.Module, width: int, feedforward: int, dropout: Dropout, norm: Norm, prenorm: bool, swiglu: bool
    ) -> None:
        super().__init__()
        self.norm = norm(width)
        self.prenorm = prenorm
        self.short_conv: ShortConvolution | None = None
        self.mixer = mixer
        self.dropout = dropout
        self.feedforward = feedforward_layer(width, feedforward, norm, swiglu) if feedforward else None

    def forward(self, x: Sequences, lengths: Lengths, keep: int | None = None) -> Float[Tensor, "batch tail width"]:
        """With `keep`, the work on all but the last `keep` positions is skipped where that is possible."""
        mixed = self.mixer(self._begin(x, lengths), lengths)
        if keep and self.prenorm and keep < x.shape[1]:
            return self._finish(x[:, -keep:], mixed[:, -keep:], None)
        return self._finish(x, mixed, lengths)

    def step(self, x: Sequences, state: Any) -> tuple[Sequences, Any]:
        y, mixer = self.norm(x) if self.prenorm else x, cast(Any, self.mixer)
        if self.short_conv is None or not self.short_conv.taps:
            mixed, after = mixer.step(y, state)
            return self._finish(x, mixed, None), after
        y, recent = self.short_conv.step(y, None if state is None else state[0])
        mixed, after = mixer.step(y, None if state is None else state[1])
        return self._finish(x, mixed, None), (recent, after)

    def _begin(self, x: Sequences, lengths: Lengths) -> Sequences:
        norm, conv = self.norm, self.short_conv
        if conv is not None and conv.taps and self.prenorm and not conv.ahead:
            taps = cast(Any, conv.convolution)
            if may_stand_in(x, _as_norm(norm, LayerNorm), (conv, ShortConvolution), (taps, nn.Conv1d)):
                return zero_padding(norm_convolution(x, *_affine(norm), taps.weight, taps.bias, norm.eps), lengths)
        y = norm(x, lengths) if self.prenorm else x
        return y if conv is None else conv(y, lengths)

    def _finish(self, x: Sequences, mixed: Sequences, lengths: Lengths) -> Sequences:
        if self.feedforward is not None and self._finishes_at_once(x, mixed):
            norm, up, _, down = cast(Any, self.feedforward)
            return residual_feedforward(x, mixed, *_affine(norm), up.weight, up.bias, down.weight, down.bias, norm.eps)
        x = x + self.dropout(mixed)
        if not self.prenorm:
            x = self.norm(x, lengths)
        return x if self.feedforward is None else x + self.dropout(self.feedforward(x))

    def _finishes_at_once(self, x: Sequences, mixed: Sequences) -> bool:
        layers, dropout = cast(Any, self.feedforward), self.dropout
        if not (self.prenorm and may_stand_in(mixed, (layers, nn.Sequential), (dropout, Dropout)) and len(layers) == 4):
            return False
        norm, up, activation, down = layers
        kind = nn.GELU if getattr(activation, "approximate", None) == "none" else SwiGLU
        is_as_built = may_stand_in(x, _as_norm(norm, nn.LayerNorm), (up, Linear), (activation, kind), (down, Linear))
        return is_as_built and not (dropout.training and dropout.rate) and feedforward_pays(x, down.weight.numel())


class ResidualStack(nn.Module):
    def __init__(
        self,
        inputs: int,
        width: int,
        mixer: Callable[[int], nn.Module],
        blocks: int,
        feedforward: int,
        dropout: Dropout,
        norm: Norm = LayerNorm,
        prenorm: bool = True,
        short_conv: Callable[[], ShortConvolution] | None = None,
        swiglu: bool = False,
    ) -> None:
        """`mixer` makes the layer for a depth, counted from 0."""
        super().__init__()
        self.projection = Linear(inputs, width)
        self.blocks = nn.ModuleList()
        for depth in range(blocks):
            block = ResidualBlock(mixer(depth), width, feedforward, dropout, norm, prenorm, swiglu)
            block.short_conv = short_conv() if short_conv else None
            self.blocks.append(block)
        self.norm = norm(width) if prenorm else None
        self._positionwise = norm is not BatchNorm  # batch statistics need every position, read or not

    @property
    def mixers(self) -> list[nn.Module]:
        return [cast(ResidualBlock, block).mixer for block in self.blocks]

    def forward(
        self, x: Float[Tensor, "batch length inputs"], lengths: Lengths = None, keep: int | None = None
    ) -> Float[Tensor, "batch keep width"]:
        """Rows are padded on the right to `lengths`. With `keep`, only the last `keep` outputs are returned."""
        x = self.projection(x)
        for depth, block in enumerate(self.blocks, 1):
            x = block(x, lengths, keep if self._positionwise and depth == len(self.blocks) else None)
        if self.norm is not None:
            x = self.norm(x, lengths)
        return x[:, -keep:] if keep and keep < x.shape[1] else x

    def step_blocks(
        self, x: Float[Tensor, "batch length inputs"], state: Sequence[Any] | None
    ) -> tuple[Sequences, tuple[Any, ...]]:
        """Go on from each block's state. It is not called `step`, which would promise that every mixer has one."""
        x, states = self.projection(x), []
        for depth, block in enumerate(self.blocks):
            x, after = cast(ResidualBlock, block).step(x, state[depth] if state else None)
            states.append(after)
        return x if self.norm is None else self.norm(x), tuple(states)
