"""Carries an experiment out: its plans, then its tuning, and then every seed."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

import torch

from seqarena.examine.checks.preflight import LayerFailed
from seqarena.runs.folder import OUT_FIX, StoredRun
from seqarena.runs.versions import make_newest
from seqarena.study.config import ExperimentConfig
from seqarena.study.executors.automatic import automatic_executor
from seqarena.study.executors.parallel_runner import ParallelRunner
from seqarena.study.executors.runner import PendingRun, Runner
from seqarena.study.executors.vetting import vetted
from seqarena.study.executors.workers import Workers
from seqarena.study.overrides import written
from seqarena.study.planning.device_choice import device_for, training
from seqarena.study.planning.equal_terms import on_equal_terms
from seqarena.study.planning.limits import require_blocks, require_room
from seqarena.study.planning.measurements import keeping
from seqarena.study.planning.planner import Plan, checked, make_plan
from seqarena.study.planning.run_specs import tables_of
from seqarena.study.planning.stored_budget import budget_file, stored_steps
from seqarena.study.tuning.rate_search import is_searched, search_rates
from seqarena.training.runtime.devices import choose_device, computing_on, device_type
from seqarena.training.runtime.distributed import DistContext
from seqarena.training.tensorboard_logger import require_tensorboard
from seqarena.utils.console import duration, note, warn
from seqarena.utils.files import require_writable
from seqarena.utils.watchdog import WATCHDOG


def run_experiment(
    experiment: ExperimentConfig, is_stored: Callable[[Plan], bool] = lambda _: False
) -> list[StoredRun]:
    """The final runs, by plan and then by seed. A plan whose records are stored elsewhere is left out."""
    device, WATCHDOG.timeout = planning_device(experiment), experiment.timeout
    dist = DistContext.join(device)
    with computing_on(device), ExitStack() as held:
        workers = experiment.executor and held.enter_context(closing(Workers(experiment, experiment.executor)))
        plans = _plan_for(workers, experiment, device, held) if workers else plan_all(experiment, device)
        if not (plans := [plan for plan in plans if not is_stored(plan)]):
            return []
        device = training_device(experiment, plans, device)
        for plan in plans if experiment.executor is None else ():
            require_room(plan, device, dist.world_size)
        dist.on_main(lambda: require_writable(experiment.out, OUT_FIX))
        for plan in plans:
            budget = duration(plan.recipe.seconds) if plan.recipe.seconds else f"{plan.recipe.steps:,} steps"
            note(f"{plan.title}: {plan.parameters:,} parameters, {budget}")
            for warning in plan.warnings + plan.task.warnings(experiment.scope.split):
                warn(f"{plan.title}: {warning}.")
        total = len(plans) * experiment.runs_of_each
        if not workers and (executor := automatic_executor(experiment, plans, device)):
            workers = held.enter_context(closing(Workers(experiment, executor)))
        runner = (
            ParallelRunner(experiment, workers, device, total) if workers else Runner(experiment, device, dist, total)
        )
        plans = _tuned(plans, runner)
        # Seeds go outermost, so that a comparison that is cut short has something for every entrant.
        runs = runner.run_all([PendingRun(plan, s, f"seed {s}") for s in experiment.seeds for plan in plans])
        dist.on_main(lambda: make_newest(runs, experiment.out))
    return [run for index in range(len(plans)) for run in runs[index :: len(plans)]]


def _plan_for(workers: Workers, experiment: ExperimentConfig, device: torch.device, held: ExitStack) -> list[Plan]:
    """A worker vets users' layers if it has a GPU, or if they fail here and it may have one."""
    assert experiment.executor is not None
    if device_type(experiment.options.device) == "cpu":
        try:
            return plan_all(experiment, device)
        except LayerFailed:
            if experiment.executor.is_here or experiment.options.device == "cpu":
                raise
    held.enter_context(keeping(vetted(tables_of(experiment), workers)))
    return plan_all(experiment, device)


def planning_device(experiment: ExperimentConfig) -> torch.device:
    """A login node may lack the device that its workers have."""
    return choose_device("cpu" if experiment.executor else experiment.options.device)


def training_device(experiment: ExperimentConfig, plans: Sequence[Plan], planned_on: torch.device) -> torch.device:
    """The same for all plans. Whoever asks for workers on a Mac asks for its cores."""
    if experiment.executor:
        return planned_on
    return device_for([training(plan) for plan in plans], experiment.options.device, planned_on)


def plan_all(
    experiment: ExperimentConfig, device: torch.device, check: Callable[[Plan, torch.device], Plan] = checked
) -> list[Plan]:
    """By task, then by point of the sweep, then by entrant. It finds all bad input, before any training."""
    if experiment.options.tensorboard:
        require_tensorboard()
    tables = ([check(plan, device) for plan in on_equal_terms(table, device)] for table in tables_of(experiment))
    plans = [plan for table in tables for plan in _with_stored_steps(table, experiment, device)]
    for plan in plans:
        require_blocks(plan)
        if experiment.options.trials:
            from seqarena.study.tuning.search_space import search_space  # importing Optuna takes a while

            for name, values in search_space(plan).items():
                for value in values.extremes if name in plan.spec.search else ():
                    make_plan(plan.spec.amended({name: value}), device, plan)
    return plans


def _with_stored_steps(plans: list[Plan], experiment: ExperimentConfig, device: torch.device) -> list[Plan]:
    """Where steps were stored for the seconds of every entrant of a table, it goes on with those."""
    seconds, folder = experiment.options.seconds, experiment.out / "budgets"
    if seconds is None or not folder.is_dir():
        return plans
    stored = [stored_steps(budget_file(seconds, plan, experiment.out)) for plan in plans]
    if None in stored:
        return plans
    note(f"Going on with the steps in {folder}. Delete that folder to train by the clock instead.")
    return [
        make_plan(plan.spec.amended({"train.seconds": None, "train.steps": steps}), device, plan)
        for plan, steps in zip(plans, stored, strict=True)
    ]


def _tuned(plans: Sequence[Plan], runner: Runner) -> list[Plan]:
    experiment, tuned, search = runner.experiment, list(plans), search_rates
    if experiment.options.trials:
        from seqarena.study.tuning.wide_search import search_widely as search
    places = [place for place, plan in enumerate(plans) if experiment.options.trials or is_searched(plan, experiment)]
    for place, spec in zip(places, search([plans[place] for place in places], runner), strict=True):
        tuned[place] = plan = make_plan(spec, runner.device, plans[place])
        assert spec.setup.tuning is not None
        if failure := spec.setup.tuning.failure:
            warn(f"{plan.title}: {failure}. That says nothing of its values, so none is chosen and no seed is run.")
        elif chosen := spec.setup.tuning.chosen:
            values = ", ".join(f"{name}={written(value)}" for name, value in chosen.values.items())
            note(f"{plan.title}: tuning chose {values}")
        for warning in spec.tuning_warnings:
            warn(f"{plan.title}: {warning}.")
    return tuned
