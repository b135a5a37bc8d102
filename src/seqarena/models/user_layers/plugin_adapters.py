"""What stands around a user's layer: it is held to the contract, kept from padding, and run in both directions."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from seqarena.core.aux_loss import AuxLossSource
from seqarena.core.config import Config
from seqarena.models.backbone import BuildContext
from seqarena.models.user_layers.calling import ForwardCall, Marks, declares_our_step, is_aux_loss, step_signature
from seqarena.models.user_layers.plugin_convolutions import ConvolutionLayout, route_convolutions
from seqarena.models.user_layers.plugin_precision import in_bf16, keep_rnns_out_of_autocast, widen_weights
from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.padding import Lengths, Sequences, both_directions, each_length, zero_padding
from seqarena.utils.errors import InputError


class Handling(Config):
    """How a user's layer is run. All but the last are measured before training, unless they are set."""

    both_ways: bool = False
    """Run a copy in each direction. Switched on where a task reads both ways and the layer does not."""
    unpadded: bool = False
    """Train on the rows of each length apart. Switched on for a layer that padding would disturb."""
    mask_marks: Marks = "none"
    """What is True in the mask that forward gets: real or padding. Set to the one that keeps the padding out."""
    autocast: bool = False
    """Run it in bf16 outside training too. Switched on for a layer that does not run in float32."""
    causal_mask: bool = True
    """In its causal form, give a forward that takes is_causal that flag, and the mask that PyTorch's layers need."""


class PluginLayer(AuxLossSource):
    def __init__(
        self,
        layer: nn.Module,
        name: str,
        width: int,
        context: BuildContext,
        max_length: int | None,
        fields: Mapping[str, str],
        handling: Handling,
    ) -> None:
        """`max_length` is what the layer was promised, if it asked. `fields` says what `handling`'s are called."""
        super().__init__()
        self.layer = layer
        self.name, self.fields = name, fields
        self.width, self.site = width, context
        self.causal = context.next_step or handling.both_ways
        """Whether it is checked to be so."""
        self.max_length, self.unpadded = max_length, handling.unpadded
        self.mask_marks, self.autocast = handling.mask_marks, handling.autocast
        self._hides_future = context.causal and handling.causal_mask
        self.spacing = 1
        self.call = ForwardCall(layer)
        if self.mask_marks != "none" and not self.call.possible_marks:
            raise InputError(f"model.{fields['mask_marks']} needs a forward that takes a mask. Leave it out.")
        self._widened = widen_weights(layer) if self.autocast else []
        keep_rnns_out_of_autocast(layer)
        route_convolutions(layer)
        self._layout = ConvolutionLayout(layer)

    def forward(self, x: Sequences, lengths: Lengths) -> Sequences:
        if self.max_length is not None and x.shape[1] > self.max_length:
            raise InputError(
                f"{self.name} was built for a max_length of {self.max_length:,} and cannot take {x.shape[1]:,} "
                "positions. Use a shorter length, or train it at this one."
            )
        knows_padding = self.call.takes_lengths or self.mask_marks != "none"
        if knows_padding or self.causal or (self.training and not self.unpadded):
            return self.padded(x, lengths)
        # It may read the padding, which must not change a score.
        return each_length(partial(self._call, lengths=None, rows=len(x)), x, lengths)

    def padded(self, x: Sequences, lengths: Lengths) -> Sequences:
        return self._call(zero_padding(x, lengths), lengths, len(x))

    def _call(self, x: Sequences, lengths: Lengths, rows: int) -> Sequences:
        settings = lengths, self.spacing, self.mask_marks, self._hides_future
        with self._precision(x):
            self._layout.choose(self.layer, lambda layer, x: self.call(layer, x, *settings)[0], x)
            y, *rest = self.call(self.layer, self._cast(x), *settings)
        for loss in filter(is_aux_loss, rest):
            self.add_aux_loss(loss, len(x) / rows)
        return self._shaped_like(x, y, "forward")

    def _precision(self, x: Sequences) -> AbstractContextManager[None]:
        return in_bf16(x.device, self._widened) if self.autocast else nullcontext()

    def _cast(self, x: Sequences) -> Sequences:
        return x.bfloat16() if self.autocast else x

    @property
    def steps(self) -> bool:
        return has_step(self.layer)

    def step(self, x: Sequences, state: Any) -> tuple[Sequences, Any]:
        with self._precision(x):
            answer = cast(Any, self.layer).step(self._cast(x), state)
        if not isinstance(answer, tuple | list) or len(answer) < 2 or not all(map(is_aux_loss, answer[2:])):
            raise InputError(f"{self.name} returned no pair from step. Make it return the outputs and the next state.")
        for loss in answer[2:]:
            self.add_aux_loss(loss, 1.0)
        return self._shaped_like(x, answer[0], "step"), answer[1]

    def _shaped_like(self, x: Sequences, y: object, method: str) -> Sequences:
        if not isinstance(y, Tensor) or y.shape != x.shape:
            found = f"shape {tuple(y.shape)}" if isinstance(y, Tensor) else f"a {type(y).__name__}"
            raise InputError(
                f"{self.name} returned {found} for an input of shape {tuple(x.shape)}. "
                f"Make its {method} return a tensor of the same shape, (batch, length, width), or a tuple that "
                "starts with one."
            )
        return y.to(x.dtype) if self.autocast or y.dtype in (torch.bfloat16, torch.float16) else y


def has_step(layer: nn.Module) -> bool:
    """Whether it has a method `step(x, state)`."""
    layer = layer.layer if isinstance(layer, PluginLayer) else layer
    if (signature := step_signature(layer)) is None:
        return False
    try:
        signature.bind("x", "state")
    except TypeError:
        return False
    # One that has its state in several arguments, as xLSTM's, would be given only the first.
    return declares_our_step(layer) or sum("state" in name or "cache" in name for name in signature.parameters) < 2


class Bidirectional(nn.Module):
    """Two layers that only look back, one of which reads each row from its end. A linear map joins them."""

    def __init__(self, forwards: nn.Module, backwards: nn.Module, width: int) -> None:
        super().__init__()
        self.forwards, self.backwards, self.outward = forwards, backwards, Linear(2 * width, width)

    def forward(self, x: Sequences, lengths: Lengths) -> Sequences:
        def forwards(x: Sequences) -> Sequences:
            return self.forwards(x.clone(), lengths)  # a layer may write into its input

        return self.outward(both_directions(forwards, lambda x: self.backwards(x, lengths), x, lengths))
