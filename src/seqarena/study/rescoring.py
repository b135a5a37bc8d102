"""Scores weights that are already trained: a run's, or a pretrained model's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from seqarena.core.console import warn
from seqarena.core.errors import InputError
from seqarena.core.predictor import Architecture, Predictor
from seqarena.core.recipe import Recipe
from seqarena.core.registry import MODELS, PRETRAINED_PREFIX
from seqarena.core.settings import parse_settings
from seqarena.core.signature import Signature
from seqarena.models.lookup import find_architecture
from seqarena.presets.library import DEFAULT_PRESET, preset_layers
from seqarena.presets.overrides import Flat, merge, section
from seqarena.runs.folder import RunFolder, StoredRun, open_run
from seqarena.runs.tensors import load_tensors
from seqarena.study import planning, relevance, vetting
from seqarena.study.execution import Job
from seqarena.study.planning import Plan
from seqarena.study.recording import new_record
from seqarena.study.request import Model, Scope
from seqarena.tasks.lookup import FoundTask, find_task
from seqarena.training.machine import choose_device, computing_on, reseed


@dataclass(frozen=True)
class Trained:
    plan: Plan
    source: StoredRun | None
    """The run that holds the weights; None for a pretrained model."""
    device: torch.device

    def predictor(self) -> Predictor:
        # As training built it, since a layer may draw buffers that it does not save.
        reseed(self.device, self.source.record.spec.seed if self.source else 0, 0)
        predictor = self.plan.architecture.build(self.plan.settings, self.plan.signature)
        if self.source is not None:
            predictor.load_state_dict(load_tensors(self.source.folder.weights)[0])
        return predictor.to(self.device).eval()


@contextmanager
def open_trained(
    name: str, task: str | None, layers: Sequence[Flat], scope: Scope, model: Model | None, device_name: str | None
) -> Iterator[Trained]:
    """`name` is a run's folder or "hf:NAME". Inside the block the machine is set up for computing."""
    asked, device = merge(layers), choose_device(device_name)
    relevance.require_evaluation_fields(asked, name.startswith(PRETRAINED_PREFIX))
    with computing_on(device):
        if name.startswith(PRETRAINED_PREFIX):
            yield Trained(_plan_pretrained(name, task, asked, scope, model, device), None, device)
        else:
            run = open_run(name)
            yield Trained(_plan_from_run(run, task, asked, scope, model, device), run, device)


def score(trained: Trained, out: Path | None, force: bool) -> StoredRun:
    """The score gets a record of its own, so the training run's is never touched."""
    plan, source = trained.plan, trained.source
    plan.task.size(plan.scope.split)  # a split may exist and yet have nothing to score
    record = new_record(plan, source.record.spec.seed if source else 0, [plan.scope.split], trained.device, source)
    folder = RunFolder.of(out or (source.folder.path / "evaluations" if source else Path("runs")), record.spec)
    title = f"{plan.label} on {plan.task_name}"
    for warning in record.warnings:
        warn(f"{title}: {warning}.")
    job = Job(plan, record, folder, trained.device, title)
    return job.run(lambda: job.score(trained.predictor()), force)


def _plan_pretrained(
    name: str, task_name: str | None, asked: Flat, scope: Scope, model: Model | None, device: torch.device
) -> Plan:
    if task_name is None:
        raise InputError(f"Say what to score {name} on, as in --task lambada-openai.")
    if model is not None:
        raise InputError("--model names a run's plug-in. Leave it out for a pretrained model.")
    found = find_task(task_name, section(asked, "task"))
    architecture, layers = find_architecture(name, found.kind.hub_role), [{"train.steps": 0}, asked]
    plan = planning.plan_run(found, architecture, name, DEFAULT_PRESET, layers, scope, device, trains=False)
    relevance.require_relevant_to_scoring(asked, plan.task, scope)
    return plan


def _plan_from_run(
    run: StoredRun, task_name: str | None, asked: Flat, scope: Scope, model: Model | None, device: torch.device
) -> Plan:
    record, spec = run.record, run.record.spec
    if record.selected_step is None or not run.folder.weights.exists():
        state = "holds no weights" if record.status == "done" else f"did not finish ({record.status.replace('_', ' ')})"
        raise InputError(f"The run in {run.folder.path} {state}. Give a finished training run, or repeat its command.")
    changes, fitted = section(asked, "task"), run.folder.read_fitted()
    own = find_task(record.task_reference or spec.task.name, spec.task.settings)
    architecture = same_architecture(run, model, own.kind.hub_role)
    trained_on = planning.make_task(own, spec.task.settings, architecture, scope, fitted)
    found = own if task_name in (None, spec.task.name) else find_task(task_name, changes)
    name = found.name
    values = spec.task.settings if found.kind is own.kind else _task_defaults(found, record.preset, architecture)
    values = values | found.kind.implied(changes) | changes
    if found.kind.fits != trained_on.fits or (not architecture.pretrained and bool(found.kind.fits) != bool(fitted)):
        raise _mismatch(run, name)
    task = planning.make_task(found, values, architecture, scope, fitted)
    relevance.require_relevant_to_scoring(asked, task, scope)
    built_for = replace(trained_on.signature, max_length=record.scoring.max_length)
    if _ends(task.signature) != _ends(built_for):
        raise _mismatch(run, name)
    settings = parse_settings(architecture.fields(built_for), spec.model.settings, "model")
    recipe = parse_settings(Recipe, spec.train | section(asked, "train"), "train")
    with vetting.blaming(architecture, task.signature):
        receptive_field = vetting.screen(architecture, settings, built_for, task, device)
    return Plan(
        record.label, record.preset, found, task, architecture, settings, built_for, recipe, scope,
        record.parameters, receptive_field, vetting.reach_warnings(receptive_field, task),
    )  # fmt: skip


def _ends(signature: Signature) -> tuple[object, ...]:
    """What decides a model's encoder and head."""
    return signature.inputs, signature.targets, signature.pooled, signature.paired


def _mismatch(run: StoredRun, task_name: str) -> InputError:
    spec = run.record.spec
    if task_name == spec.task.name:
        return InputError(
            "These settings change the task's symbols or features, which the weights are tied to. Train a new run."
        )
    return InputError(
        f"This run was trained on {spec.task.name}, whose inputs or targets are not those of {task_name}. "
        f"Train one with: seqarena run {task_name} {spec.model.name}"
    )


def same_architecture(run: StoredRun, model: Model | None, hub_role: str | None) -> Architecture:
    stored, reference = run.record.spec.model, model or run.record.model_reference
    if reference is None:
        raise InputError(f"This run's layer, {stored.name}, was a Python object. Pass it again, as model=...")
    try:
        architecture = find_architecture(reference, hub_role, trains=True)
    except InputError as error:
        raise InputError(f"{error} If the run's layer has moved, name it with --model.") from None
    if architecture.version != stored.version or (architecture.name != stored.name and stored.name in MODELS):
        raise InputError(
            f"{architecture.name} is not the code that this run was trained with, so its weights may mean something "
            "else. Name the original with --model, or train again."
        )
    return architecture


def _task_defaults(found: FoundTask, preset: str, architecture: Architecture) -> dict[str, Any]:
    defaults, needs = preset_layers(found.presets, preset, architecture.family)
    return section(merge([*defaults, architecture.defaults(found.kind.Fields), *needs]), "task")
