"""The precision in which a user's layer computes: bf16 where it has no other, and never float16 unasked."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

_AUTOCAST_WAS = "_seqarena_autocast_was"


def widen_weights(layer: nn.Module) -> list[tuple[nn.Module, str]]:
    """Keep its bf16 parameters in float32, since bf16 rounds small updates away. Gives where they are."""
    places = [
        (module, name)
        for module in layer.modules()
        for name, weight in module.named_parameters(recurse=False)
        if weight.dtype == torch.bfloat16
    ]
    for module, name in places:
        weight = module.get_parameter(name)
        weight.data = weight.data.float()
    return places


@contextmanager
def in_bf16(device: torch.device, widened: Sequence[tuple[nn.Module, str]]) -> Iterator[None]:
    """Autocast, in which the layer sees its `widened` parameters in the type that it made them in."""
    masters = [module.get_parameter(name) for module, name in widened]
    try:
        for (module, name), master in zip(widened, masters, strict=True):
            module._parameters[name] = master.bfloat16()  # type: ignore[assignment]
        with torch.autocast(device.type, torch.bfloat16, cache_enabled=False):
            yield
    finally:
        for (module, name), master in zip(widened, masters, strict=True):
            module._parameters[name] = master


def keep_rnns_out_of_autocast(layer: nn.Module) -> None:
    """Under bf16 autocast, cuDNN's run in float16, and oneDNN's fail on most processors."""
    for module in layer.modules():
        if isinstance(module, nn.RNNBase) and _leave_autocast not in module._forward_pre_hooks.values():
            module.register_forward_pre_hook(_leave_autocast, with_kwargs=True)
            module.register_forward_hook(_return_to_autocast, always_call=True)


def _leave_autocast(module: nn.Module, args: Any, kwargs: Any) -> Any:
    weight = next(module.parameters())
    if not (torch.amp.is_autocast_available(kind := weight.device.type) and torch.is_autocast_enabled(kind)):
        return None
    vars(module)[_AUTOCAST_WAS] = kind
    torch.set_autocast_enabled(kind, False)
    return tree_map_only(Tensor, lambda x: x.to(weight.dtype) if x.is_floating_point() else x, (args, kwargs))


def _return_to_autocast(module: nn.Module, args: Any, output: Any) -> None:
    if kind := vars(module).pop(_AUTOCAST_WAS, None):
        torch.set_autocast_enabled(kind, True)
