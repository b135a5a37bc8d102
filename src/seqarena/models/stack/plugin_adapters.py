"""What stands around a user's layer: it is held to the contract, kept from padding, and run in both directions."""

import inspect
from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor, nn

from seqarena.models.backbone import BuildContext, each_length
from seqarena.ops.linear import Linear
from seqarena.ops.padding import Lengths, Sequences, reverse, zero_padding
from seqarena.utils.errors import InputError


class PluginLayer(nn.Module):
    def __init__(
        self,
        layer: nn.Module,
        name: str,
        width: int,
        context: BuildContext,
        max_length: int | None,
        fields: Mapping[str, str],
        looks_back: bool,
        unpadded: bool,
    ) -> None:
        """`max_length` is what the layer was promised, if it asked. `fields` says what the measured ones are called."""
        super().__init__()
        self.layer = layer
        self.name, self.fields = name, fields
        self.width, self.site = width, context
        self.causal = context.next_step or looks_back
        """Whether it is checked to be so."""
        self.max_length, self.unpadded = max_length, unpadded
        self.spacing = 1
        self.asked = [name for name in ("lengths", "spacing") if name in inspect.signature(layer.forward).parameters]

    def forward(self, x: Sequences, lengths: Lengths) -> Sequences:
        if self.max_length is not None and x.shape[1] > self.max_length:
            raise InputError(
                f"{self.name} was built for a max_length of {self.max_length:,} and cannot take {x.shape[1]:,} "
                "positions. Use a shorter length, or train it at this one."
            )
        if "lengths" in self.asked or self.causal or (self.training and not self.unpadded):
            return self.padded(x, lengths)
        return each_length(self._call, x, lengths)  # it may read the padding, which must not change a score

    def padded(self, x: Sequences, lengths: Lengths) -> Sequences:
        return self._call(zero_padding(x, lengths), lengths)

    def _call(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        if "lengths" in self.asked and lengths is None:
            lengths = torch.full((len(x),), x.shape[1], device=x.device)
        offered = {"lengths": lengths, "spacing": self.spacing}
        return self._shaped_like(x, self.layer(x, **{name: offered[name] for name in self.asked}), "forward")

    @property
    def steps(self) -> bool:
        return has_step(self.layer)

    def step(self, x: Sequences, state: Any) -> tuple[Sequences, Any]:
        answer = cast(Any, self.layer).step(x, state)
        if not isinstance(answer, tuple | list) or len(answer) != 2:
            raise InputError(f"{self.name} returned no pair from step. Make it return the outputs and the next state.")
        return self._shaped_like(x, answer[0], "step"), answer[1]

    def _shaped_like(self, x: Sequences, y: object, method: str) -> Sequences:
        if not isinstance(y, Tensor) or y.shape != x.shape:
            found = f"shape {tuple(y.shape)}" if isinstance(y, Tensor) else f"a {type(y).__name__}"
            raise InputError(
                f"{self.name} returned {found} for an input of shape {tuple(x.shape)}. "
                f"Make its {method} return one tensor of the same shape, (batch, length, width)."
            )
        return y


def has_step(layer: nn.Module) -> bool:
    """Whether it has a method `step(x, state)`."""
    step = getattr(layer.layer if isinstance(layer, PluginLayer) else layer, "step", None)
    if not inspect.ismethod(step):
        return False
    try:
        inspect.signature(step).bind("x", "state")
    except TypeError:
        return False
    return True


class Bidirectional(nn.Module):
    """Two layers that only look back, one of which reads each row from its end. A linear map joins them."""

    def __init__(self, forwards: nn.Module, backwards: nn.Module, width: int) -> None:
        super().__init__()
        self.forwards, self.backwards, self.outward = forwards, backwards, Linear(2 * width, width)

    def forward(self, x: Sequences, lengths: Lengths) -> Sequences:
        turned = reverse(x, lengths)  # first, since a layer may write into its input
        halves = self.forwards(x, lengths), reverse(self.backwards(turned, lengths), lengths)
        return self.outward(torch.cat(halves, dim=2))
