"""Finds the architecture that a user named or passed."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from seqarena.core.errors import InputError, unknown_name
from seqarena.core.plugins import Plugin, advertised, live_plugin, load_plugin
from seqarena.core.predictor import Architecture
from seqarena.core.registry import HUB_ADAPTERS, MODEL_ENTRY_POINTS, MODELS, PRETRAINED_PREFIX, SGCONV_HYBRIDS, TASKS
from seqarena.models.assembly import Assembled
from seqarena.models.hosting import Variant
from seqarena.models.hub.source import HubSource
from seqarena.models.mixers import MIXERS, BuiltInMixer, Mixer, UserMixer
from seqarena.models.user_layer import UserLayer

_HOSTS_OF_HYBRIDS = {hybrid: host for host, hybrid in SGCONV_HYBRIDS.items()}
_HOSTED = re.compile(
    rf"(?P<host>{'|'.join([*SGCONV_HYBRIDS, *_HOSTS_OF_HYBRIDS])})"
    rf"(?:\+(?P<layer>.+?))?(?:@(?P<weights>{PRETRAINED_PREFIX}.+))?"
)


def find_architecture(
    model: str | Callable[..., Any], hub_role: str | None = None, trains: bool = False
) -> Architecture:
    """`hub_role` is the task's. A hub model that never `trains` must be whole."""
    if isinstance(model, str):
        if hosted := _HOSTED.fullmatch(model):
            return _hosted(**hosted.groupdict())
        if model in MODELS:
            kind = MODELS[model].load()
            return kind() if issubclass(kind, Architecture) else Assembled(model, kind)
        if model.startswith(PRETRAINED_PREFIX):
            return _from_hub(HubSource(model), hub_role, trains)
    return UserLayer(_plugin(model, "model", MODELS))


def _plugin(model: str | Callable[..., Any], kind: str, built_in: Iterable[str]) -> Plugin:
    if not isinstance(model, str):
        return live_plugin(model)
    if ":" in model or model.endswith(".py"):
        return load_plugin(model)
    installed = advertised(MODEL_ENTRY_POINTS)
    if model in installed:
        return load_plugin(installed[model])
    raise unknown_name(kind, model, [*built_in, *installed], "Name a layer of your own as file.py:build.")


def _hosted(host: str, layer: str | None, weights: str | None) -> Architecture:
    if host in _HOSTS_OF_HYBRIDS:
        if layer is not None:
            raise InputError(f"{host} has its layer already. Write {_HOSTS_OF_HYBRIDS[host]}+{layer}.")
        host, layer = _HOSTS_OF_HYBRIDS[host], "sgconv"
    mixer: Mixer | None = None
    if layer is not None:
        mixer = BuiltInMixer(layer) if layer in MIXERS else UserMixer(_plugin(layer, "layer", MIXERS))
    return MODELS[host].load()(Variant(host, mixer, HubSource(weights) if weights else None))


def _from_hub(source: HubSource, role: str | None, trains: bool) -> Architecture:
    if role is None:
        tasks = ", ".join(name for name, entry in TASKS.items() if entry.load().hub_role)
        raise InputError(f"{source.name} is a pretrained model, which only these tasks take: {tasks}.")
    return HUB_ADAPTERS[role].load()(source, HUB_ADAPTERS[role].summary, trains)
