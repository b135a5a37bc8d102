"""A stack of residual blocks around any layer that mixes positions."""

from collections.abc import Callable
from typing import Any, cast

from jaxtyping import Float
from torch import Tensor, nn

from seqarena.core.predictor import State
from seqarena.ops.dropout import Dropout
from seqarena.ops.linear import Linear
from seqarena.ops.normalisation import BatchNorm, LayerNorm
from seqarena.ops.padding import Lengths, Sequences

Norm = type[LayerNorm] | type[BatchNorm]


class Block(nn.Module):
    """x + mixer(norm(x)), or norm(x + mixer(x)); then perhaps x + feed-forward(norm(x)).

    The mixer is called as `mixer(x, lengths)`, and must keep the padding out of the real positions.
    """

    other_entrances = ("last",)

    def __init__(
        self, mixer: nn.Module, width: int, feedforward: int, dropout: Dropout, norm: Norm, prenorm: bool
    ) -> None:
        super().__init__()
        self.norm = norm(width)
        self.prenorm = prenorm
        self.mixer = mixer
        self.dropout = dropout
        inner = feedforward * width
        self.feedforward = (
            nn.Sequential(nn.LayerNorm(width), Linear(width, inner), nn.GELU(), Linear(inner, width)) if inner else None
        )

    def forward(self, x: Sequences, lengths: Lengths) -> Sequences:
        return self._finish(x, self.mixer(self.norm(x, lengths) if self.prenorm else x, lengths), lengths)

    def step(self, x: Sequences, memory: Tensor | None) -> tuple[Sequences, Tensor]:
        mixed, after = cast(Any, self.mixer).step(self.norm(x) if self.prenorm else x, memory)
        return self._finish(x, mixed, None), after

    def last(self, x: Sequences, lengths: Lengths, keep: int) -> Float[Tensor, "batch keep width"]:
        """The same at the last `keep` positions, without the work on the others where that is possible."""
        if not self.prenorm or keep >= x.shape[1]:
            return self(x, lengths)
        return self._finish(x[:, -keep:], self.mixer(self.norm(x, lengths), lengths)[:, -keep:], None)

    def _finish(self, x: Sequences, mixed: Sequences, lengths: Lengths) -> Sequences:
        x = x + self.dropout(mixed)
        if not self.prenorm:
            x = self.norm(x, lengths)
        return x if self.feedforward is None else x + self.dropout(self.feedforward(x))


class ResidualStack(nn.Module):
    def __init__(
        self,
        inputs: int,
        width: int,
        mixer: Callable[[], nn.Module],
        blocks: int,
        feedforward: int,
        dropout: Dropout,
        norm: Norm = LayerNorm,
        prenorm: bool = True,
    ) -> None:
        super().__init__()
        self.projection = Linear(inputs, width)
        self.blocks = nn.ModuleList(Block(mixer(), width, feedforward, dropout, norm, prenorm) for _ in range(blocks))
        self.norm = norm(width) if prenorm else None
        self._positionwise = norm is LayerNorm  # batch statistics need every position, read or not

    def forward(
        self, x: Float[Tensor, "batch length inputs"], lengths: Lengths = None, keep: int | None = None
    ) -> Float[Tensor, "batch keep width"]:
        """Rows are padded on the right to `lengths`. With `keep`, only the last `keep` outputs are returned."""
        x = self.projection(x)
        for depth, block in enumerate(self.blocks, 1):
            skips = self._positionwise and depth == len(self.blocks)
            x = cast(Block, block).last(x, lengths, keep) if keep and skips else block(x, lengths)
        if self.norm is not None:
            x = self.norm(x, lengths)
        return x[:, -keep:] if keep and keep < x.shape[1] else x


def step_through(
    stack: ResidualStack, x: Float[Tensor, "batch length inputs"], state: State | None
) -> tuple[Sequences, State]:
    """Go on from `state` through a stack whose mixers have a `step`."""
    x, memories = stack.projection(x), []
    for depth, block in enumerate(stack.blocks):
        x, memory = cast(Block, block).step(x, state[depth] if state else None)
        memories.append(memory)
    return x if stack.norm is None else stack.norm(x), tuple(memories)
