"""Carries a study out: its plans, then its trials, and then every seed."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

import torch

from seqarena.experiment.config import ExperimentConfig, written
from seqarena.experiment.executors.automatic import automatic_executor
from seqarena.experiment.executors.parallel_runner import ParallelRunner
from seqarena.experiment.executors.serial_runner import PendingRun, SerialRunner
from seqarena.experiment.planning.equal_terms import Entry, on_equal_terms
from seqarena.experiment.planning.limits import require_blocks, require_room
from seqarena.experiment.planning.stored_budget import budget_file, stored_steps
from seqarena.experiment.request import TRIAL_SEED
from seqarena.experiment.run_spec import RunSpec, tables_of
from seqarena.experiment.tuning.rate_search import is_searched, search_rates
from seqarena.runs.folder import OUT_FIX, StoredRun
from seqarena.runs.versions import make_newest
from seqarena.training.runtime.devices import choose_device, computing_on
from seqarena.training.runtime.distributed import DistContext
from seqarena.training.tensorboard_logger import require_tensorboard
from seqarena.utils.console import duration, note, warn
from seqarena.utils.files import require_writable
from seqarena.utils.watchdog import WATCHDOG

if TYPE_CHECKING:
    from seqarena.experiment.tuning.search_space import Space


def prepare(
    experiment: ExperimentConfig, device: torch.device, finish: Callable[[Entry, torch.device], Entry] = Entry.finished
) -> list[Entry]:
    """By task, then by point of the sweep, then by entrant. It finds all bad input, before any training."""
    if experiment.tensorboard:
        require_tensorboard()
    tables = ([finish(entry, device) for entry in on_equal_terms(table, device)] for table in tables_of(experiment))
    entries = [entry for table in tables for entry in _resumed(table, experiment)]
    for entry in entries:
        require_blocks(entry.plan)
        if experiment.trials:
            space = wide_space(entry)
            for name in entry.run_spec.search.keys() & space.keys():
                for value in space[name].extremes:
                    entry.run_spec.amended({name: value}).plan(device, entry.plan)
    return entries


def wide_space(entry: Entry) -> "Space":
    from seqarena.experiment.tuning.search_space import search_space  # importing Optuna takes a while

    run_spec, plan = entry
    return search_space(
        plan, {name for layer in (*run_spec.layers, run_spec.terms.imposed) for name in layer}, run_spec.search
    )


def _resumed(entries: list[Entry], experiment: ExperimentConfig) -> list[Entry]:
    """Where steps were stored for the seconds of every entrant of a table, it goes on with those."""
    if experiment.seconds is None or not (experiment.out / "budgets").is_dir():
        return entries
    stored = [stored_steps(budget_file(experiment.seconds, plan, experiment.out)) for _, plan in entries]
    if None in stored:
        return entries
    note(f"Going on with the steps in {experiment.out / 'budgets'}. Delete that folder to train by the clock instead.")
    return [
        Entry(
            run_spec.amended({"train.seconds": None, "train.steps": steps}),
            replace(plan, recipe=plan.recipe.changed(seconds=None, steps=steps)),
        )
        for (run_spec, plan), steps in zip(entries, stored, strict=True)
    ]


def planning_device(experiment: ExperimentConfig) -> torch.device:
    """A login node may lack the device that its workers have."""
    return choose_device("cpu" if experiment.executor_config else experiment.device)


def run_all(experiment: ExperimentConfig) -> list[StoredRun]:
    """The final runs, by entry and then by seed."""
    device, WATCHDOG.timeout = planning_device(experiment), experiment.timeout
    dist = DistContext.join(device)
    with computing_on(device):
        entries = prepare(experiment, device)
        if experiment.executor_config is None:
            for entry in entries:
                require_room(entry.plan, device, dist.world_size)
        dist.on_main(lambda: require_writable(experiment.out, OUT_FIX))
        for _, plan in entries:
            budget = duration(plan.recipe.seconds) if plan.recipe.seconds else f"{plan.recipe.steps:,} steps"
            note(f"{plan.title}: {plan.parameters:,} parameters, {budget}")
            for warning in plan.warnings + plan.task.warnings(experiment.scope.split):
                warn(f"{plan.title}: {warning}.")
        total = len(entries) * ((experiment.trials or 0) + len(experiment.seeds))
        executor_config = experiment.executor_config or automatic_executor(experiment, entries, device)
        runner = (
            ParallelRunner(experiment, executor_config, device, total)
            if executor_config
            else SerialRunner(experiment, device, dist, total)
        )
        with closing(runner):
            entries = _tuned(entries, runner)
            # Seeds go outermost, so that a comparison that is cut short has something for every entrant.
            runs = runner.run_all(
                [PendingRun(*entry, seed, f"seed {seed}") for seed in experiment.seeds for entry in entries]
            )
        dist.on_main(lambda: make_newest(runs, experiment.out))
    return [run for index in range(len(entries)) for run in runs[index :: len(entries)]]


def _tuned(entries: Sequence[Entry], runner: SerialRunner) -> list[Entry]:
    experiment, tuned = runner.experiment, list(entries)
    places = [place for place, entry in enumerate(entries) if experiment.trials or is_searched(entry, experiment)]
    run_specs = (_search_widely if experiment.trials else search_rates)([entries[place] for place in places], runner)
    for place, run_spec in zip(places, run_specs, strict=True):
        untuned = entries[place].plan
        tuned[place] = Entry(run_spec, run_spec.plan(runner.device, untuned))
        chosen = ", ".join(f"{name}={written(value)}" for name, value in run_spec.layers[-1].items())
        note(f"{untuned.title}: tuning chose {chosen}")
        for warning in run_spec.warnings:
            warn(f"{untuned.title}: {warning}.")
    return tuned


def _search_widely(entries: Sequence[Entry], runner: SerialRunner) -> list[RunSpec]:
    from seqarena.experiment.tuning.wide_search import Tuner, rounds

    tuners = [Tuner(entry.run_spec, wide_space(entry)) for entry in entries]
    for numbers in rounds(runner.experiment.trials or 0):
        by_trial = zip(numbers, zip(*(tuner.ask(len(numbers)) for tuner in tuners), strict=True), strict=True)
        runs = runner.run_all(
            [
                PendingRun(run_spec, run_spec.plan(runner.device, like.plan), TRIAL_SEED, f"trial {number}")
                for number, run_specs in by_trial
                for run_spec, like in zip(run_specs, entries, strict=True)
            ]
        )
        for index, tuner in enumerate(tuners):
            tuner.tell([run.record for run in runs[index :: len(tuners)]])
        for run in runs if runner.dist.is_main else ():
            run.folder.weights.unlink(missing_ok=True)
    return [tuner.tuned() for tuner in tuners]
