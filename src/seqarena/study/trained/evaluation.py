"""Scores weights that are already trained: a run's, or a pretrained model's."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from seqarena.core.config import parse_config
from seqarena.core.model import Predictor
from seqarena.core.neutral import as_it_ran
from seqarena.core.overrides import refuse_idle, section
from seqarena.core.registry import PRETRAINED_PREFIX, TASKS
from seqarena.core.task import Task
from seqarena.core.train_config import recipe_class
from seqarena.examine.checks import preflight
from seqarena.examine.device_choice import device_for
from seqarena.examine.measures.influence import measure_influence
from seqarena.models.blueprint import Blueprint
from seqarena.nn.kernels.precision import set_tf32
from seqarena.presets.library import DEFAULT_PRESET
from seqarena.runs.folder import RunFolder, StoredRun, open_run, placed
from seqarena.runs.tensors import load_tensors
from seqarena.study.planning.defaults import preset_values
from seqarena.study.planning.planner import Plan, make_plan
from seqarena.study.planning.workload import scoring
from seqarena.study.recording import evaluation_record, vouches_for
from seqarena.study.request import Entrant, EvalRequest
from seqarena.study.run import Run
from seqarena.study.trained.restore import LoadedRun, ends, make_task
from seqarena.tasks.resolve import FoundTask, find_task
from seqarena.training.runtime.devices import choose_device, computing_on, reseed
from seqarena.training.runtime.distributed import DistContext
from seqarena.utils.console import warn
from seqarena.utils.errors import InputError, NeedsOtherCommand


@dataclass(frozen=True)
class Trained:
    plan: Plan
    source: StoredRun | None
    """The run that holds the weights; None for a pretrained model."""
    device: torch.device

    def predictor(self) -> Predictor:
        # As training built it, since a layer may draw buffers that it does not save.
        reseed(self.device, self.source.record.spec.seed if self.source else 0, 0)
        predictor = self.plan.build()
        set_tf32(self.plan.recipe.tf32)
        if self.source is not None:
            predictor.load_state_dict(load_tensors(self.source.folder.weights)[0])
        return predictor.to(self.device).eval()


@contextmanager
def open_trained(name: str, request: EvalRequest, may_take_mps: bool = True, scores: bool = True) -> Iterator[Trained]:
    """`name` is a run's folder or "hf:NAME". Inside the block the machine is set up for computing.

    With `may_take_mps`, the device is the one that suits the scoring of a whole split. Without `scores`, the run's
    own data need not be there.
    """
    device, from_hub = choose_device(request.device), name.startswith(PRETRAINED_PREFIX)
    for key in request.asked:
        if not key.startswith("task.") and key != "train.batch_size" and not (from_hub and key == "model.labels"):
            raise InputError(
                f"{key} cannot be changed once a model is trained. Set fields under task., or train.batch_size."
            )
    with computing_on(device):
        run = None if from_hub else open_run(name)
        plan = _plan_from_run(run, request, device, scores) if run else _plan_pretrained(name, request, device)
        yield Trained(plan, run, device_for([scoring(plan)], request.device, device) if may_take_mps else device)


def score(trained: Trained, request: EvalRequest) -> StoredRun:
    """The score gets a record of its own, so the training run's is never touched."""
    plan, source, device = trained.plan, trained.source, trained.device
    plan.task.size(plan.scope.split)  # a split may exist and yet have nothing to score
    dist, home = DistContext.join(device), request.out or (source.folder.evaluations if source else Path("runs"))
    record = dist.on_main(partial(placed, evaluation_record(plan, source, device), home))
    folder = RunFolder.of(home, record)
    for warning in record.warnings:
        warn(f"{plan.title}: {warning}.")
    job = Run(plan, record, folder, device, plan.title, dist)
    # Measured first, so that a task on which it has no meaning is refused at once.
    found = measure_influence(trained.predictor(), plan.task, plan.scope.split, device) if request.influence else None
    if request.force or not vouches_for(record.code, plan):
        dist.on_main(folder.discard)
    stored = job.run(lambda: job.score(trained.predictor()))
    if found is not None and dist.is_main:
        stored = StoredRun(folder, stored.record.updated(influence=found))
        folder.write(stored.record)
    return stored


def _plan_pretrained(name: str, request: EvalRequest, device: torch.device) -> Plan:
    if request.task is None:
        raise InputError(f"Say what to score {name} on, as in --task lambada-openai.")
    if request.model is not None:
        raise InputError("--model names a run's plug-in. Leave it out for a pretrained model.")
    fields = {"train.steps": 0} | request.asked
    plan = make_plan(Entrant(request.task, name, name, DEFAULT_PRESET, fields, request.scope, trains=False), device)
    _refuse_idle(request, plan.task)
    return plan


def _refuse_idle(request: EvalRequest, task: Task[Any]) -> None:
    of_training = dict.fromkeys(task.training_only(request.scope.split), "a new training run")
    refuse_idle(request.asked, task.inactive() | of_training, "task.")


def _plan_from_run(run: StoredRun, request: EvalRequest, device: torch.device, scores: bool) -> Plan:
    record, spec, asked, scope = run.record, run.record.spec, request.asked, request.scope
    needs_data = scores if request.task is None else request.task not in tuple(TASKS)
    source, changes = LoadedRun(run, scope, request.model, request.task, needs_data), section(asked, "task")
    architecture, built_for, found = source.as_trained, source.signature, source.found
    if request.task not in (None, source.stand_in):  # another file is read as the run's was
        found = find_task(request.task, (source.task_settings if found.path else {}) | changes, source.fitted)
        if found.path is None and found.reference is not None and found.reference == source.found.reference:
            found = source.found
    same_kind = found.kind is source.found.kind or found == source.found
    stored = as_it_ran(found.kind.config_class, source.task_settings)
    values = stored if same_kind else section(preset_values(found, record.preset, architecture), "task")
    if source.reads_any_text:  # a preset's window may be one that it never met
        values = values | {name: stored[name] for name in ("window", "stride")}
    if not source.shares_symbols_with(found):
        raise _mismatch(run, found)
    task = make_task(found, values | found.kind.implied(changes) | changes, architecture, scope, source.fitted)
    _refuse_idle(request, task)
    units = (source.fitted or {}).get("targets")
    if ends(task.signature) != ends(built_for) or (units and units != task.fitted().get("targets")):
        raise _mismatch(run, found)
    task = source.unseen_part(task, scope.split)
    settings = source.settings
    kind = recipe_class(source.found.kind, architecture.penalties)
    train = {name: value for name, value in as_it_ran(kind, spec.train).items() if name in kind.model_fields}
    recipe = parse_config(kind, train | section(asked, "train"), "train")
    with preflight.wrap_plugin_errors(architecture, task.signature):
        receptive_field = preflight.check_before_training(Blueprint(architecture, settings, built_for), task, device)
    source.require_same_files()
    warnings = preflight.reach_warnings(receptive_field, task, architecture)
    warnings += source.overlap(task, scope.split) if needs_data else []
    return Plan(
        architecture, settings, built_for, found=found, task=task, recipe=recipe, parameters=record.parameters,
        entrant=Entrant(found.name, spec.model.name, record.label, record.preset, asked, scope, trains=False),
        warnings=warnings, receptive_field=receptive_field, non_embedding_parameters=record.non_embedding_parameters,
    )  # fmt: skip


def _mismatch(run: StoredRun, found: FoundTask) -> InputError:
    spec = run.record.spec
    if found.name == spec.task.name:
        return InputError(
            "These settings change the task's symbols or features, which the weights are tied to. Train a new run."
        )
    names = [found.reference or found.name, run.record.model_reference or spec.model.name]
    return NeedsOtherCommand(
        f"This run was trained on {spec.task.name}, whose inputs or targets are not those of {found.name}. "
        f"Train one with: seqarena run {shlex.join(names)}"
    )
