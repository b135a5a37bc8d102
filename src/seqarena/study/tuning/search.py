"""What a search is: it asks for trials in rounds, is shown their records, and names the best.

A trial is an ordinary run. A search decides from the records alone, so a repeated command asks for the same trials,
finds those that have come far enough, and goes on from there. No other state is kept.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Literal

from seqarena.core.overrides import Flat
from seqarena.runs.folder import StoredRun
from seqarena.runs.outcome import failure_of, has_failed
from seqarena.runs.record import RunRecord
from seqarena.runs.setup import Trial, Tuning
from seqarena.study.planning.planner import Plan

Round = tuple[dict[int, Flat], float]
"""Trials' values by number, and the share of the budget that they are to reach."""


class Search(ABC):
    """Of one entrant, on validation alone."""

    kind: ClassVar[Literal["rate", "wide"]]

    def __init__(self, plan: Plan, space: dict[str, str], full_runs: int) -> None:
        self.plan = plan
        self.space = space
        """Each field's range, in words."""
        self.full_runs = full_runs
        """What its trials are worth together."""
        self.fixed: Flat = {}
        """What all trials have, and the final runs do not."""
        self.runs: dict[int, StoredRun] = {}
        self.trials: dict[int, Trial] = {}
        self.best: int | None = None

    @abstractmethod
    def rounds(self) -> Iterator[Round]:
        """Reads each round's outcome from `runs`, and in the end sets `best`, if any trial has a score."""

    @abstractmethod
    def score(self, record: RunRecord, share: float) -> float | None:
        """The first metric; None if the trial did not come that far."""

    @abstractmethod
    def name(self, number: int) -> str:
        """Of a trial, in messages."""

    def warnings(self, chosen: Flat) -> list[str]:
        return []

    @property
    def failed(self) -> bool:
        """A trial that diverges is evidence about its values. One that fails might have been the best."""
        return any(trial.failed for trial in self.trials.values())

    def due(self) -> Iterator[list[tuple[int, Flat, float]]]:
        """Of each round, the trials that have yet to come as far as it asks. A failure ends them."""
        for values, share in self.rounds():
            reached = {number for number, trial in self.trials.items() if trial.share >= share}
            if left := [(number, own, share) for number, own in values.items() if number not in reached]:
                yield left
            if self.failed:
                return

    def tell(self, number: int, values: Flat, share: float, run: StoredRun) -> None:
        if self.failed:  # and so this one was not run
            return
        self.runs[number], record = run, run.record
        failure = failure_of(record) if has_failed(record, share) else ""
        score = None if failure else self.score(record, share)
        diverged = score is None and not failure
        self.trials[number] = Trial(
            values=values, score=score, run=record.id, share=share, diverged=diverged, failure=failure
        )

    def outcome(self) -> Tuning:
        numbers = sorted(self.trials)
        best = None if self.best is None else numbers.index(self.best)
        return Tuning(space=self.space, trials=[self.trials[n] for n in numbers], best=best, kind=self.kind)
