"""Finds the architecture that a user named or passed."""

from collections.abc import Callable
from typing import Any

from seqarena.core.errors import unknown_name
from seqarena.core.plugins import Plugin, advertised, load_plugin
from seqarena.core.predictor import Architecture
from seqarena.core.registry import MODEL_ENTRY_POINTS, MODELS, PRETRAINED_PREFIX
from seqarena.core.source_identity import object_fingerprint
from seqarena.models.assembly import Assembled
from seqarena.models.pretrained import Pretrained
from seqarena.models.user_layer import UserLayer


def find_architecture(model: str | Callable[..., Any]) -> Architecture:
    if not isinstance(model, str):
        name = getattr(model, "__name__", type(model).__name__)
        return UserLayer(Plugin(model, name, None, object_fingerprint(model)))
    if model in MODELS:
        kind = MODELS[model].load()
        return kind() if issubclass(kind, Architecture) else Assembled(model, kind)
    if model.startswith(PRETRAINED_PREFIX):
        return Pretrained(model)
    if ":" in model or model.endswith(".py"):
        return UserLayer(load_plugin(model))
    installed = advertised(MODEL_ENTRY_POINTS)
    if model in installed:
        return UserLayer(load_plugin(installed[model]))
    raise unknown_name("model", model, [*MODELS, *installed], "Name a layer of your own as file.py:build.")
