"""Chooses each entrant's search, and carries all of them out side by side."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import starmap, zip_longest

import torch

from seqarena.core.overrides import Flat, written
from seqarena.study.planning.planner import Plan
from seqarena.study.request import TRIAL_SEED, Request
from seqarena.study.run import Run
from seqarena.study.runner import Runner
from seqarena.study.tuning.rate_search import RateSearch, is_searched
from seqarena.study.tuning.search import Round, Search
from seqarena.utils.console import note, progress, warn


def search_of(plan: Plan, request: Request) -> Search | None:
    if request.trials:
        from seqarena.study.tuning.wide_search import WideSearch  # importing Optuna takes a while

        return WideSearch(plan, request.trials)
    return RateSearch(plan) if is_searched(plan, request) else None


def tune(plans: Sequence[Plan], runner: Runner) -> list[Plan]:
    """The plans with the values that their searches chose."""
    of_each = [search_of(plan, runner.request) for plan in plans]
    carry_out(list(filter(None, of_each)), runner)
    return [_tuned(search, runner.device) if search else plan for search, plan in zip(of_each, plans, strict=True)]


def carry_out(searches: Sequence[Search], runner: Runner) -> None:
    is_wide = bool(runner.request.trials)

    def trial(search: Search, number: int, values: Flat) -> Run:
        plan = search.plan.as_trial(values, runner.device)
        return runner.placed(plan, TRIAL_SEED + search.is_repeat(number), search.name(number), is_numbered=is_wide)

    for rounds in zip_longest(*(search.due() for search in searches), fillvalue=Round()):
        asked = [(search, *each) for search, due in zip(searches, rounds, strict=True) for each in due.items()]
        # Nobody knows beforehand how many those of the rate will be.
        with nullcontext() if is_wide else progress("searching the learning rate", len(asked)) as bar:
            runs = runner.run_all(starmap(trial, asked), bar)
        for (search, number, values), run in zip(asked, runs, strict=True):
            search.tell(number, values, run)
            if runner.dist.is_main:
                run.folder.weights.unlink(missing_ok=True)


def _tuned(search: Search, device: torch.device) -> Plan:
    """With the chosen values, if there are any. It says how the search ended."""
    tuning, title = search.outcome(), search.plan.title
    values = tuning.chosen.values if tuning.chosen else {}
    warnings = search.warnings(values)
    if tuning.failure:
        warn(f"{title}: {tuning.failure}. That says nothing of its values, so none is chosen and no seed is run.")
    elif tuning.chosen:
        note(f"{title}: tuning chose {', '.join(f'{name}={written(value)}' for name, value in values.items())}")
    else:
        warnings = ["every trial diverged, so nothing was chosen and it runs with the preset's values"]
    for warning in warnings:
        warn(f"{title}: {warning}.")
    plan = search.plan.varied(values, device, tuning=tuning)
    return replace(plan, warnings=[*plan.warnings, *warnings])
