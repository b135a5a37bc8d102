"""Chooses each entrant's search, and carries all of them out side by side."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from seqarena.core.overrides import Flat, written
from seqarena.runs.folder import StoredRun
from seqarena.runs.outcome import failure_of, has_failed
from seqarena.runs.record import Trial, Tuning
from seqarena.study.planning.planner import Plan
from seqarena.study.request import TRIAL_SEED, Request
from seqarena.study.runner import PendingRun, Runner
from seqarena.study.tuning.rate_search import RateSearch, is_searched
from seqarena.study.tuning.search import Search
from seqarena.utils.console import note, progress, warn


def search_of(plan: Plan, request: Request) -> Search | None:
    if request.trials:
        from seqarena.study.tuning.wide_search import WideSearch  # importing Optuna takes a while

        return WideSearch(plan, request.trials)
    return RateSearch(plan) if is_searched(plan, request) else None


def tune(plans: Sequence[Plan], runner: Runner) -> list[Plan]:
    """The plans with the values that their searches chose."""
    searches = {place: search for place, plan in enumerate(plans) if (search := search_of(plan, runner.request))}
    tuners = {place: _Tuner(search, runner.device) for place, search in searches.items()}
    while asked := [(tuner, number, trial) for tuner in tuners.values() for number, trial in tuner.ask().items()]:
        pending = [trial for *_, trial in asked]
        if runner.request.trials:
            runs = runner.run_all(pending)
        else:  # they are too many and too short to announce
            with progress("searching the learning rate", len(pending)) as bar:
                runs = runner.run_all(pending, bar)
        for (tuner, number, _), run in zip(asked, runs, strict=True):
            tuner.tell(number, run)
            if runner.dist.is_main:
                run.folder.weights.unlink(missing_ok=True)
    # A search that failed keeps its checkpoints, from which the same command goes on.
    for run in (run for tuner in tuners.values() if not tuner.failed for run in tuner.runs.values()):
        if runner.dist.is_main:
            run.folder.drop_checkpoints()
    return [tuners[place].tuned() if place in tuners else plan for place, plan in enumerate(plans)]


class _Tuner:
    """A search under way. A trial that fails ends it, since that one might have been the best."""

    def __init__(self, search: Search, device: torch.device) -> None:
        self._search, self._device, self._rounds = search, device, search.rounds()
        self._values, self._share = next(self._rounds)
        self._trials: dict[int, Trial] = {}
        self._best: int | None = None
        self.runs: dict[int, StoredRun] = {}
        self.failed = False

    def ask(self) -> dict[int, PendingRun]:
        """By number, the trials that have yet to come as far as this round asks; none once it has ended."""
        while self._values and not self.failed:
            reached = {number for number, trial in self._trials.items() if trial.share >= self._share}
            if due := {number: self._pending(number) for number in self._values if number not in reached}:
                return due
            try:
                self._values, self._share = self._rounds.send({n: self.runs[n].record for n in self._values})
            except StopIteration as end:
                self._values, self._best = dict[int, Flat](), end.value
        return {}

    def _pending(self, number: int) -> PendingRun:
        plan = self._search.plan.as_trial(self._values[number] | self._search.fixed, self._device)
        return PendingRun(plan, TRIAL_SEED, self._search.name(number), self._share)

    def tell(self, number: int, run: StoredRun) -> None:
        if self.failed:  # and so this one was not run
            return
        record, share = run.record, self._share
        self.runs[number], self.failed = run, has_failed(record, share)
        score = None if self.failed else self._search.score(record, share)
        self._trials[number] = Trial(
            values=self._values[number],
            score=score,
            run=record.id,
            share=share,
            diverged=score is None and not self.failed,
            failure=failure_of(record) if self.failed else "",
        )

    def tuned(self) -> Plan:
        """With the chosen values, if there are any. It says how the search ended."""
        search, numbers, title = self._search, sorted(self._trials), self._search.plan.title
        best = None if self._best is None else numbers.index(self._best)
        tuning = Tuning(space=search.space, trials=[self._trials[n] for n in numbers], best=best, kind=search.kind)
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
        plan = search.plan.varied(values, self._device, tuning=tuning)
        return replace(plan, warnings=[*plan.warnings, *warnings])
