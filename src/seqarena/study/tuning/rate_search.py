"""Carries out the default search of the learning rate, for all entrants side by side.

A trial is an ordinary run that pauses. Its record holds its validations, so a repeated command makes the same decisions
without training again. No other state is kept.
"""

from collections.abc import Sequence

import torch

from seqarena.runs.folder import StoredRun
from seqarena.runs.record import RunRecord, Trial, Tuning
from seqarena.study.executors.runner import PendingRun, Runner
from seqarena.study.planning.planner import Plan
from seqarena.study.request import TRIAL_SEED, Request
from seqarena.study.tuning.rate_ladder import QUARTERS, Reading, climb, rate_at
from seqarena.study.tuning.trials import after_search, trial_of

_CENTRE_FOR_SGD = 1.0
SPACE = {"train.lr": "steps of 3 from the preset's rate, as far as the scores lead"}


def is_searched(plan: Plan, request: Request) -> bool:
    by_default = request.compares and request.trials is None and plan.entrant.preset != "paper"
    return bool(by_default and (plan.recipe.steps or plan.recipe.seconds) and "train.lr" not in plan.entrant.overrides)


def is_todays_search(tuning: Tuning | None, plan: Plan) -> bool:
    """Whether a stored search began with the rates that this plan's would."""
    if tuning is None or tuning.kind != "rate" or tuning.space != SPACE or tuning.failure:
        return False
    first_rungs, _ = next(climb())
    tried = {trial.values["train.lr"] for trial in tuning.trials}
    return {rate_at(rung, _centre(plan)) for rung in first_rungs} <= tried


def _centre(plan: Plan) -> float:
    return _CENTRE_FOR_SGD if plan.recipe.optimizer == "sgd" else plan.recipe.lr


def search_rates(plans: Sequence[Plan], runner: Runner) -> list[Plan]:
    searches = [_Search(plan, runner.device) for plan in plans]
    while pending := [(search, rung, each) for search in searches for rung, each in search.pending().items()]:
        for (search, rung, _), run in zip(pending, runner.run_trials([each for *_, each in pending]), strict=True):
            search.add(rung, run)
        for search in searches:
            search.decide()
    # A search that failed keeps its checkpoints, from which the same command goes on.
    complete = [search for search in searches if not search.failed and runner.dist.is_main]
    for run in (run for search in complete for run in search.runs.values()):
        run.folder.drop_checkpoints()
        run.folder.weights.unlink(missing_ok=True)
    return [search.tuned() for search in searches]


class _Search:
    def __init__(self, plan: Plan, device: torch.device) -> None:
        self._plan, self._device, recipe = plan, device, plan.recipe
        self._centre = _centre(plan)
        self._validations = -(-recipe.validations // QUARTERS) * QUARTERS  # so that one falls on each quarter
        self.runs: dict[int, StoredRun] = {}
        self._quarters: dict[int, int] = {}
        self._best: int | None = None
        self.failed = False
        self._climb = climb()
        self._alive, self._quarter = next(self._climb)

    def pending(self) -> dict[int, PendingRun]:
        pending = {}
        for rung in (rung for rung in self._alive if self._quarters.get(rung, 0) < self._quarter):
            rate = rate_at(rung, self._centre)
            plan = self._plan.as_trial({"train.lr": rate, "train.validations": self._validations}, self._device)
            pending[rung] = PendingRun(plan, TRIAL_SEED, f"rate {rate:g}", self._quarter / QUARTERS)
        return pending

    def add(self, rung: int, run: StoredRun) -> None:
        """A failure ends the search, and the trials after it were not run."""
        if not self.failed:
            self.runs[rung], self._quarters[rung] = run, self._quarter
            self.failed = self._trial(rung).failed

    def decide(self) -> None:
        if self.failed:
            self._alive = []
        elif self._alive:
            try:
                self._alive, self._quarter = self._climb.send({rung: self._read(rung)[0] for rung in self._alive})
            except StopIteration as end:
                self._alive, self._best = [], end.value

    def _read(self, rung: int) -> tuple[Reading | None, float | None]:
        return read(self.runs[rung].record, self._quarters[rung] / QUARTERS)

    def _trial(self, rung: int) -> Trial:
        values = {"train.lr": rate_at(rung, self._centre)}
        return trial_of(self.runs[rung].record, values, self._read(rung)[1], self._quarters[rung] / QUARTERS)

    def tuned(self) -> Plan:
        rungs = sorted(self.runs)
        best = None if self._best is None else rungs.index(self._best)
        tuning = Tuning(space=SPACE, trials=list(map(self._trial, rungs)), best=best, kind="rate")
        return after_search(self._plan, tuning, self._device)


def read(record: RunRecord, share: float) -> tuple[Reading | None, float | None]:
    """How a trial stood after this share of its budget, and its best validation score until then."""
    end = next((count for count, entry in enumerate(record.history, 1) if (entry.progress or 0) >= share), None)
    if end is None:
        return None, None
    metric, sign = record.scoring.metric, -1 if record.scoring.higher_is_better else 1
    best = min((entry.result for entry in record.history[:end]), key=lambda r: (sign * r.metrics[metric], r.loss))
    # Where the metric ties on a plateau, the training loss is the first to move.
    loss = record.history[end - 1].train_loss if best.at_chance else None
    return Reading(best.at_chance, sign * best.metrics[metric], loss or best.loss), best.metrics[metric]
