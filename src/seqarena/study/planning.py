"""Resolves a request into runs that are ready to start. All bad input is found here, before any training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from seqarena.core.predictor import Architecture
from seqarena.core.recipe import Recipe
from seqarena.core.settings import Settings, parse_settings
from seqarena.core.signature import Signature
from seqarena.core.task import Resources, Task
from seqarena.presets.library import preset_layers
from seqarena.presets.overrides import Flat, merge, section
from seqarena.study import relevance, sizing, vetting
from seqarena.study.request import Scope
from seqarena.tasks.lookup import FoundTask


@dataclass(frozen=True)
class Plan:
    """One model on one task, for any seed."""

    label: str
    preset: str
    found: FoundTask
    task: Task[Any]
    architecture: Architecture
    settings: Settings
    signature: Signature
    """What the model is built for: the task's, unless the weights were trained on another."""
    recipe: Recipe
    scope: Scope
    parameters: int
    receptive_field: int | None
    warnings: list[str]

    @property
    def task_name(self) -> str:
        return self.found.name


def make_task(
    found: FoundTask, values: dict[str, Any], architecture: Architecture, scope: Scope, fitted: Any = None
) -> Task[Any]:
    resources = Resources(
        scope.data_dir, fitted, architecture.tokenizer, architecture.stateful, architecture.pair_tokenizer,
        architecture.preprocessor, found.path,
    )  # fmt: skip
    return found.kind(parse_settings(found.kind.Fields, values, "task"), resources)


def plan_run(
    found: FoundTask,
    architecture: Architecture,
    label: str,
    preset: str,
    layers: Sequence[Flat],
    scope: Scope,
    device: torch.device,
    hint: str = "",
    trains: bool = True,
) -> Plan:
    """`layers` are the user's settings, and `hint` joins the error for a field that this model lacks."""
    kind = found.kind
    defaults, needs = preset_layers(found.presets, preset, architecture.family)
    values = merge([*defaults, architecture.defaults(kind.Fields), *needs])
    if architecture.pretrained:  # its shape is not ours to choose
        values = {key: value for key, value in values.items() if key != "params" and not key.startswith("model.")}
        values |= {f"model.{name}": value for name, value in architecture.regularisation.items()}
    values, asked = merge([values, *layers]), merge(layers)
    relevance.require_sections(asked, kind.Fields)

    recipe = parse_settings(Recipe, section(values, "train"), "train")
    task = make_task(found, section(values, "task"), architecture, scope)
    if trains:
        for split in ("train", "valid", scope.split):
            task.provenance(split)
        task.size(scope.split)  # a split may exist and yet have nothing to score
    architecture.require_suited_to(task.signature)
    fixed = architecture.shape(task.signature)
    relevance.require_free(asked, fixed, architecture.origin)
    settings = parse_settings(architecture.fields(task.signature), section(values, "model") | fixed, "model", hint)
    relevance.require_relevant_to_training(asked, task, architecture, settings, recipe)

    with vetting.blaming(architecture, task.signature):
        settings, parameters, warnings = sizing.fit_size(
            architecture, settings, task.signature, values.get("params"), label
        )
        receptive_field = vetting.screen(architecture, settings, task.signature, task, device)
    warnings += vetting.reach_warnings(receptive_field, task)
    return Plan(
        label, preset, found, task, architecture, settings, task.signature, recipe, scope,
        parameters, receptive_field, warnings,
    )  # fmt: skip
