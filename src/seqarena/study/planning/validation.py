"""Refuses fields that do not exist or would do nothing: no option may be accepted and ignored."""

from collections.abc import Collection
from typing import Any

from seqarena.core.config import Config
from seqarena.core.overrides import SECTIONS, Flat, refuse_idle
from seqarena.core.task import Task
from seqarena.core.train_config import TrainConfig
from seqarena.models.blueprint import Blueprint
from seqarena.utils.errors import InputError, unknown_name


def require_sections(asked: Flat, task_fields: type[Config]) -> None:
    for key in asked:
        if key != "params" and ("." not in key or key.partition(".")[0] not in SECTIONS):
            known = [
                *(f"task.{f}" for f in task_fields.model_fields),
                *(f"train.{f}" for f in TrainConfig.model_fields),
            ]
            hint = "A field starts with task., model., train. or models.NAME."
            raise unknown_name("field", key, [*known, "model.width", "model.dropout", "params"], hint)


def require_free(asked: Flat, fixed: Collection[str], origin: str | None) -> None:
    for key in asked:
        if origin is not None and (key == "params" or (key.startswith("model.") and key[len("model.") :] in fixed)):
            raise InputError(f"The weights of {origin} fix {'--params' if key == 'params' else key}. Leave it out.")


def require_relevant_to_training(asked: Flat, task: Task[Any], model: Blueprint, recipe: TrainConfig) -> None:
    architecture = model.architecture
    refuse_idle(asked, recipe.inactive_with(type(task), architecture.penalties))
    if recipe.precision == "bf16" and not architecture.mixes_precision:
        refuse_idle(asked, {"train.precision": "a model whose rounding does not add up over thousands of steps"})
    idle = task.inactive()
    if architecture.may_carry and getattr(task.settings, "history", None) == "auto":
        idle.pop("lanes", None)  # whether it carries is yet to be settled
    refuse_idle(asked, idle, "task.")
    model.refuse_idle(asked)
