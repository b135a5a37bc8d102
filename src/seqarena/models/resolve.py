"""Finds the architecture that a user named or passed."""

import re
from collections.abc import Collection, Sequence

from seqarena.core.model import ModelSpec
from seqarena.core.registry import HUB_ADAPTERS, LAYERS, MODEL_ENTRY_POINTS, MODELS, PRETRAINED_PREFIX, TASKS, full_name
from seqarena.models.hub.source import HubSource
from seqarena.models.layer_factory import MIXER_PREFIX, LayerFactory, built_in
from seqarena.models.lineup import Model
from seqarena.models.sequence_model import SequenceModelSpec
from seqarena.models.stack_spec import TAKEN, StackSpec
from seqarena.plugins.loading import advertised, hybrid_parts, live_plugin, load_plugin
from seqarena.utils.errors import InputError, unknown_name

_HOSTS = [name for name, entry in MODELS.items() if entry.is_host or entry.stands_for]
_HOSTED = re.compile(rf"(?P<name>[\w-]+)(?:\+(?P<layer>.+?))?(?:@(?P<weights>{PRETRAINED_PREFIX}.+))?")


def find_architecture(
    model: Model, hub_role: str | None = None, trains: bool = False, as_layer: bool = False
) -> ModelSpec:
    """`hub_role` is the task's. A hub model that never `trains` must be whole.

    With `as_layer`, a built-in that is both a layer and a network stands in the stack.
    """
    if isinstance(model, str):
        if (hosted := _HOSTED.fullmatch(model)) and hosted["name"] in _HOSTS:
            return _hosted(**hosted.groupdict())
        if model in MODELS and MODELS[model].location and not (as_layer and model in LAYERS):
            kind = MODELS[model].load()
            return kind() if issubclass(kind, ModelSpec) else SequenceModelSpec(model, kind)
        if model.startswith(PRETRAINED_PREFIX):
            return _from_hub(HubSource(model), hub_role, trains)
        if len(names := hybrid_parts(model)) > 1:
            return _hybrid(names)
    return StackSpec(_layer(model, "model", taken=TAKEN))


def _hybrid(names: Sequence[str]) -> StackSpec:
    if len(names) > 2:
        raise InputError(f"A hybrid has two layers, and {'+'.join(names)} names {len(names)}. Write FIRST+SECOND.")
    second = _layer(names[1], "layer", MIXER_PREFIX)
    return StackSpec(_layer(names[0], "layer", taken={*TAKEN, *second.fields}), second)


def _layer(model: Model, kind: str, prefix: str = "", taken: Collection[str] = ()) -> LayerFactory:
    """`kind` is what it stands for: a model or a layer."""
    if not isinstance(model, str):
        plugin = live_plugin(model)
    elif model in LAYERS:
        return LayerFactory(built_in(model), False, prefix, taken)
    elif ":" in model or model.endswith(".py"):
        plugin = load_plugin(model)
    elif model in (installed := advertised(MODEL_ENTRY_POINTS)):
        plugin = load_plugin(installed[model])
    else:
        known = [*(MODELS if kind == "model" else LAYERS), *installed]
        raise unknown_name(kind, model, known, "Name a layer of your own as file.py:build.")
    return LayerFactory(plugin, True, prefix, taken)


def _hosted(name: str, layer: str | None, weights: str | None) -> ModelSpec:
    host, _, own = full_name(name).partition("+")
    if own and layer:
        raise InputError(f"{name} has its layer already. Write {host}+{layer}.")
    layer = own or layer
    mixer = None if layer is None else _layer(layer, "layer", MIXER_PREFIX)
    return MODELS[host].load()(host, mixer, HubSource(weights) if weights else None)


def _from_hub(source: HubSource, role: str | None, trains: bool) -> ModelSpec:
    if role is None:
        tasks = ", ".join(name for name, entry in TASKS.items() if entry.load().hub_role)
        raise InputError(f"{source.name} is a pretrained model, which only these tasks take: {tasks}.")
    return HUB_ADAPTERS[role].load()(source, HUB_ADAPTERS[role].summary, trains)
