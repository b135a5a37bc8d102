"""Runs every entrant on every task for every seed."""

from collections.abc import Sequence
from pathlib import Path

from seqarena.core.console import note, warn
from seqarena.core.errors import InputError
from seqarena.core.files import require_writable
from seqarena.models.lookup import find_architecture
from seqarena.presets.overrides import Flat
from seqarena.runs.folder import OUT_FIX, StoredRun
from seqarena.runs.outcome import outcome
from seqarena.study.execution import train_run
from seqarena.study.planning import find_task, plan_run
from seqarena.study.request import Entrant, Scope, layers_for
from seqarena.training.machine import choose_device, computing_on


def run_all(
    tasks: Sequence[tuple[str, str]],
    entrants: Sequence[Entrant],
    seeds: Sequence[int],
    layers: Sequence[Flat],
    scope: Scope,
    out: Path,
    device_name: str | None,
    force: bool,
) -> list[StoredRun]:
    """`tasks` pairs each task's name with its preset."""
    for name, _ in tasks:
        find_task(name)
    architectures = [find_architecture(entrant.model) for entrant in entrants]
    for architecture in architectures:
        if architecture.pretrained:
            raise InputError(f"A pretrained model is scored as it is: seqarena eval {architecture.name} --task TASK")
    labels = [entrant.label or found.name for entrant, found in zip(entrants, architectures, strict=True)]
    for label in labels:
        if labels.count(label) > 1:
            raise InputError(f"Two entrants are called '{label}'. Name them, as in --models a={label},b={label}.")
    device = choose_device(device_name)
    with computing_on(device):
        plans = [
            plan_run(
                name,
                architecture,
                label,
                preset,
                layers_for(label, layers, labels),
                scope,
                device,
                _hint(label, labels),
            )
            for name, preset in tasks
            for label, architecture in zip(labels, architectures, strict=True)
        ]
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


def _hint(label: str, labels: Sequence[str]) -> str:
    return (
        f"Those are {label}'s; to set a field of one entrant only, write models.NAME.FIELD." if len(labels) > 1 else ""
    )
