"""Refuses fields that do not exist or would do nothing: no option may be accepted and ignored."""

from collections.abc import Collection
from typing import Any

import torch

from seqarena.core.config import Config
from seqarena.core.model import ModelSpec
from seqarena.core.overrides import SECTIONS, Flat
from seqarena.core.signature import Signature
from seqarena.core.task import Task
from seqarena.core.train_config import TrainConfig
from seqarena.study.request import EvalConfig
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


def require_relevant_to_training(
    asked: Flat, task: Task[Any], architecture: ModelSpec, settings: Config, recipe: TrainConfig
) -> None:
    _refuse_dotted(asked, recipe.inactive_with(type(task), architecture.penalties))
    if recipe.precision == "bf16" and not architecture.mixes_precision:
        _refuse(asked, "train", {"precision": "a model whose rounding does not add up over thousands of steps"})
    idle = task.inactive()
    if architecture.may_carry and getattr(task.settings, "history", None) == "auto":
        idle.pop("lanes", None)  # whether it carries is yet to be settled
    _refuse(asked, "task", idle)
    require_relevant_to_model(asked, settings, task.signature)


def require_relevant_to_task(asked: Flat, task: Task[Any]) -> None:
    """Once it is settled whether the model carries its state."""
    _refuse(asked, "task", task.inactive())


def require_relevant_to_device(recipe: TrainConfig, device: torch.device) -> None:
    if recipe.tf32 and device.type != "cuda":
        raise InputError("train.precision=tf32 would have no effect: it needs a CUDA GPU. Leave it out.")


def require_relevant_to_model(asked: Flat, settings: Config, signature: Signature) -> None:
    _refuse(asked, "model", settings.inactive() | settings.inactive_on(signature))


def require_evaluation_fields(asked: Flat, from_hub: bool) -> None:
    for key in asked:
        if not key.startswith("task.") and key != "train.batch_size" and not (from_hub and key == "model.labels"):
            raise InputError(
                f"{key} cannot be changed once a model is trained. Set fields under task., or train.batch_size."
            )


def require_relevant_to_scoring(asked: Flat, task: Task[Any], scope: EvalConfig) -> None:
    _refuse(asked, "task", task.inactive() | dict.fromkeys(task.training_only(scope.split), "a new training run"))


def _refuse(asked: Flat, section: str, needs: dict[str, str]) -> None:
    _refuse_dotted(asked, {f"{section}.{field}": need for field, need in needs.items()})


def _refuse_dotted(asked: Flat, needs: dict[str, str]) -> None:
    for field, need in needs.items():
        if field in asked:
            raise InputError(f"{field} would have no effect: it needs {need}. Leave it out.")
