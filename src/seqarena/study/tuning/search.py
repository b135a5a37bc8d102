"""What a search is: it asks for trials in rounds, is shown their records, and names the best.

A trial is an ordinary run. A search decides from the records alone, so a repeated command asks for the same trials,
finds those that have come far enough, and goes on from there. No other state is kept.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping
from typing import ClassVar, Literal

from seqarena.core.overrides import Flat
from seqarena.runs.record import RunRecord
from seqarena.study.planning.planner import Plan

Rounds = Generator[tuple[dict[int, Flat], float], Mapping[int, RunRecord], int | None]
"""Yields trials' values by number, with the share of the budget to reach. Returns the best, if any has a score."""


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

    @abstractmethod
    def rounds(self) -> Rounds:
        """It is shown trials that have diverged, which is evidence about their values, but none that has failed."""

    @abstractmethod
    def score(self, record: RunRecord, share: float) -> float | None:
        """The first metric; None if the trial did not come that far."""

    @abstractmethod
    def name(self, number: int) -> str:
        """Of a trial, in messages."""

    def warnings(self, chosen: Flat) -> list[str]:
        return []


def sign_of(record: RunRecord) -> int:
    """Makes lower scores the better ones."""
    return -1 if record.scoring.higher_is_better else 1
