"""The contract of a layer, the same for ours and for a user's, in the stack and in a host.

class Mine(nn.Module):
    def __init__(self, width: int, causal: bool = True, state: int = 64): ...  # keywords become model. fields
    def forward(self, x, lengths=None): ...  # (batch, length, width) to the same
    def step(self, x, state=None): ...       # optional; the state is any tree of tensors
"""

from typing import ClassVar

from torch import nn

from seqarena.core.config import Config


class Layer(nn.Module):
    """What a built-in may declare beyond the contract. A user's layer needs no base class."""

    config_class: ClassVar[type[Config] | None] = None
    """The keywords that become fields, with their bounds and descriptions. None takes them from the signature."""
    version: ClassVar[int] = 1
    """Raised whenever the same fields would give another layer."""
    receptive_field: int | None = None
    """How many positions reach one output, from one side and counting its own; None if there is no bound."""
