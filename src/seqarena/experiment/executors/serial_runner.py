"""Carries runs out one after another in this process, and says how each ended."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from seqarena.experiment.config import Study
from seqarena.experiment.planning.planner import Plan
from seqarena.experiment.recording import first_record
from seqarena.experiment.run import train_run
from seqarena.experiment.run_spec import Order
from seqarena.runs.folder import RunFolder, StoredRun, placed
from seqarena.runs.outcome import outcome
from seqarena.runs.record import RunRecord
from seqarena.training.runtime.distributed import Team
from seqarena.utils.console import note, progress

SEARCHING = "searching the learning rate"


class Wanted(NamedTuple):
    order: Order
    plan: Plan
    seed: int
    which: str
    """Such as "seed 2"."""
    until: float = 1.0
    """The share of its budget after which a trial pauses."""


class Runner:
    def __init__(self, study: Study, device: torch.device, team: Team, total: int) -> None:
        self.study, self.device, self.team, self.total = study, device, team, total
        self._numbered, self._forced = 0, set[RunFolder]()
        self._reserved: dict[RunFolder, RunRecord] = {}

    def run_all(self, wanted: Sequence[Wanted]) -> list[StoredRun]:
        runs = []
        for each in wanted:
            runs.append(self.run_here(each, title := self.title(each)))
            self.announce(title, runs[-1])
        return runs

    def run_trials(self, wanted: Sequence[Wanted]) -> list[StoredRun]:
        """Those of the search of the rate, which are too many and too short to announce."""
        runs = []
        with progress(SEARCHING, len(wanted)) as bar:
            for each in wanted:
                runs.append(self.run_here(each, f"{each.plan.title}, {each.which}"))
                bar.advance()
        return runs

    def record(self, wanted: Wanted) -> RunRecord:
        """Two entrants may differ in nothing but their code, so each keeps the folder that it is given."""
        first, out = first_record(wanted.plan, wanted.seed, self.device), self.out(wanted)
        record = self.team.by_leader(lambda: placed(first, out, self._reserved))
        self._reserved[RunFolder.of(out, record.spec)] = record
        return record

    def run_here(self, wanted: Wanted, title: str) -> StoredRun:
        record, out, study = self.record(wanted), self.out(wanted), self.study
        self.discard_if_forced(RunFolder.of(out, record.spec))
        return train_run(
            wanted.plan,
            record,
            out,
            self.device,
            title,
            not study.force,
            study.tensorboard,
            self.team,
            until=wanted.until,
        )

    def discard_if_forced(self, folder: RunFolder) -> None:
        """Once, since a trial is asked for again when it goes on."""
        if self.study.force and folder not in self._forced:
            self._forced.add(folder)
            self.team.by_leader(folder.discard)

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
