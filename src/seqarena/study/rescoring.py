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
from seqarena.core.registry import PRETRAINED_PREFIX, TASKS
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
    relevance.require_evaluation_fields(asked)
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
    if not planning.find_task(task_name).takes_tokenizer:
        texts = ", ".join(other for other, entry in TASKS.items() if entry.load().takes_tokenizer)
        raise InputError(f"{name} is read as a language model, and {task_name} is not text. Choose from: {texts}.")
    layers = [{"train.steps": 0}, asked]
    plan = planning.plan_run(task_name, find_architecture(name), name, DEFAULT_PRESET, layers, scope, device)
    relevance.require_relevant_to_scoring(asked, plan.task, scope)
    return plan


def _plan_from_run(
    run: StoredRun, task_name: str | None, asked: Flat, scope: Scope, model: Model | None, device: torch.device
) -> Plan:
    record, spec = run.record, run.record.spec
    if record.selected_step is None or not run.folder.weights.exists():
        state = "holds no weights" if record.status == "done" else f"did not finish ({record.status.replace('_', ' ')})"
        raise InputError(f"The run in {run.folder.path} {state}. Give a finished training run, or repeat its command.")
    architecture = _same_architecture(run, model)
    fitted = run.folder.read_fitted()
    trained_on = planning.make_task(spec.task.name, spec.task.settings, architecture, scope, fitted)
    name = task_name or spec.task.name
    values = spec.task.settings if name == spec.task.name else _task_defaults(name, record.preset, architecture)
    changes = section(asked, "task")
    values = values | planning.find_task(name).implied(changes) | changes
    if (fits := planning.find_task(name).fits) != trained_on.fits or bool(fits) != bool(fitted):
        raise _mismatch(run, name)
    task = planning.make_task(name, values, architecture, scope, fitted)
    relevance.require_relevant_to_scoring(asked, task, scope)
    built_for = replace(trained_on.signature, max_length=record.scoring.max_length)
    if _ends(task.signature) != _ends(built_for):
        raise _mismatch(run, name)
    settings = parse_settings(architecture.fields(built_for), spec.model.settings, "model")
    recipe = parse_settings(Recipe, spec.train | section(asked, "train"), "train")
    with vetting.blaming(architecture, task.signature):
        receptive_field = vetting.screen(architecture, settings, built_for, task, device)
    return Plan(
        record.label, record.preset, name, task, architecture, settings, built_for, recipe, scope,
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


def _same_architecture(run: StoredRun, model: Model | None) -> Architecture:
    stored, reference = run.record.spec.model, model or run.record.model_reference
    if reference is None:
        raise InputError(f"This run's layer, {stored.name}, was a Python object. Pass it again, as model=...")
    try:
        architecture = find_architecture(reference)
    except InputError as error:
        raise InputError(f"{error} If the run's layer has moved, name it with --model.") from None
    if architecture.version != stored.version or (not architecture.foreign and architecture.name != stored.name):
        raise InputError(
            f"{architecture.name} is not the code that this run was trained with, so its weights may mean something "
            "else. Name the original with --model, or train again."
        )
    return architecture


def _task_defaults(name: str, preset: str, architecture: Architecture) -> dict[str, Any]:
    fields = planning.find_task(name).Fields
    defaults, needs = preset_layers(name, preset, architecture.family)
    return section(merge([*defaults, architecture.defaults(fields), *needs]), "task")
