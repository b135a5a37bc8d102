"""What a model gets on a task where the user says nothing: the preset's values, and on text those of its size."""

import math
from typing import Any

from seqarena.core.model import ModelSpec
from seqarena.core.overrides import SIZE_FIELDS, Flat, merge, refuse_idle
from seqarena.core.task import Task
from seqarena.models.stack import BlockConfig
from seqarena.models.stack_spec import StackSpec
from seqarena.presets.library import PRETRAINING, preset_layers
from seqarena.study.planning.dial import SHARE, Text, dialled
from seqarena.study.request import Entrant
from seqarena.tasks.resolve import FoundTask
from seqarena.tasks.text.language_modelling import LanguageModelling
from seqarena.utils.errors import InputError

_TRAINING_OF_A_MODEL = ("model.width", "model.dropout", "model.embedding_dropout")


def preset_values(
    found: FoundTask, preset: str, architecture: ModelSpec, shared_recipe: bool = False, pretrains: bool = False
) -> Flat:
    """With `pretrains`, a text that has a recipe of its own gets that for pretraining instead."""
    values = _values_in(found.presets, found, preset, architecture, shared_recipe)
    if pretrains and not values.get(SHARE):
        _require_text(found.kind)
        own = {key: value for key, value in values.items() if key.startswith("task.") or key == "model.cutoffs"}
        return own | _values_in(PRETRAINING, found, preset, architecture, shared_recipe)
    return values


def _values_in(file: str, found: FoundTask, preset: str, architecture: ModelSpec, shared_recipe: bool) -> Flat:
    def keeps(key: str) -> bool:
        shapes_the_model = key.startswith("model.") and key not in _TRAINING_OF_A_MODEL
        return not shared_recipe or shapes_the_model or key in architecture.needs

    defaults, needs = preset_layers(file, preset, architecture.family, architecture.kinds, keeps)
    values = merge([*defaults, architecture.defaults(found.kind.config_class), *needs])
    if isinstance(architecture, StackSpec) and architecture.is_plugin:  # whose layer may have a `norm` of its own
        ours = {f"model.{name}": f"model.{architecture.field(name)}" for name in BlockConfig.model_fields}
        values = {ours.get(key, key): value for key, value in values.items()}
    if shared_recipe and isinstance(architecture, StackSpec):
        values.setdefault("model.dropout", 0.0)  # or the default of a layer's argument would serve its whole stack
    if shared_recipe and architecture.pretrained:  # it takes everyone's batch in parts as small as its own
        own = _values_in(file, found, preset, architecture, False)["train.batch_size"]
        values["train.accumulate"] = math.ceil(values.get("train.batch_size", own) / own)
    return values


def by_size(
    entrant: Entrant, usual_size: str | None, share: float, task: Task[Any], architecture: ModelSpec, width: int | None
) -> Flat:
    """The dial's values, where this model has such fields. `width` is that of weights that training goes on from."""
    _require_text(type(task))
    assert isinstance(task, LanguageModelling)
    signature, asked = task.signature, entrant.overrides
    if entrant.flops and (width or asked.keys() & SIZE_FIELDS):
        refuse_idle(asked, {SHARE: "the size or the budget to be left open"})
    text = Text(task.size("train"), signature.targets.size, signature.max_length, task.stride)
    found = dialled(usual_size, asked, share, text, entrant.flops, width)
    if architecture.pretrained:  # beside others: it gets as many tokens, a row at a time, and keeps its own rate
        found = {key: value for key, value in found.items() if key.startswith("train.") and key != "train.lr"}
        return found | {"train.accumulate": found["train.batch_size"]}
    fields = architecture.fields(signature).model_fields
    lacking = {"model.blocks": not isinstance(architecture, StackSpec), "model.dropout": "dropout" not in fields}
    return {key: value for key, value in found.items() if not lacking.get(key)}


def _require_text(kind: type[Task[Any]]) -> None:
    if not issubclass(kind, LanguageModelling):
        raise InputError(f"{SHARE} would have no effect: it needs running text. Leave it out.")
