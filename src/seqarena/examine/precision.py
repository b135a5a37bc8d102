"""Whether a user's layer runs at all, and whether only in bf16."""

from collections.abc import Collection

import torch

from seqarena.models.blueprint import Blueprint
from seqarena.models.user_layers.plugin_adapters import PluginLayer
from seqarena.training.runtime.devices import is_out_of_memory
from seqarena.utils.errors import InputError
from seqarena.utils.watchdog import Stalled

_SHORT = 64
_LONG = 128  # kernels often change above a chunk of 64


def runs(model: Blueprint, device: torch.device) -> bool:
    """Whether each of the user's layers takes a short batch, in one precision or the other."""
    mixers = plugin_layers(model, device)
    return all(_takes(mixer, _SHORT, device) or _takes(mixer, _SHORT, device, in_bf16=True) for mixer in mixers)


def autocast_fields(model: Blueprint, device: torch.device, fixed: Collection[str]) -> dict[str, bool]:
    """Those to switch on, for the user's layers that run in bf16 at a length at which they do not in float32."""

    def needs_it(mixer: PluginLayer) -> bool:
        failing = [length for length in (_SHORT, _LONG) if not _takes(mixer, length, device)]
        if any(_takes(mixer, length, device, in_bf16=True) for length in failing):
            return True
        own = mixer.site.max_length  # it may take no other length
        return bool(failing) and not _takes(mixer, own, device) and _takes(mixer, own, device, in_bf16=True)

    unset = (mixer for mixer in plugin_layers(model, device) if mixer.fields["autocast"] not in fixed)
    return {mixer.fields["autocast"]: True for mixer in unset if needs_it(mixer)}


def all_in_bf16(model: Blueprint) -> dict[str, bool]:
    if not model.architecture.is_plugin:
        raise InputError("train.precision applies only to the check of a layer of your own. Leave it out.")
    return {mixer.fields["autocast"]: True for mixer in plugin_layers(model, torch.device("cpu"))}


def plugin_layers(model: Blueprint, device: torch.device) -> list[PluginLayer]:
    """Those of a fresh build."""
    modules = model.build().to(device).modules() if model.architecture.is_plugin else ()
    return [module for module in modules if isinstance(module, PluginLayer)]


def _takes(mixer: PluginLayer, length: int, device: torch.device, in_bf16: bool = False) -> bool:
    """In both modes, since a layer may keep its fused kernel for training."""
    length = min(length, mixer.site.max_length)
    length -= length == mixer.width  # or a layer that confuses the two would run at this width alone
    before, mixer.autocast = mixer.autocast, mixer.autocast or in_bf16
    try:
        with torch.no_grad():
            for training in (False, True):
                mixer.train(training)(torch.zeros(2, length, mixer.width, device=device), None)
    except Stalled:
        raise
    except Exception as error:
        return is_out_of_memory(error)  # no width or precision is to blame, and the run will record it
    finally:
        mixer.autocast = before
    return True
