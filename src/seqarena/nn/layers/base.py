"""The contract of a layer, the same for ours and for a user's, in the stack and in a host.

class Mine(nn.Module):
    def __init__(self, width: int, causal: bool = True, state: int = 64): ...  # keywords become model. fields
    def forward(self, x, lengths=None): ...  # (batch, length, width) to the same
    def step(self, x, state=None): ...       # optional; the state is any tree of tensors

A built-in gives a keyword its bounds and description as `state: Annotated[int, about("States.", ge=1)] = 64`.
"""

from typing import Any, ClassVar

from pydantic import Field
from torch import nn

from seqarena.core.config import Config


def about(description: str, **bounds: Any) -> Any:
    return Field(description=description, **bounds)


class Layer(nn.Module):
    """What a built-in may declare beyond the contract. A user's layer needs no base class."""

    config_class: ClassVar[type[Config] | None] = None
    """The fields, in place of the annotations, if they have rules between them or a network shares them."""
    version: ClassVar[int] = 1
    """Raised whenever the same fields would give another layer."""
    receptive_field: int | None = None
    """How many positions reach one output, from one side and counting its own; None if there is no bound."""
