"""What a search is: it asks for trials in rounds, is shown their records, and names the best.

A trial is an ordinary run. A search decides from the records alone, so a repeated command asks for the same trials,
finds those that have finished, and goes on from there. No other state is kept.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Literal

from seqarena.core.overrides import Flat
from seqarena.runs.folder import StoredRun
from seqarena.runs.outcome import failure_of, has_failed
from seqarena.runs.setup import Trial, Tuning
from seqarena.study.planning.planner import Plan

Round = dict[int, Flat]
"""Trials' values, by number."""


class Search(ABC):
    """Of one entrant, on validation alone."""

    kind: ClassVar[Literal["rate", "wide"]]

    def __init__(self, plan: Plan, space: dict[str, str], full_runs: int) -> None:
        self.plan = plan
        self.space = space
        """Each field's range, in words."""
        self.full_runs = full_runs
        """The fewest trials that it takes."""
        self.runs: dict[int, StoredRun] = {}
        self.trials: dict[int, Trial] = {}
        self.best: int | None = None

    @abstractmethod
    def rounds(self) -> Iterator[Round]:
        """Reads each round's outcome from `runs`, and in the end sets `best`, if any trial has a score."""

    @abstractmethod
    def name(self, number: int) -> str:
        """Of a trial, in messages."""

    def is_repeat(self, number: int) -> bool:
        """Whether a trial has the values of an earlier one, and a second seed."""
        return False

    def warnings(self, chosen: Flat) -> list[str]:
        return []

    @property
    def failed(self) -> bool:
        """A trial that diverges is evidence about its values. One that fails might have been the best."""
        return any(trial.failed for trial in self.trials.values())

    def due(self) -> Iterator[Round]:
        """A failure ends its rounds."""
        for asked in self.rounds():
            yield asked
            if self.failed:
                return

    def tell(self, number: int, values: Flat, run: StoredRun) -> None:
        if self.failed:  # and so this one was not run
            return
        self.runs[number], record = run, run.record
        failure = failure_of(record) if has_failed(record) else ""
        score = record.result.metrics[record.scoring.metric] if record.result else None
        diverged = score is None and not failure
        self.trials[number] = Trial(
            values=values, score=score, run=record.id, diverged=diverged, failure=failure,
            is_repeat=self.is_repeat(number),
        )  # fmt: skip

    def outcome(self) -> Tuning:
        numbers = sorted(self.trials)
        best = None if self.best is None else numbers.index(self.best)
        return Tuning(space=self.space, trials=[self.trials[n] for n in numbers], best=best, kind=self.kind)
