"""Carries runs out one after another in this process, and says how each ended."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from seqarena.core.console import note
from seqarena.runs.folder import RunFolder, StoredRun
from seqarena.runs.outcome import outcome
from seqarena.study.execution import train_run
from seqarena.study.orders import Order
from seqarena.study.pace import measure_pace
from seqarena.study.planning import Plan
from seqarena.study.recording import first_record
from seqarena.study.study import Study
from seqarena.training.team import Team


class Wanted(NamedTuple):
    order: Order
    plan: Plan
    seed: int
    which: str
    """Such as "seed 2"."""


class Runner:
    def __init__(self, study: Study, device: torch.device, team: Team, total: int) -> None:
        self.study, self.device, self.team, self.total = study, device, team, total
        self._numbered = 0

    def run_all(self, wanted: Sequence[Wanted]) -> list[StoredRun]:
        runs = []
        for each in wanted:
            title, record, study = self.title(each), first_record(each.plan, each.seed, self.device), self.study
            if study.force:
                self.team.by_leader(RunFolder.of(self.out(each), record.spec).discard)
            runs.append(
                train_run(
                    each.plan, record, self.out(each), self.device, title, not study.force, study.tensorboard, self.team
                )
            )
            self.announce(title, runs[-1])
        return runs

    def step_seconds(self, order: Order, plan: Plan, seconds: float) -> float | None:
        """None if it runs out of memory."""
        pace = measure_pace(plan, self.device, seconds, self.team)
        return pace.step_seconds if pace else None

    def close(self) -> None:
        """Ends any workers."""

    def out(self, wanted: Wanted) -> Path:
        return self.study.out / "trials" if wanted.plan.setup.is_trial else self.study.out

    def title(self, wanted: Wanted) -> str:
        self._numbered += 1
        return f"[{self._numbered}/{self.total}] " * (self.total > 1) + f"{wanted.plan.title}, {wanted.which}"

    def announce(self, title: str, run: StoredRun) -> None:
        if self.total > 1:
            note(f"{title}: {outcome(run.record)}")
