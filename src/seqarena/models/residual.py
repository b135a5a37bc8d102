"""A stack of pre-norm residual blocks around any layer that mixes positions."""

from collections.abc import Callable

from jaxtyping import Float
from torch import Tensor, nn

from seqarena.ops.dropout import Dropout
from seqarena.ops.linear import Linear
from seqarena.ops.padding import Lengths, Sequences, zero_padding


class Block(nn.Module):
    """x + mixer(norm(x)), then x + feed-forward(norm(x)). The mixer is called as `mixer(x, lengths)`."""

    def __init__(self, mixer: nn.Module, width: int, feedforward: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.mixer = mixer
        self.dropout = Dropout(dropout)
        inner = feedforward * width
        self.feedforward = (
            nn.Sequential(nn.LayerNorm(width), Linear(width, inner), nn.GELU(), Linear(inner, width)) if inner else None
        )

    def forward(self, x: Sequences, lengths: Lengths, keep: int | None) -> Float[Tensor, "batch keep width"]:
        normed = zero_padding(self.norm(x), lengths)
        tail = slice(-keep if keep else None, None)
        x = x[:, tail] + self.dropout(self.mixer(normed, lengths)[:, tail])
        return x if self.feedforward is None else x + self.dropout(self.feedforward(x))


class ResidualStack(nn.Module):
    def __init__(
        self, inputs: int, width: int, mixer: Callable[[], nn.Module], blocks: int, feedforward: int, dropout: float
    ) -> None:
        super().__init__()
        self.projection = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(Block(mixer(), width, feedforward, dropout) for _ in range(blocks))
        self.norm = nn.LayerNorm(width)

    def forward(
        self, x: Float[Tensor, "batch length inputs"], lengths: Lengths = None, keep: int | None = None
    ) -> Float[Tensor, "batch keep width"]:
        """Rows are padded on the right to `lengths`. With `keep`, only the last `keep` outputs are returned."""
        x = self.projection(x)
        for depth, block in enumerate(self.blocks, 1):
            x = block(x, lengths, keep if depth == len(self.blocks) else None)
        return self.norm(x)
