"""Carries a study out: its plans, then its time budgets, then its trials, and then every seed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import torch

from seqarena.core.console import note, warn
from seqarena.core.files import require_writable
from seqarena.runs.folder import OUT_FIX, StoredRun
from seqarena.runs.outcome import outcome
from seqarena.study.execution import train_run
from seqarena.study.orders import Order, orders_of
from seqarena.study.pace import steps_in
from seqarena.study.planning import Plan
from seqarena.study.study import Study, written
from seqarena.training.board import require_tensorboard
from seqarena.training.machine import choose_device, computing_on

if TYPE_CHECKING:
    from seqarena.study.search_space import Space


class Prepared(NamedTuple):
    order: Order
    plan: Plan
    space: "Space"


def prepare(study: Study, device: torch.device) -> list[Prepared]:
    """Finds all bad input, before any training."""
    if study.tensorboard:
        require_tensorboard()
    prepared = []
    for order in orders_of(study):
        plan = order.plan(device)
        prepared.append(Prepared(order, plan, _space(order, plan, device) if study.trials else {}))
    return prepared


def _space(order: Order, plan: Plan, device: torch.device) -> "Space":
    from seqarena.study.search_space import search_space  # importing Optuna takes a while

    space = search_space(plan, {name for layer in order.layers for name in layer}, order.search)
    for name in order.search.keys() & space.keys():
        for value in space[name].extremes:
            order.amended({name: value}).plan(device)
    return space


def run_all(study: Study) -> list[StoredRun]:
    """The final runs, by order and then by seed."""
    device = choose_device(study.device)
    with computing_on(device):
        prepared = prepare(study, device)
        require_writable(study.out, OUT_FIX)
        if study.seconds is not None:
            prepared = [_within_time(each, study.seconds, study, device) for each in prepared]
        for _, plan, _ in prepared:
            note(f"{plan.title}: {plan.parameters:,} parameters, {plan.recipe.steps:,} steps")
            for warning in plan.warnings + plan.task.warnings(study.scope.split):
                warn(f"{plan.title}: {warning}.")
        runner = Runner(study, device, len(prepared) * (study.trials + len(study.seeds)))
        plans = _tuned(prepared, runner) if study.trials else [each.plan for each in prepared]
        # Seeds go outermost, so that a comparison that is cut short has something for every entrant.
        runs = [runner.run(plan, seed, f"seed {seed}") for seed in study.seeds for plan in plans]
    return [run for index in range(len(plans)) for run in runs[index :: len(plans)]]


class Runner:
    def __init__(self, study: Study, device: torch.device, total: int) -> None:
        self.study, self.device, self._total, self._started = study, device, total, 0

    def run(self, plan: Plan, seed: int, which: str) -> StoredRun:
        self._started += 1
        position = f"[{self._started}/{self._total}] " if self._total > 1 else ""
        title, study = f"{position}{plan.title}, {which}", self.study
        out = study.out / "trials" if plan.setup.is_trial else study.out
        run = train_run(plan, seed, out, self.device, study.force, title, study.tensorboard)
        if position:
            note(f"{title}: {outcome(run.record)}")
        return run


def _within_time(prepared: Prepared, seconds: float, study: Study, device: torch.device) -> Prepared:
    steps = steps_in(seconds, prepared.plan, study.out, device)
    order = prepared.order.amended({"train.steps": steps}, budget_seconds=seconds)
    plan = replace(prepared.plan, recipe=prepared.plan.recipe.model_copy(update={"steps": steps}), setup=order.setup)
    return Prepared(order, plan, prepared.space)


def _tuned(prepared: Sequence[Prepared], runner: Runner) -> list[Plan]:
    from seqarena.study.tuning import TRIAL_SEED, Tuner

    tuners = [Tuner(order, space) for order, _, space in prepared]
    for trial in range(1, runner.study.trials + 1):
        for tuner in tuners:
            run = runner.run(tuner.ask().plan(runner.device), TRIAL_SEED, f"trial {trial}")
            run.folder.weights.unlink(missing_ok=True)
            tuner.tell(run.record)
    plans = []
    for order in (tuner.tuned() for tuner in tuners):
        plans.append(order.plan(runner.device))
        chosen = ", ".join(f"{name}={written(value)}" for name, value in order.layers[-1].items())
        note(f"{plans[-1].title}: tuning chose {chosen}")
        for warning in order.warnings:
            warn(f"{plans[-1].title}: {warning}.")
    return plans
