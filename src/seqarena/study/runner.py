"""Carries a study's runs out, in this process or on workers, and says how each ended."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import torch

from seqarena.runs.folder import RunFolder, StoredRun, placed
from seqarena.runs.outcome import RAN_OUT_OF_MEMORY, failure_of, has_failed, outcome
from seqarena.runs.record import RunRecord
from seqarena.study.executors.errand import Answer
from seqarena.study.executors.remote_run import remote_run
from seqarena.study.executors.workers import SECONDS_FOR_A_LOCK, Workers
from seqarena.study.live_runs import LiveRuns
from seqarena.study.planning.planner import Plan
from seqarena.study.planning.workload import rough_seconds
from seqarena.study.recording import first_record
from seqarena.study.request import Request
from seqarena.study.run import Run
from seqarena.training.runtime.distributed import DistContext
from seqarena.utils.console import Bar, note, progress

_SECONDS_TO_START_WORKERS = 3.0


@dataclass(frozen=True, eq=False)
class PendingRun:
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
    def __init__(
        self, request: Request, device: torch.device, dist: DistContext, workers: Workers | None, total: int
    ) -> None:
        self.request, self.device, self.dist = request, device, dist
        self._workers, self._live = workers, LiveRuns()
        self._total, self._numbered = total, 0
        self._reserved: dict[RunFolder, RunRecord] = {}
        self._ended: dict[tuple[object, ...], str] = {}

    def run_all(self, pending: Sequence[PendingRun], bar: Bar | None = None) -> list[StoredRun]:
        """With a bar, they advance that. Without one, each is numbered and announced."""
        runs: Iterable[tuple[PendingRun, Run]] = ((each, self._run(each, bar is None)) for each in pending)
        stored: dict[PendingRun, StoredRun] = {}
        if self._workers:
            runs = list(runs)
            if runs and self._starts_here(self._workers, runs):
                each, run = runs[0]
                with self._workers.standing_in():
                    stored[each] = self._live.advance(run, each.until)
                self._live.release()  # a worker goes on with it
                self._heed(each, run.title, stored[each].record, bar)
                if bar:
                    bar.advance()
            while due := self._due((each, run) for each, run in runs if each not in stored):
                stored |= self._send(self._workers, due, bar)
        for each, run in runs:
            if each not in stored:  # with workers, nothing is left to train, but a record learns who asks for it
                stored[each] = self._forgone(each, run) or self._live.advance(run, each.until)
                self._heed(each, run.title, stored[each].record, bar)
                if bar:
                    bar.advance()
        return [stored[each] for each in pending]

    def _run(self, pending: PendingRun, is_numbered: bool) -> Run:
        """Two entrants may differ in nothing but their code, so each keeps the folder that it is given."""
        plan, request = pending.plan, self.request
        out = request.out / "trials" if plan.setup.is_trial else request.out
        record = self.dist.on_main(partial(placed, first_record(plan, pending.seed, self.device), out, self._reserved))
        folder = RunFolder.of(out, record)
        if request.force and folder not in self._reserved:  # once, since a trial is asked for again when it goes on
            self.dist.on_main(folder.discard)
        self._reserved[folder] = record
        self._numbered += is_numbered
        number = f"[{self._numbered}/{self._total}] " * (is_numbered and self._total > 1)
        title = f"{number}{plan.title}, {pending.which}"
        return Run(plan, record, folder, self.device, title, self.dist, not request.force, request.tensorboard)

    def _starts_here(self, workers: Workers, runs: Sequence[tuple[PendingRun, Run]]) -> bool:
        """A first trial that is shorter than the start of workers, whom nobody asked for, does not wait for them.

        Only a worker's death is survived. So there must be no other entrant to lose, and a second attempt goes to them.
        """
        first, run = runs[0]
        is_free = self.request.executor is None and self.device.type == "cpu" and not workers.have_started
        is_brief = first.until < 1 and rough_seconds(first.plan) * first.until < _SECONDS_TO_START_WORKERS
        is_alone = all(each.plan.label == first.plan.label for each, _ in runs)
        return is_free and is_brief and is_alone and not run.folder.has_record

    def _due(self, runs: Iterable[tuple[PendingRun, Run]]) -> list[tuple[PendingRun, Run]]:
        """Those that need training, but one for each folder: two entrants may be the same run."""
        due: dict[RunFolder, tuple[PendingRun, Run]] = {}
        for each, run in runs:
            if run.folder not in due and not self._cause_to_forgo(each) and run.folder.finished(each.until) is None:
                due[run.folder] = each, run
        return list(due.values())

    def _send(
        self, workers: Workers, due: Sequence[tuple[PendingRun, Run]], bar: Bar | None
    ) -> dict[PendingRun, StoredRun]:
        """One whose entrant ends while it waits for a worker is left out."""
        stored: dict[PendingRun, StoredRun] = {}

        def receive(place: int, answer: Answer) -> None:
            each, run = due[place]
            if answer.lost:
                with run.folder.claimed(SECONDS_FOR_A_LOCK):
                    if run.folder.finished(each.until) is None:
                        run.folder.write(run.record.updated(status="failed", message=answer.lost, hung=answer.hung))
            record = run.folder.read().updated(label=run.record.label, setup=run.record.setup)
            stored[each] = StoredRun(run.folder, record)
            self._heed(each, run.title, record, bar)

        errands = [remote_run(run, each.until, workers) for each, run in due]
        with nullcontext(bar) if bar else progress("runs", self._total, self._numbered - len(due)) as shown:
            workers.perform_all(errands, shown, receive, lambda place: not self._cause_to_forgo(due[place][0]))
        return stored

    def _heed(self, pending: PendingRun, title: str, record: RunRecord, bar: Bar | None) -> None:
        """A hang ends its entrant in that table. So does a trial that keeps failing, which the search cannot spare."""
        if has_failed(record, pending.until) and (record.hung or record.setup.is_trial):
            self._ended.setdefault(pending.entrant, f"{pending.which} {failure_of(record)}")
        if bar is None and self._total > 1:
            note(f"{title}: {outcome(record)}")

    def _cause_to_forgo(self, pending: PendingRun) -> str | None:
        return _failed_search(pending) or self._ended.get(pending.entrant)

    def _forgone(self, pending: PendingRun, run: Run) -> StoredRun | None:
        """A stored record keeps the entrant in reports, with the cause."""
        if (cause := self._cause_to_forgo(pending)) is None:
            return None
        finished = self.dist.on_main(partial(run.folder.finished, pending.until))
        if finished is not None and not _failed_search(pending):
            return None
        status = "out_of_memory" if cause.endswith(RAN_OUT_OF_MEMORY) else "failed"
        record = run.record.updated(status=status, message=f"not run, since {cause}")
        if finished is None and not record.setup.is_trial and self.dist.is_main:
            with run.folder.claimed():
                run.folder.write(record)
        return StoredRun(run.folder, record)


def _failed_search(pending: PendingRun) -> str | None:
    tuning = pending.plan.setup.tuning
    return tuning.failure if tuning else None
