"""Runs every entrant on every task for every seed."""

from collections.abc import Sequence
from pathlib import Path

import torch

from seqarena.core.console import note, warn
from seqarena.core.errors import InputError
from seqarena.core.files import require_writable
from seqarena.core.predictor import Architecture
from seqarena.models.lookup import find_architecture
from seqarena.presets.overrides import Flat, section
from seqarena.runs.folder import OUT_FIX, StoredRun
from seqarena.runs.outcome import outcome
from seqarena.study.execution import train_run
from seqarena.study.planning import Plan, plan_run
from seqarena.study.request import Contest, Entrant, Scope, layers_for
from seqarena.tasks.lookup import find_task
from seqarena.training.machine import choose_device, computing_on


def run_all(
    contests: Sequence[Contest],
    seeds: Sequence[int],
    layers: Sequence[Flat],
    scope: Scope,
    out: Path,
    device_name: str | None,
    force: bool,
) -> list[StoredRun]:
    device = choose_device(device_name)
    with computing_on(device):
        plans = _plan_all(contests, layers, scope, device)
        require_writable(out, OUT_FIX)
        for plan in plans:
            note(f"{plan.label} on {plan.task_name}: {plan.parameters:,} parameters, {plan.recipe.steps:,} steps")
            for warning in plan.warnings + plan.task.warnings(scope.split):
                warn(f"{plan.label} on {plan.task_name}: {warning}.")
        runs: list[StoredRun] = []
        total = len(plans) * len(seeds)
        # Seeds go outermost, so that a comparison that is cut short has something for every entrant.
        for seed in seeds:
            for plan in plans:
                position = f"[{len(runs) + 1}/{total}] " if total > 1 else ""
                title = f"{position}{plan.label} on {plan.task_name}, seed {seed}"
                runs.append(train_run(plan, seed, out, device, force, title))
                if total > 1:
                    note(f"{title}: {outcome(runs[-1].record)}")
    return [run for index in range(len(plans)) for run in runs[index :: len(plans)]]


def _plan_all(contests: Sequence[Contest], layers: Sequence[Flat], scope: Scope, device: torch.device) -> list[Plan]:
    asked = section({key: value for layer in layers for key, value in layer.items()}, "task")
    tasks = [find_task(contest.task, asked) for contest in contests]
    fields = [field_of(contest.entrants, task.kind.hub_role) for contest, task in zip(contests, tasks, strict=True)]
    labels = list(dict.fromkeys(label for field in fields for label in field))
    hint = "Those are {}'s; to set a field of one entrant only, write models.NAME.FIELD." if len(labels) > 1 else ""
    return [
        plan_run(
            task,
            architecture,
            label,
            contest.preset,
            layers_for(label, layers, labels),
            scope,
            device,
            hint.format(label),
        )
        for contest, task, field in zip(contests, tasks, fields, strict=True)
        for label, architecture in field.items()
    ]


def field_of(entrants: Sequence[Entrant], hub_role: str | None = None) -> dict[str, Architecture]:
    """Each entrant's architecture, by its label."""
    field: dict[str, Architecture] = {}
    for entrant in entrants:
        architecture = find_architecture(entrant.model, hub_role, trains=True)
        label = entrant.label or architecture.name
        if label in field:
            raise InputError(f"Two entrants are called '{label}'. Name them, as in --models a={label},b={label}.")
        field[label] = architecture
    return field
