"""Carries a study out: its plans, then its time budgets, then its trials, and then every seed."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import torch

from seqarena.core.console import note, warn
from seqarena.core.files import require_writable
from seqarena.core.watchdog import WATCHDOG
from seqarena.runs.folder import OUT_FIX, StoredRun
from seqarena.study.budget import steps_in
from seqarena.study.executors.dispatcher import Dispatcher
from seqarena.study.executors.runner import Runner, Wanted
from seqarena.study.limits import require_blocks, require_room
from seqarena.study.orders import Order, orders_of
from seqarena.study.planning import Plan
from seqarena.study.study import Study, written
from seqarena.training.board import require_tensorboard
from seqarena.training.machine import choose_device, computing_on
from seqarena.training.team import Team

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
        require_blocks(plan)
        prepared.append(Prepared(order, plan, _space(order, plan, device) if study.trials else {}))
    return prepared


def _space(order: Order, plan: Plan, device: torch.device) -> "Space":
    from seqarena.study.search_space import search_space  # importing Optuna takes a while

    space = search_space(plan, {name for layer in order.layers for name in layer}, order.search)
    for name in order.search.keys() & space.keys():
        for value in space[name].extremes:
            order.amended({name: value}).plan(device, plan)
    return space


def planning_device(study: Study) -> torch.device:
    """A login node may lack the device that its workers have."""
    return choose_device("cpu" if study.placement else study.device)


def run_all(study: Study) -> list[StoredRun]:
    """The final runs, by order and then by seed."""
    device, WATCHDOG.timeout = planning_device(study), study.timeout
    team = Team.join(device)
    with computing_on(device):
        prepared = prepare(study, device)
        if study.placement is None:
            for each in prepared:
                require_room(each.plan, device, team.size)
        team.by_leader(lambda: require_writable(study.out, OUT_FIX))
        total = len(prepared) * (study.trials + len(study.seeds))
        runner = (
            Dispatcher(study, study.placement, device, total) if study.placement else Runner(study, device, team, total)
        )
        with closing(runner):
            if study.seconds is not None:
                prepared = [_within_time(each, study.seconds, runner) for each in prepared]
            for _, plan, _ in prepared:
                note(f"{plan.title}: {plan.parameters:,} parameters, {plan.recipe.steps:,} steps")
                for warning in plan.warnings + plan.task.warnings(study.scope.split):
                    warn(f"{plan.title}: {warning}.")
            if study.trials:
                prepared = _tuned(prepared, runner)
            # Seeds go outermost, so that a comparison that is cut short has something for every entrant.
            runs = runner.run_all(
                [Wanted(o, plan, seed, f"seed {seed}") for seed in study.seeds for o, plan, _ in prepared]
            )
    return [run for index in range(len(prepared)) for run in runs[index :: len(prepared)]]


def _within_time(prepared: Prepared, seconds: float, runner: Runner) -> Prepared:
    order, plan, space = prepared
    study, timer = runner.study, partial(runner.step_seconds, order, plan)
    device = (study.device or "auto").partition(":")[0] if study.placement else runner.device.type
    steps = steps_in(seconds, plan, study.out, runner.team, None if device == "auto" else device, timer)
    order = order.amended({"train.steps": steps}, budget_seconds=seconds)
    return Prepared(
        order, replace(plan, recipe=plan.recipe.model_copy(update={"steps": steps}), setup=order.setup), space
    )


def _tuned(prepared: Sequence[Prepared], runner: Runner) -> list[Prepared]:
    from seqarena.study.tuning import TRIAL_SEED, Tuner, rounds

    tuners = [Tuner(order, space) for order, _, space in prepared]
    for numbers in rounds(runner.study.trials):
        by_trial = zip(numbers, zip(*(tuner.ask(len(numbers)) for tuner in tuners), strict=True), strict=True)
        runs = runner.run_all(
            [
                Wanted(order, order.plan(runner.device, like.plan), TRIAL_SEED, f"trial {number}")
                for number, orders in by_trial
                for order, like in zip(orders, prepared, strict=True)
            ]
        )
        for index, tuner in enumerate(tuners):
            tuner.tell([run.record for run in runs[index :: len(tuners)]])
        for run in runs if runner.team.leads else ():
            run.folder.weights.unlink(missing_ok=True)
    tuned = []
    for tuner, (_, untuned, space) in zip(tuners, prepared, strict=True):
        order = tuner.tuned()
        tuned.append(Prepared(order, order.plan(runner.device, untuned), space))
        chosen = ", ".join(f"{name}={written(value)}" for name, value in order.layers[-1].items())
        note(f"{untuned.title}: tuning chose {chosen}")
        for warning in order.warnings:
            warn(f"{untuned.title}: {warning}.")
    return tuned
