"""Makes a Plan, which is ready to train, from a RunSpec. All bad input is found here, before any training."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from seqarena.core.config import DECLARED, Config, TaskNeeds, parse_config
from seqarena.core.model import ModelSpec
from seqarena.core.registry import MODELS
from seqarena.core.signature import Signature
from seqarena.core.task import Task
from seqarena.core.train_config import TrainConfig
from seqarena.examine.checks import preflight
from seqarena.models.resolve import find_architecture
from seqarena.models.stack_spec import StackSpec
from seqarena.presets.library import preset_layers
from seqarena.presets.overrides import Flat, merge, parse_size, section
from seqarena.runs.folder import open_run
from seqarena.study.config import EvalConfig
from seqarena.study.options import Model
from seqarena.study.planning import sizing, validation
from seqarena.study.planning.direction_and_padding import direction_and_padding
from seqarena.study.planning.flop_budget import steps_within
from seqarena.study.planning.measurements import measured
from seqarena.study.run_spec import RunSpec
from seqarena.study.trained.restore import InitFrom, LoadedRun, make_task
from seqarena.tasks.resolve import FoundTask, find_task
from seqarena.training.runtime.devices import reseed
from seqarena.utils.watchdog import WATCHDOG

_TRAINING_OF_A_MODEL = ("model.width", "model.dropout", "model.embedding_dropout")


@dataclass(frozen=True)
class Fit:
    """What sizing and measuring found out about a model. It serves every plan that has the same `key`."""

    key: object
    settings: Flat
    """The width, and the fields for a user's layer that were measured."""
    parameters: int
    one_way: bool = False


@dataclass(frozen=True)
class Plan:
    """One model on one task, for any seed."""

    spec: RunSpec
    found: FoundTask
    task: Task[Any]
    architecture: ModelSpec
    settings: Config
    signature: Signature
    """What the model is built for: the task's, unless the weights were trained on another."""
    recipe: TrainConfig
    fit: Fit
    model_warnings: Sequence[str]
    receptive_field: int | None = None
    start: InitFrom | None = None
    beyond_preset: Sequence[str] = ()
    size: int | None = None
    """The number of parameters that its width was chosen for."""
    declared: Flat = field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.spec.label

    @property
    def scope(self) -> EvalConfig:
        return self.spec.scope

    @property
    def parameters(self) -> int:
        return self.fit.parameters

    @property
    def warnings(self) -> list[str]:
        return [*self.model_warnings, *self.spec.tuning_warnings]

    @property
    def title(self) -> str:
        return f"{self.label} on {self.task_name}" + (f", {sweep}" if (sweep := self.spec.setup.sweep) else "")

    @property
    def task_name(self) -> str:
        return self.found.name


def make_plan(spec: RunSpec, device: torch.device, like: Plan | None = None) -> Plan:
    """`like` is an earlier plan of the same entrant, so that its data is not read, nor its model measured, again."""
    return checked(draft_plan(spec, device, like), device, like)


def draft_plan(spec: RunSpec, device: torch.device, like: Plan | None = None) -> Plan:
    """A plan whose model has yet to be checked, and whose budget in FLOPs has yet to be counted."""
    preset, scope, task_fields = spec.preset, spec.scope, section(spec.overrides, "task")
    same_task = like if like and section(like.spec.overrides, "task") == task_fields else None
    found = same_task.found if same_task else find_task(spec.task, task_fields)
    architecture, start = (
        (like.architecture, like.start)
        if like
        else resolve(spec.model, found.kind.hub_role, scope, spec.as_layer, spec.trains)
    )
    values = preset_values(found, preset, architecture, spec.shared_recipe)
    ignored = ("model.",) if architecture.pretrained else architecture.ignores  # the hub's shape is not ours to choose
    values = {key: value for key, value in values.items() if not key.startswith(ignored)}
    values |= {f"model.{name}": value for name, value in architecture.regularisation.items()}
    if architecture.pretrained or start:
        values.pop("params", None)
    asked = _depth_as_blocks(spec.overrides, architecture)
    values, unnamed = merge([values, spec.imposed, asked]), asked.keys() - values.keys()
    validation.require_sections(asked, found.kind.config_class)
    recipe = parse_config(TrainConfig, section(values, "train"), "train")

    if start:
        start.require_suited_to(found)
    fitted = start and start.source.fitted
    task = same_task.task if same_task else make_task(found, section(values, "task"), architecture, scope, fitted)
    if start and not same_task:
        task = start.source.unseen_part(task, scope.split)
    if spec.trains:
        for split in ("train", "valid", scope.split):
            task.provenance(split)
        task.size(scope.split)  # a split may exist and yet have nothing to score
    if not spec.trains or task.sampled("valid", recipe.valid_limit) is task:
        recipe = recipe.changed(valid_sample="first")  # both choices give the same examples, and so must be one run
    signature = task.signature
    architecture.require_suited_to(signature)

    fields = architecture.fields(signature)
    fixed = architecture.shape(signature) | (start.shape(fields) if start else {})
    validation.require_free(asked, fixed, start.origin if start else architecture.origin)
    settings = parse_config(fields, section(values, "model") | fixed, "model", spec.hint)
    chosen = frozenset({*section(asked, "model"), *fixed})
    if not start and (preset != "paper" or architecture.stack(settings)):
        settings = settings.changed(**settings.adapted(TaskNeeds(task.reach, task.memory, signature.causal, chosen)))
    validation.require_relevant_to_training(asked, task, architecture, settings, recipe)
    size = None if values.get("params") is None else spec.size or parse_size(values["params"])
    with preflight.wrap_plugin_errors(architecture, signature), WATCHDOG.watching(architecture.is_plugin):
        if start:
            start.require_suited_to(found, signature)
            signature = start.built_for(architecture, settings, signature)
        key = (settings.model_dump(exclude={"dropout"}), signature, size)  # dropout changes no size and no check
        if like and like.fit.key == key:
            fit = like.fit
        else:
            # A whole network keeps the width at which its preset was tuned.
            rounded = "params" in asked or architecture.stack(settings) is not None
            work = partial(_measure, architecture, settings, signature, size, rounded, chosen, bool(start), spec.label)
            fit = Fit(key, *measured(spec, architecture, ("fit", key, rounded, sorted(chosen)), partial(work, device)))
    settings = settings.changed(**fit.settings)
    sections = {"task": task.settings, "model": settings, "train": recipe}
    return Plan(
        spec, found, task, architecture, settings, signature, recipe, fit,
        sizing.size_warnings(fit.parameters, size and asked.get("params", size)), start=start,
        beyond_preset=sorted(unnamed & _changed(sections).keys()), size=size,
        declared=_declared(architecture, sections, asked),
    )  # fmt: skip


def _measure(
    architecture: ModelSpec, settings: Config, signature: Signature, size: int | None, rounded: bool,
    chosen: Collection[str], has_weights: bool, label: str, device: torch.device,
) -> tuple[Flat, int, bool]:  # fmt: skip
    """As `Fit` has it. A layer that runs both ways is sized again."""
    sized, parameters = sizing.fit_size(architecture, settings, signature, size, label, device, rounded)
    precision = sizing.autocast_fields(architecture, sized, signature, device, chosen)
    sized = sized.changed(**precision)
    found, one_way = direction_and_padding(architecture, sized, signature, chosen, has_weights, device)
    if found:
        sized, parameters = sizing.fit_size(
            architecture, sized.changed(**found), signature, size, label, device, rounded
        )
    return precision | found | sized.model_dump(include={"width"} if size else set()), parameters, one_way


def checked(plan: Plan, device: torch.device, like: Plan | None = None) -> Plan:
    """With its receptive field and its budget, once it has passed the checks that its score depends on."""
    architecture, task, recipe, flops = plan.architecture, plan.task, plan.recipe, plan.spec.setup.budget_flops
    if like and like.fit is plan.fit and like.task is task and like.recipe.batch_size == recipe.batch_size:
        recipe = recipe.changed(steps=like.recipe.steps) if flops else recipe
        return replace(plan, recipe=recipe, receptive_field=like.receptive_field, model_warnings=like.model_warnings)
    question = ("checks", plan.settings, plan.signature, plan.task_name, task.settings, flops and (flops, recipe))
    reach, steps = measured(plan.spec, architecture, question, partial(_reach_and_steps, plan, device))
    recipe = recipe.changed(steps=steps) if flops else recipe
    warnings = preflight.reach_warnings(reach, task, architecture)
    warnings += plan.start.source.overlap(task, plan.scope.split) if plan.start else []
    return replace(plan, recipe=recipe, receptive_field=reach, model_warnings=[*plan.model_warnings, *warnings])


def _reach_and_steps(plan: Plan, device: torch.device) -> tuple[int | None, int | None]:
    architecture, flops = plan.architecture, plan.spec.setup.budget_flops
    with preflight.wrap_plugin_errors(architecture, plan.signature), WATCHDOG.watching(architecture.is_plugin):
        reach = preflight.check_before_training(architecture, plan.settings, plan.signature, plan.task, device)
        if flops is None:
            return reach, None
        reseed(device, 0)
        predictor = architecture.build(plan.settings, plan.signature)
        return reach, steps_within(flops, predictor, plan.task, plan.recipe, plan.label, device)


def names_a_run(model: Model) -> bool:
    return isinstance(model, str) and model not in MODELS and ":" not in model[2:] and Path(model).expanduser().exists()


def resolve(
    model: Model, hub_role: str | None, scope: EvalConfig, as_layer: bool = False, trains: bool = True
) -> tuple[ModelSpec, InitFrom | None]:
    """A model, or a run's folder to start from, which keeps the form that it was trained in."""
    if not names_a_run(model) or str(model).endswith(".py"):
        return find_architecture(model, hub_role, trains, as_layer), None
    source = LoadedRun(open_run(str(model)), scope)
    if source.found.kind.hub_role == hub_role:
        return source.architecture, InitFrom(source)
    return source.find_architecture(hub_role), InitFrom(source)


def _depth_as_blocks(overrides: Flat, architecture: ModelSpec) -> Flat:
    """What a built-in network calls its layers are the blocks, once it stands in the stack."""
    if isinstance(architecture, StackSpec) and not architecture.layers[0].is_plugin:
        return {"model.blocks" if key == "model.layers" else key: value for key, value in overrides.items()}
    return overrides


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
