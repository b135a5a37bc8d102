"""Carries runs out one after another in this process, and says how each ended."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from seqarena.runs.folder import RunFolder, StoredRun, placed
from seqarena.runs.outcome import RAN_OUT_OF_MEMORY, failure_of, has_failed, outcome
from seqarena.runs.record import RunRecord
from seqarena.study.planning.planner import Plan
from seqarena.study.recording import first_record
from seqarena.study.request import Request
from seqarena.study.run import train_run
from seqarena.training.runtime.distributed import DistContext
from seqarena.utils.console import note, progress

SEARCHING = "searching the learning rate"


class PendingRun(NamedTuple):
    plan: Plan
    seed: int
    which: str
    """Such as "seed 2"."""
    until: float = 1.0
    """The share of its budget after which a trial pauses."""

    @property
    def entrant(self) -> tuple[object, ...]:
        """In one table: a layer that is too slow at one point of a sweep may do well at another."""
        plan = self.plan
        return plan.label, plan.task_name, plan.found.reference, plan.setup.sweep


class Runner:
    def __init__(self, request: Request, device: torch.device, dist: DistContext, total: int) -> None:
        self.request, self.device, self.dist, self.total = request, device, dist, total
        self._numbered, self._forced = 0, set[RunFolder]()
        self._reserved: dict[RunFolder, RunRecord] = {}
        self._ended: dict[tuple[object, ...], str] = {}

    def run_all(self, pending: Sequence[PendingRun]) -> list[StoredRun]:
        runs = []
        for each in pending:
            runs.append(self.run_here(each, title := self.title(each)))
            self.announce(title, runs[-1])
        return runs

    def run_trials(self, pending: Sequence[PendingRun]) -> list[StoredRun]:
        """Those of the search of the rate, which are too many and too short to announce."""
        runs = []
        with progress(SEARCHING, len(pending)) as bar:
            for each in pending:
                runs.append(self.run_here(each, f"{each.plan.title}, {each.which}"))
                bar.advance()
        return runs

    def record(self, pending: PendingRun) -> RunRecord:
        """Two entrants may differ in nothing but their code, so each keeps the folder that it is given."""
        first, out = first_record(pending.plan, pending.seed, self.device), self.out(pending)
        record = self.dist.on_main(lambda: placed(first, out, self._reserved))
        self._reserved[RunFolder.of(out, record)] = record
        return record

    def run_here(self, pending: PendingRun, title: str) -> StoredRun:
        record, out, request = self.record(pending), self.out(pending), self.request
        self.discard_if_forced(folder := RunFolder.of(out, record))
        if cause := self.cause_to_forgo(pending):
            finished = self.dist.on_main(lambda: folder.finished(pending.until))
            if finished is None or _failed_search(pending):
                return self._forgo(folder, record, cause, store=finished is None and not record.setup.is_trial)
        run = train_run(
            pending.plan,
            record,
            out,
            self.device,
            title,
            not request.force,
            request.tensorboard,
            self.dist,
            until=pending.until,
        )
        self.heed(pending, run.record)
        return run

    def heed(self, pending: PendingRun, record: RunRecord) -> None:
        """A hang ends its entrant in that table. So does a trial that keeps failing, which the search cannot spare."""
        if has_failed(record, pending.until) and (record.hung or record.setup.is_trial):
            self._ended.setdefault(pending.entrant, f"{pending.which} {failure_of(record)}")

    def cause_to_forgo(self, pending: PendingRun) -> str | None:
        return _failed_search(pending) or self._ended.get(pending.entrant)

    def _forgo(self, folder: RunFolder, record: RunRecord, cause: str, store: bool) -> StoredRun:
        """A stored record keeps the entrant in reports, with the cause."""
        status = "out_of_memory" if cause.endswith(RAN_OUT_OF_MEMORY) else "failed"
        record = record.updated(status=status, message=f"not run, since {cause}")
        if store and self.dist.is_main:
            with folder.claimed():
                folder.write(record)
        return StoredRun(folder, record)

    def discard_if_forced(self, folder: RunFolder) -> None:
        """Once, since a trial is asked for again when it goes on."""
        if self.request.force and folder not in self._forced:
            self._forced.add(folder)
            self.dist.on_main(folder.discard)

    def out(self, pending: PendingRun) -> Path:
        return self.request.out / "trials" if pending.plan.setup.is_trial else self.request.out

    def title(self, pending: PendingRun) -> str:
        self._numbered += 1
        return f"[{self._numbered}/{self.total}] " * (self.total > 1) + f"{pending.plan.title}, {pending.which}"

    def announce(self, title: str, run: StoredRun) -> None:
        if self.total > 1:
            note(f"{title}: {outcome(run.record)}")


def _failed_search(pending: PendingRun) -> str | None:
    tuning = pending.plan.setup.tuning
    return tuning.failure if tuning else None
