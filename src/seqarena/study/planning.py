"""Resolves a request into runs that are ready to start. All bad input is found here, before any training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from seqarena.core.predictor import Architecture
from seqarena.core.recipe import Recipe
from seqarena.core.settings import Settings, parse_settings
from seqarena.core.signature import Signature
from seqarena.core.task import Task
from seqarena.core.watchdog import WATCHDOG
from seqarena.presets.library import preset_layers
from seqarena.presets.overrides import Flat, merge, section
from seqarena.runs.record import Setup
from seqarena.study import relevance, sizing, vetting
from seqarena.study.request import Scope
from seqarena.study.stored import Start, make_task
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
    start: Start | None = None
    setup: Setup = field(default_factory=Setup)
    beyond_preset: Sequence[str] = ()

    @property
    def title(self) -> str:
        return f"{self.label} on {self.task_name}" + (f", {self.setup.sweep}" if self.setup.sweep else "")

    @property
    def task_name(self) -> str:
        return self.found.name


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
    start: Start | None = None,
    task: Task[Any] | None = None,
) -> Plan:
    """`layers` are the user's settings, and `hint` joins the error for a field that this model lacks."""
    values = preset_values(found, preset, architecture)
    ignored = ("model.",) if architecture.pretrained else architecture.ignores  # the hub's shape is not ours to choose
    values = {key: value for key, value in values.items() if not key.startswith(ignored)}
    values |= {f"model.{name}": value for name, value in architecture.regularisation.items()}
    if architecture.pretrained or start:
        values.pop("params", None)
    asked = merge(layers)
    values, unnamed = merge([values, *layers]), asked.keys() - values.keys()
    relevance.require_sections(asked, found.kind.Fields)
    recipe = parse_settings(Recipe, section(values, "train"), "train")

    if start:
        start.require_suited_to(found)
    task = task or make_task(found, section(values, "task"), architecture, scope, start and start.source.fitted)
    if trains:
        for split in ("train", "valid", scope.split):
            task.provenance(split)
        task.size(scope.split)  # a split may exist and yet have nothing to score
    signature = task.signature
    architecture.require_suited_to(signature)

    fields = architecture.fields(signature)
    fixed = architecture.shape(signature) | (start.shape(fields) if start else {})
    relevance.require_free(asked, fixed, start.origin if start else architecture.origin)
    settings = parse_settings(fields, section(values, "model") | fixed, "model", hint)
    relevance.require_relevant_to_training(asked, task, architecture, settings, recipe)
    with vetting.blaming(architecture, signature), WATCHDOG.watching(architecture.foreign):
        if start:
            start.require_suited_to(found, signature)
            signature = start.built_for(architecture, settings, signature)
        settings, parameters, warnings = sizing.fit_size(architecture, settings, signature, values.get("params"), label)
        receptive_field = vetting.screen(architecture, settings, signature, task, device)
    warnings += vetting.reach_warnings(receptive_field, task) + (
        start.source.overlap(task, scope.split) if start else []
    )
    changed = _changed({"task": task.settings, "model": settings, "train": recipe})
    return Plan(
        label, preset, found, task, architecture, settings, signature, recipe, scope, parameters, receptive_field,
        warnings, start, beyond_preset=sorted(unnamed & changed),
    )  # fmt: skip


def preset_values(found: FoundTask, preset: str, architecture: Architecture) -> Flat:
    defaults, needs = preset_layers(found.presets, preset, architecture.family)
    return merge([*defaults, architecture.defaults(found.kind.Fields), *needs])


def _changed(sections: Mapping[str, Settings]) -> set[str]:
    return {
        f"{prefix}.{name}"
        for prefix, settings in sections.items()
        for name, declared in type(settings).model_fields.items()
        if getattr(settings, name) != declared.default
    }
