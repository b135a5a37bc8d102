"""The wide search of --trials: the same number of trials for every entrant, scored on validation alone.

A trial is an ordinary run. The sampler is seeded and is told the trials in order, so a repeated command asks for the
same ones, finds those that have finished, and goes on from there. No other state is kept.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import optuna
import torch

from seqarena.core.overrides import Flat, written
from seqarena.runs.record import RunRecord, Trial, Tuning
from seqarena.study.executors.runner import PendingRun, Runner
from seqarena.study.planning.planner import Plan
from seqarena.study.request import TRIAL_SEED
from seqarena.study.tuning.search_space import Space, search_space
from seqarena.study.tuning.trials import after_search, trial_of

_SAMPLER_SEED = 0
_SPREAD_TRIALS = 8  # placed evenly, and alike for every entrant, before any score is used


@contextmanager
def _quietly() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def rounds(trials: int) -> list[range]:
    """The trials, counted from 1, in groups that can run at once. The sampler learns its space from the first."""
    spread = range(2, min(trials, _SPREAD_TRIALS) + 1)
    return [range(1, 2), *[spread] * bool(spread), *(range(n, n + 1) for n in range(_SPREAD_TRIALS + 1, trials + 1))]


def search_widely(plans: Sequence[Plan], runner: Runner) -> list[Plan]:
    tuners = [Tuner(plan, search_space(plan), runner.device) for plan in plans]
    for numbers in rounds(runner.request.trials or 0):
        going = [tuner for tuner in tuners if not tuner.failed]
        asked = [tuner.ask(len(numbers)) for tuner in going]
        runs = runner.run_all(
            [
                PendingRun(trials[place], TRIAL_SEED, f"trial {number}")
                for place, number in enumerate(numbers)
                for trials in asked
            ]
        )
        for index, tuner in enumerate(going):
            tuner.tell([run.record for run in runs[index :: len(going)]])
        for run in runs if runner.dist.is_main else ():
            run.folder.weights.unlink(missing_ok=True)
    return [tuner.tuned() for tuner in tuners]


class Tuner:
    def __init__(self, plan: Plan, space: Space, device: torch.device) -> None:
        self._plan, self._space, self._device = plan, space, device
        self._trials: list[Trial] = []
        self._ranks: list[tuple[float, float]] = []
        with _quietly():
            sampler = optuna.samplers.QMCSampler(scramble=True, seed=_SAMPLER_SEED)
            self._study = optuna.create_study(sampler=sampler)

    @property
    def failed(self) -> bool:
        return any(trial.failed for trial in self._trials)

    def ask(self, count: int) -> list[Plan]:
        """The next trials, no more than a round of `rounds`."""
        with _quietly():
            if len(self._trials) == _SPREAD_TRIALS:
                self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=_SAMPLER_SEED)
            ranges = {name: values.distribution for name, values in self._space.items()}
            self._asked = [self._study.ask(ranges) for _ in range(count)]
        return [self._plan.as_trial(self._values(trial), self._device) for trial in self._asked]

    def _values(self, trial: optuna.Trial) -> Flat:
        return {name: self._space[name].value(drawn) for name, drawn in trial.params.items()}

    def tell(self, records: Sequence[RunRecord]) -> None:
        """A trial that diverged has been spent all the same, and counts as the worst. A failure ends the search."""
        for trial, record in zip(self._asked, records, strict=True):
            result, scoring = record.result, record.scoring
            score = None if result is None else result.metrics[scoring.metric]
            cost = math.inf if score is None else -score if scoring.higher_is_better else score
            self._trials.append(trial_of(record, self._values(trial), score))
            if self.failed:
                return
            self._ranks.append((cost, math.inf if result is None else result.loss))
            with _quietly():
                self._study.tell(trial, cost)

    def tuned(self) -> Plan:
        has_choice = not self.failed and any(trial.score is not None for trial in self._trials)
        best = self._ranks.index(min(self._ranks)) if has_choice else None
        space = {name: str(values) for name, values in self._space.items()}
        tuning = Tuning(space=space, trials=self._trials, best=best)
        plan = after_search(self._plan, tuning, self._device)
        notes = [
            f"its best {name}, {written(value)}, lies at the edge of what was searched ({space[name]}); widen that"
            for name, value in (tuning.chosen.values if tuning.chosen else {}).items()
            if self._space[name].at_edge(value)
        ]
        return replace(plan, warnings=[*plan.warnings, *notes])
