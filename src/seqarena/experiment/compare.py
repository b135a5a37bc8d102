"""Carries a study out: its plans, then its trials, and then every seed."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

import torch

from seqarena.experiment.config import Study, written
from seqarena.experiment.executors.automatic import automatic_placement
from seqarena.experiment.executors.parallel_runner import Dispatcher
from seqarena.experiment.executors.serial_runner import Runner, Wanted
from seqarena.experiment.planning.equal_terms import Entry, on_equal_terms
from seqarena.experiment.planning.limits import require_blocks, require_room
from seqarena.experiment.planning.stored_budget import budget_file, stored_steps
from seqarena.experiment.request import TRIAL_SEED
from seqarena.experiment.run_spec import Order, tables_of
from seqarena.experiment.tuning.rate_search import is_searched, search_rates
from seqarena.runs.folder import OUT_FIX, StoredRun
from seqarena.runs.versions import make_newest
from seqarena.training.runtime.devices import choose_device, computing_on
from seqarena.training.runtime.distributed import Team
from seqarena.training.tensorboard_logger import require_tensorboard
from seqarena.utils.console import duration, note, warn
from seqarena.utils.files import require_writable
from seqarena.utils.watchdog import WATCHDOG

if TYPE_CHECKING:
    from seqarena.experiment.tuning.search_space import Space


def prepare(
    study: Study, device: torch.device, finish: Callable[[Entry, torch.device], Entry] = Entry.finished
) -> list[Entry]:
    """By task, then by point of the sweep, then by entrant. It finds all bad input, before any training."""
    if study.tensorboard:
        require_tensorboard()
    tables = ([finish(entry, device) for entry in on_equal_terms(table, device)] for table in tables_of(study))
    entries = [entry for table in tables for entry in _resumed(table, study)]
    for entry in entries:
        require_blocks(entry.plan)
        if study.trials:
            space = wide_space(entry)
            for name in entry.order.search.keys() & space.keys():
                for value in space[name].extremes:
                    entry.order.amended({name: value}).plan(device, entry.plan)
    return entries


def wide_space(entry: Entry) -> "Space":
    from seqarena.experiment.tuning.search_space import search_space  # importing Optuna takes a while

    order, plan = entry
    return search_space(plan, {name for layer in (*order.layers, order.terms.imposed) for name in layer}, order.search)


def _resumed(entries: list[Entry], study: Study) -> list[Entry]:
    """Where steps were stored for the seconds of every entrant of a table, it goes on with those."""
    if study.seconds is None or not (study.out / "budgets").is_dir():
        return entries
    stored = [stored_steps(budget_file(study.seconds, plan, study.out)) for _, plan in entries]
    if None in stored:
        return entries
    note(f"Going on with the steps in {study.out / 'budgets'}. Delete that folder to train by the clock instead.")
    return [
        Entry(
            order.amended({"train.seconds": None, "train.steps": steps}),
            replace(plan, recipe=plan.recipe.changed(seconds=None, steps=steps)),
        )
        for (order, plan), steps in zip(entries, stored, strict=True)
    ]


def planning_device(study: Study) -> torch.device:
    """A login node may lack the device that its workers have."""
    return choose_device("cpu" if study.placement else study.device)


def run_all(study: Study) -> list[StoredRun]:
    """The final runs, by entry and then by seed."""
    device, WATCHDOG.timeout = planning_device(study), study.timeout
    team = Team.join(device)
    with computing_on(device):
        entries = prepare(study, device)
        if study.placement is None:
            for entry in entries:
                require_room(entry.plan, device, team.size)
        team.by_leader(lambda: require_writable(study.out, OUT_FIX))
        for _, plan in entries:
            budget = duration(plan.recipe.seconds) if plan.recipe.seconds else f"{plan.recipe.steps:,} steps"
            note(f"{plan.title}: {plan.parameters:,} parameters, {budget}")
            for warning in plan.warnings + plan.task.warnings(study.scope.split):
                warn(f"{plan.title}: {warning}.")
        total = len(entries) * ((study.trials or 0) + len(study.seeds))
        placement = study.placement or automatic_placement(study, entries, device)
        runner = Dispatcher(study, placement, device, total) if placement else Runner(study, device, team, total)
        with closing(runner):
            entries = _tuned(entries, runner)
            # Seeds go outermost, so that a comparison that is cut short has something for every entrant.
            runs = runner.run_all([Wanted(*entry, seed, f"seed {seed}") for seed in study.seeds for entry in entries])
        team.by_leader(lambda: make_newest(runs, study.out))
    return [run for index in range(len(entries)) for run in runs[index :: len(entries)]]


def _tuned(entries: Sequence[Entry], runner: Runner) -> list[Entry]:
    study, tuned = runner.study, list(entries)
    places = [place for place, entry in enumerate(entries) if study.trials or is_searched(entry, study)]
    orders = (_search_widely if study.trials else search_rates)([entries[place] for place in places], runner)
    for place, order in zip(places, orders, strict=True):
        untuned = entries[place].plan
        tuned[place] = Entry(order, order.plan(runner.device, untuned))
        chosen = ", ".join(f"{name}={written(value)}" for name, value in order.layers[-1].items())
        note(f"{untuned.title}: tuning chose {chosen}")
        for warning in order.warnings:
            warn(f"{untuned.title}: {warning}.")
    return tuned


def _search_widely(entries: Sequence[Entry], runner: Runner) -> list[Order]:
    from seqarena.experiment.tuning.wide_search import Tuner, rounds

    tuners = [Tuner(entry.order, wide_space(entry)) for entry in entries]
    for numbers in rounds(runner.study.trials or 0):
        by_trial = zip(numbers, zip(*(tuner.ask(len(numbers)) for tuner in tuners), strict=True), strict=True)
        runs = runner.run_all(
            [
                Wanted(order, order.plan(runner.device, like.plan), TRIAL_SEED, f"trial {number}")
                for number, orders in by_trial
                for order, like in zip(orders, entries, strict=True)
            ]
        )
        for index, tuner in enumerate(tuners):
            tuner.tell([run.record for run in runs[index :: len(tuners)]])
        for run in runs if runner.team.leads else ():
            run.folder.weights.unlink(missing_ok=True)
    return [tuner.tuned() for tuner in tuners]
