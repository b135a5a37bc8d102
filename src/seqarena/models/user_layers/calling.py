"""How a user's `forward` and `step` are called, and what their answers mean, going by the field's conventions."""

import inspect
from collections.abc import Mapping
from typing import Any, Literal

import torch
from torch import Tensor, nn

from seqarena.nn.kernels.padding import Lengths, Sequences, real_positions

Marks = Literal["none", "real", "padding"]
"""Which positions are True in a padding mask."""

_PADDING_MASKS: dict[str, Marks] = {
    "src_key_padding_mask": "padding", "key_padding_mask": "padding", "padding_mask": "padding",
    "attention_mask": "real", "mask": "real",
}  # fmt: skip
_TIME_FIRST = (nn.RNNBase, nn.MultiheadAttention, nn.TransformerEncoderLayer, nn.TransformerEncoder)


class ForwardCall:
    def __init__(self, layer: nn.Module) -> None:
        parameters = inspect.signature(layer.forward).parameters
        self._names = frozenset(parameters)
        required = {name for name, each in parameters.items() if each.default is each.empty}
        self.takes_lengths = "lengths" in parameters
        self._mask = None if self.takes_lengths else next((name for name in _PADDING_MASKS if name in parameters), None)
        self.needs_mask = self._mask in required
        self._attends_to_itself = {"key", "value"} <= required
        self._future_mask = next((name for name in ("src_mask", "attn_mask", "mask") if name in parameters), None)
        if not self._names & {"key_padding_mask", "src_key_padding_mask"}:  # only PyTorch's is known to mark the hidden
            self._future_mask = None
        self._time_first = isinstance(layer, _TIME_FIRST) and any(
            getattr(part, "batch_first", None) is False for part in layer.modules()
        )

    @property
    def possible_marks(self) -> tuple[Marks, ...]:
        """What the name of its mask suggests comes first."""
        if self._mask is None:
            return ()
        return ("real", "padding") if _PADDING_MASKS[self._mask] == "real" else ("padding", "real")

    def __call__(
        self, layer: nn.Module, x: Sequences, lengths: Lengths, spacing: int, marks: Marks, causal: bool
    ) -> list[Any]:
        """The parts of its answer, the outputs first."""
        rows, length = x.shape[:2]
        given: dict[str, Any] = {}
        if lengths is None and (self.takes_lengths or self.needs_mask):
            lengths = torch.full((rows,), length, device=x.device)
        if self._mask and lengths is not None and (marks != "none" or self.needs_mask):
            real = real_positions(lengths, length)
            given[self._mask] = real if (self.possible_marks[0] if marks == "none" else marks) == "real" else ~real
        if causal and "is_causal" in self._names:
            given["is_causal"] = True
            if self._future_mask:  # to PyTorch's layers, is_causal is only a hint about this
                given[self._future_mask] = torch.ones(length, length, dtype=torch.bool, device=x.device).triu(1)
        given |= {name: value for name, value in (("lengths", lengths), ("spacing", spacing)) if name in self._names}
        x = x.transpose(0, 1) if self._time_first else x
        if self._attends_to_itself:
            given |= {"key": x, "value": x} | ({"need_weights": False} if "need_weights" in self._names else {})
        y, *rest = _parts(layer(x, **given))
        return [y.transpose(0, 1) if self._time_first else y, *rest]


def _parts(answer: Any) -> list[Any]:
    if isinstance(answer, Mapping) and answer:
        return list(answer.values())
    return list(answer) if isinstance(answer, tuple | list) and answer else [answer]


def is_aux_loss(part: Any) -> bool:
    """A state or attention weights have dimensions, and a count is no float."""
    return isinstance(part, Tensor) and part.ndim == 0 and part.is_floating_point()


def step_signature(layer: nn.Module) -> inspect.Signature | None:
    step = getattr(layer, "step", None)
    return inspect.signature(step) if inspect.ismethod(step) else None


def declares_our_step(layer: nn.Module) -> bool:
    """Other packages have `step(x, cache)` and the like, for one position and with a state that the caller makes."""
    signature = step_signature(layer)
    return signature is not None and list(signature.parameters)[1:2] == ["state"]
