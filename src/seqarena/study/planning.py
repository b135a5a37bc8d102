"""Resolves a request into runs that are ready to start. All bad input is found here, before any training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from seqarena.core.errors import InputError, unknown_name
from seqarena.core.predictor import Architecture
from seqarena.core.recipe import Recipe
from seqarena.core.registry import TASKS
from seqarena.core.settings import Settings, parse_settings
from seqarena.core.signature import Signature
from seqarena.core.task import Resources, Task
from seqarena.presets.library import preset_layers, suites
from seqarena.presets.overrides import Flat, merge, section
from seqarena.study import relevance, sizing, vetting
from seqarena.study.request import Scope


@dataclass(frozen=True)
class Plan:
    """One model on one task, for any seed."""

    label: str
    preset: str
    task_name: str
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


def find_task(name: str) -> type[Task[Any]]:
    if name in TASKS:
        return TASKS[name].load()
    if name in suites():
        raise InputError(f"'{name}' is a suite of tasks. Run it with: seqarena compare {name}")
    raise unknown_name("task", name, TASKS, f"Suites, for compare: {', '.join(suites())}.")


def make_task(
    name: str, values: dict[str, Any], architecture: Architecture, scope: Scope, fitted: Any = None
) -> Task[Any]:
    kind = find_task(name)
    resources = Resources(scope.data_dir, fitted, architecture.tokenizer, architecture.stateful)
    return kind(parse_settings(kind.Fields, values, "task"), resources)


def plan_run(
    task_name: str,
    architecture: Architecture,
    label: str,
    preset: str,
    layers: Sequence[Flat],
    scope: Scope,
    device: torch.device,
    hint: str = "",
) -> Plan:
    """`layers` are the user's settings, and `hint` joins the error for a field that this model lacks."""
    kind = find_task(task_name)
    defaults, needs = preset_layers(task_name, preset, architecture.family)
    values = merge([*defaults, architecture.defaults(kind.Fields), *needs])
    if architecture.pretrained:  # its shape is not ours to choose
        values = {key: value for key, value in values.items() if key != "params" and not key.startswith("model.")}
    values, asked = merge([values, *layers]), merge(layers)
    relevance.require_sections(asked, kind.Fields)

    recipe = parse_settings(Recipe, section(values, "train"), "train")
    task = make_task(task_name, section(values, "task"), architecture, scope)
    if not architecture.pretrained:
        for split in ("train", "valid", scope.split):
            task.provenance(split)
        task.size(scope.split)  # a split may exist and yet have nothing to score
    architecture.require_suited_to(task.signature)
    settings = parse_settings(architecture.fields(task.signature), section(values, "model"), "model", hint)
    relevance.require_relevant_to_training(asked, task, architecture, settings, recipe)

    with vetting.blaming(architecture, task.signature):
        settings, parameters, warnings = sizing.fit_size(
            architecture, settings, task.signature, values.get("params"), label
        )
        receptive_field = vetting.screen(architecture, settings, task.signature, task, device)
    warnings += vetting.reach_warnings(receptive_field, task)
    return Plan(
        label, preset, task_name, task, architecture, settings, task.signature, recipe, scope,
        parameters, receptive_field, warnings,
    )  # fmt: skip
