"""The heads for real values, labels and bits: one linear map and a loss."""

import math

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor, nn
from torch.nn import functional

from seqarena.core.model import Head

Hidden = Float[Tensor, "target width"]


class LinearHead(Head):
    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.linear: nn.Module = nn.Linear(width, size)


class RegressionHead(LinearHead):
    @classmethod
    def without_weights(cls) -> "RegressionHead":
        """For a model that gives the values itself."""
        head = cls(1, 1)
        head.linear = nn.Identity()
        return head

    def forward(self, hidden: Hidden) -> Float[Tensor, "target size"]:
        return self.linear(hidden)

    def loss(self, hidden: Hidden, targets: Float[Tensor, "target size"]) -> Float[Tensor, " target"]:
        """A missing target is NaN, and adds nothing."""
        return (self.linear(hidden) - targets).masked_fill(targets.isnan(), 0).square().mean(-1)

    def answer(self, hidden: Hidden) -> Float[Tensor, "target size"]:
        return self.linear(hidden)


class LogitsHead(Head):
    """For a model that gives the logits itself. Some on the hub scale or cap them after their own head."""

    def logits(self, hidden: Hidden) -> Float[Tensor, "target size"]:
        return hidden

    def forward(self, hidden: Hidden) -> Float[Tensor, "target size"]:
        return self.logits(hidden).log_softmax(-1)

    def loss(self, hidden: Hidden, targets: Int64[Tensor, " target"]) -> Float[Tensor, " target"]:
        return functional.cross_entropy(self.logits(hidden), targets, reduction="none")

    def answer(self, hidden: Hidden) -> Int64[Tensor, " target"]:
        return self.logits(hidden).argmax(-1)


class ClassHead(LinearHead, LogitsHead):
    def logits(self, hidden: Hidden) -> Float[Tensor, "target size"]:
        return self.linear(hidden)


class PairHead(ClassHead):
    """Classifies two summaries u and v, given side by side, from u, v, u − v and u ⊙ v."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__(width, size)
        self.comparison = nn.Linear(4 * width, width)

    def logits(self, hidden: Hidden) -> Float[Tensor, "target size"]:
        u, v = hidden.chunk(2, dim=-1)
        return self.linear(functional.gelu(self.comparison(torch.cat([u, v, u - v, u * v], dim=-1))))


class BitsHead(LinearHead):
    def __init__(self, width: int, size: int, rate: float) -> None:
        super().__init__(width, size)
        # Left to learn that most bits are off, a recurrent model saturates its state to serve as the bias.
        nn.init.constant_(self.linear.get_parameter("bias"), math.log(rate / (1 - rate)))

    def forward(self, hidden: Hidden) -> Float[Tensor, "target size"]:
        return self.linear(hidden).sigmoid()

    def loss(self, hidden: Hidden, targets: Float[Tensor, "target size"]) -> Float[Tensor, " target"]:
        return functional.binary_cross_entropy_with_logits(self.linear(hidden), targets, reduction="none").sum(-1)

    def answer(self, hidden: Hidden) -> Bool[Tensor, "target size"]:
        return self.linear(hidden) > 0
