"""Resolves a request into runs that are ready to start. All bad input is found here, before any training."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from seqarena.checks import preflight
from seqarena.core.config import DECLARED, Config, TaskNeeds, parse_config
from seqarena.core.model import ModelSpec
from seqarena.core.signature import Signature
from seqarena.core.task import Task
from seqarena.core.train_config import TrainConfig
from seqarena.experiment.planning import sizing, validation
from seqarena.experiment.planning.direction_and_padding import direction_and_padding
from seqarena.experiment.planning.flop_budget import steps_within
from seqarena.experiment.request import EvalConfig
from seqarena.experiment.restore import InitFrom, make_task
from seqarena.models.stack.spec import StackSpec
from seqarena.presets.library import preset_layers
from seqarena.presets.overrides import Flat, merge, parse_size, section
from seqarena.runs.record import Setup
from seqarena.tasks.resolve import FoundTask
from seqarena.training.runtime.devices import reseed
from seqarena.utils.watchdog import WATCHDOG

_TRAINING_OF_A_MODEL = ("model.width", "model.dropout", "model.embedding_dropout")


@dataclass(frozen=True)
class Terms:
    """What a command decides for all the entrants of one table."""

    shared_recipe: bool = False
    """Whether the presets' training and size for a model's name are left out."""
    imposed: Flat = field(default_factory=dict)
    """Settings that go above the preset's and beneath the user's."""
    size: int | None = None
    """A number of parameters, near the one asked for, that all can come close to."""
    flops: float | None = None


@dataclass(frozen=True)
class Plan:
    """One model on one task, for any seed."""

    label: str
    preset: str
    found: FoundTask
    task: Task[Any]
    architecture: ModelSpec
    settings: Config
    signature: Signature
    """What the model is built for: the task's, unless the weights were trained on another."""
    recipe: TrainConfig
    scope: EvalConfig
    parameters: int
    receptive_field: int | None
    warnings: list[str]
    start: InitFrom | None = None
    setup: Setup = field(default_factory=Setup)
    beyond_preset: Sequence[str] = ()
    size: int | None = None
    """The number of parameters that its width was chosen for."""
    declared: Flat = field(default_factory=dict)
    one_way: bool = False
    tuning_warnings: Sequence[str] = ()
    """Those of `warnings` that concern the search, and not the model."""

    @property
    def title(self) -> str:
        return f"{self.label} on {self.task_name}" + (f", {self.setup.sweep}" if self.setup.sweep else "")

    @property
    def task_name(self) -> str:
        return self.found.name


def plan_run(
    found: FoundTask,
    architecture: ModelSpec,
    label: str,
    preset: str,
    layers: Sequence[Flat],
    scope: EvalConfig,
    device: torch.device,
    hint: str = "",
    trains: bool = True,
    start: InitFrom | None = None,
    task: Task[Any] | None = None,
    terms: Terms | None = None,
) -> Plan:
    """`layers` are the user's settings, and `hint` joins the error for a field that this model lacks.

    The plan is a draft until it has been through `checked`.
    """
    terms = terms or Terms()
    values = preset_values(found, preset, architecture, terms.shared_recipe)
    ignored = ("model.",) if architecture.pretrained else architecture.ignores  # the hub's shape is not ours to choose
    values = {key: value for key, value in values.items() if not key.startswith(ignored)}
    values |= {f"model.{name}": value for name, value in architecture.regularisation.items()}
    if architecture.pretrained or start:
        values.pop("params", None)
    asked = merge(layers)
    values, unnamed = merge([values, terms.imposed, *layers]), asked.keys() - values.keys()
    validation.require_sections(asked, found.kind.config_class)
    recipe = parse_config(TrainConfig, section(values, "train"), "train")

    if start:
        start.require_suited_to(found)
    task = task or make_task(found, section(values, "task"), architecture, scope, start and start.source.fitted)
    if trains:
        for split in ("train", "valid", scope.split):
            task.provenance(split)
        task.size(scope.split)  # a split may exist and yet have nothing to score
        if recipe.valid_sample is None and task.sampled("valid", recipe.valid_limit) is not task:
            # Recorded, so that a stored run that selected on the first examples is not taken for this one.
            recipe = recipe.model_copy(update={"valid_sample": "spread"})
    signature = task.signature
    architecture.require_suited_to(signature)

    fields = architecture.fields(signature)
    fixed = architecture.shape(signature) | (start.shape(fields) if start else {})
    validation.require_free(asked, fixed, start.origin if start else architecture.origin)
    settings = parse_config(fields, section(values, "model") | fixed, "model", hint)
    chosen = frozenset({*section(asked, "model"), *fixed})
    if not start and (preset != "paper" or architecture.stack(settings)):
        settings = settings.changed(**settings.adapted(TaskNeeds(task.reach, task.memory, signature.causal, chosen)))
    validation.require_relevant_to_training(asked, task, architecture, settings, recipe)
    size = None if values.get("params") is None else terms.size or parse_size(values["params"])
    with preflight.wrap_plugin_errors(architecture, signature), WATCHDOG.watching(architecture.is_plugin):
        if start:
            start.require_suited_to(found, signature)
            signature = start.built_for(architecture, settings, signature)
        settings, parameters = sizing.fit_size(architecture, settings, signature, size, label, device)
        measured, one_way = direction_and_padding(architecture, settings, signature, chosen, start is not None, device)
        if measured:
            settings, parameters = sizing.fit_size(
                architecture, settings.changed(**measured), signature, size, label, device
            )
    warnings = sizing.size_warnings(parameters, size and asked.get("params", size))
    sections = {"task": task.settings, "model": settings, "train": recipe}
    return Plan(
        label, preset, found, task, architecture, settings, signature, recipe, scope, parameters, None, warnings, start,
        beyond_preset=sorted(unnamed & _changed(sections).keys()), size=size,
        declared=_declared(architecture, sections, asked), one_way=one_way,
    )  # fmt: skip


def checked(plan: Plan, device: torch.device, flops: float | None = None) -> Plan:
    """With its receptive field and its budget, once it has passed the checks that its score depends on."""
    architecture, task, recipe = plan.architecture, plan.task, plan.recipe
    with preflight.wrap_plugin_errors(architecture, plan.signature), WATCHDOG.watching(architecture.is_plugin):
        reach = preflight.check_before_training(architecture, plan.settings, plan.signature, task, device)
        if flops is not None:
            reseed(device, 0)
            predictor = architecture.build(plan.settings, plan.signature)
            recipe = recipe.changed(steps=steps_within(flops, predictor, task, recipe, plan.label, device))
    is_control = reach == 1 and not architecture.is_plugin
    warnings = [] if is_control else preflight.reach_warnings(reach, task)
    warnings += plan.start.source.overlap(task, plan.scope.split) if plan.start else []
    return replace(plan, recipe=recipe, receptive_field=reach, warnings=plan.warnings + warnings)


def preset_values(found: FoundTask, preset: str, architecture: ModelSpec, shared_recipe: bool = False) -> Flat:
    def keeps(key: str) -> bool:
        shapes_the_model = key.startswith("model.") and key not in _TRAINING_OF_A_MODEL
        return not shared_recipe or shapes_the_model or key in architecture.needs

    defaults, needs = preset_layers(found.presets, preset, architecture.family, architecture.kinds, keeps)
    values = merge([*defaults, architecture.defaults(found.kind.config_class), *needs])
    if shared_recipe and isinstance(architecture, StackSpec):
        values.setdefault("model.dropout", 0.0)  # or the default of a layer's argument would serve its whole stack
    if shared_recipe and architecture.pretrained:  # it takes everyone's batch in parts as small as its own
        own = preset_values(found, preset, architecture)["train.batch_size"]
        values["train.accumulate"] = math.ceil(values.get("train.batch_size", own) / own)
    return values


def _declared(architecture: ModelSpec, sections: Mapping[str, Config], asked: Flat) -> Flat:
    settings = sections["model"]
    marked = (name for name, about in type(settings).model_fields.items() if DECLARED in about.metadata)
    needed = {key: value for key, value in _changed(sections).items() if key in architecture.needs}
    if "task.history" in architecture.needs and getattr(sections["task"], "history", None) == "auto":
        needed["task.history"] = "carried"
    found = needed | {f"model.{name}": value for name in marked if (value := getattr(settings, name))}
    return {key: value for key, value in found.items() if key not in asked}


def _changed(sections: Mapping[str, Config]) -> Flat:
    return {
        f"{prefix}.{name}": value
        for prefix, settings in sections.items()
        for name, value in settings.model_dump(mode="json").items()
        if getattr(settings, name) != type(settings).model_fields[name].default
    }
