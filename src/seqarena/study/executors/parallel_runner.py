"""Hands runs to an executor's workers, and shows the progress of them all."""

from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import suppress

import torch

from seqarena.runs.folder import RunFolder, StoredRun
from seqarena.runs.record import FINAL
from seqarena.study.executors.job import OPEN, Job
from seqarena.study.executors.runner import SEARCHING, PendingRun, Runner
from seqarena.study.executors.workers import WorkerHung, WorkerLost, Workers
from seqarena.study.request import Request
from seqarena.training.runtime.distributed import SINGLE_PROCESS
from seqarena.training.runtime.interruption import deferred_interrupts
from seqarena.utils.console import note, progress

_SECONDS_TO_SAVE = 60.0


class ParallelRunner(Runner):
    def __init__(self, request: Request, workers: Workers, device: torch.device, total: int) -> None:
        super().__init__(request, device, SINGLE_PROCESS, total)
        self._workers, self._finished = workers, 0

    def run_all(self, pending: Sequence[PendingRun]) -> list[StoredRun]:
        return self._run(pending, [self._job(each, self.title(each)) for each in pending], announces=True)

    def run_trials(self, pending: Sequence[PendingRun]) -> list[StoredRun]:
        jobs = [self._job(each, f"{each.plan.title}, {each.which}") for each in pending]
        return self._run(pending, jobs, announces=False)

    def _run(self, pending: Sequence[PendingRun], jobs: Sequence[Job], announces: bool) -> list[StoredRun]:
        due: dict[str, Job] = {}  # two entrants may be the same run
        waiting: dict[str, list[PendingRun]] = {}
        for each, job in zip(pending, jobs, strict=True):
            self.discard_if_forced(folder := self._folder(job))
            if folder.finished(job.until) is None and not self.cause_to_forgo(each):
                due.setdefault(job.record.id, job)
                waiting.setdefault(job.record.id, []).append(each)
        if announces:
            self._finished += len(jobs) - len(due)
        sent = self._run_jobs(list(due.values()), waiting, announces) if due else {}
        return [
            self._collect(each, job, sent.get(job.record.id), announces)
            for each, job in zip(pending, jobs, strict=True)
        ]

    def _collect(self, pending: PendingRun, job: Job, sent: Job | None, announces: bool) -> StoredRun:
        """A run that has finished for another job is not trained again, but its record learns of this one."""
        if sent is not None:
            run = self._stored(job)
            if sent is job or run.record.status not in (*FINAL, "paused"):
                return StoredRun(run.folder, run.record.updated(label=job.record.label, setup=job.record.setup))
        run = self.run_here(pending, job.title)
        if announces:
            self.announce(job.title, run)
        return run

    def _folder(self, job: Job) -> RunFolder:
        return RunFolder.of(self.request.out / job.out.relative_to(self.request.out.absolute()), job.record)

    def _stored(self, job: Job) -> StoredRun:
        return StoredRun(self._folder(job), self._folder(job).read())

    def _job(self, pending: PendingRun, title: str) -> Job:
        plan, options = pending.plan, self.request
        copy, homes = self._workers.copied(plan.entrant, None if plan.start else plan.architecture, plan.found)
        return Job(
            [plan.entrant, copy] if homes else [plan.entrant], self.record(pending), title,
            self.out(pending).absolute(),
            self._workers.surroundings(homes), not options.force, options.tensorboard, pending.until,
        )  # fmt: skip

    def _run_jobs(
        self, jobs: Sequence[Job], waiting: Mapping[str, Sequence[PendingRun]], announces: bool
    ) -> dict[str, Job]:
        """Those that were sent, by their runs' ids."""
        threads, sent = ThreadPoolExecutor(self._workers.executor.slots), {}
        pending = {threads.submit(self._send, job, waiting[job.record.id]): job for job in jobs}
        name, total, finished = ("runs", self.total, self._finished) if announces else (SEARCHING, len(jobs), 0)
        try:
            with deferred_interrupts() as stop_if_asked, progress(name, total, finished) as bar:
                while pending:
                    stop_if_asked()
                    for future in wait(pending, 0.5, FIRST_COMPLETED).done:
                        job, messages = pending.pop(future), future.result()
                        finished += 1
                        self._finished += announces
                        if messages is not None:
                            sent[job.record.id] = job
                            for message in messages:
                                note(message)
                            if announces:
                                self.announce(job.title, self._stored(job))
                    shares = [_share(job) for future, job in pending.items() if future.running()]
                    bar.status = f"{finished} of {total} finished, {len(shares)} under way"
                    bar.advance(max(0.0, finished + sum(shares) - bar.done))
        except BaseException:
            (self._workers.job_dir / OPEN).unlink(missing_ok=True)
            threads.shutdown(wait=False, cancel_futures=True)
            if started := [
                future for future, job in pending.items() if future.running() and job.progress_file.exists()
            ]:
                note("Waiting for the workers to save their checkpoints")
                wait(started, _SECONDS_TO_SAVE)
            raise
        threads.shutdown()
        return sent

    def _send(self, job: Job, waiting: Sequence[PendingRun]) -> list[str] | None:
        """The worker's messages, or None if the entrant has ended meanwhile. A hang is heeded before the next job."""
        if all(map(self.cause_to_forgo, waiting)):
            return None
        folder, messages = RunFolder.of(job.out, job.record), []
        try:
            messages = self._workers.submit(job).messages
        except WorkerLost as error:
            with folder.claimed(_SECONDS_TO_SAVE):
                if folder.finished(job.until) is None:
                    hung = isinstance(error, WorkerHung)
                    folder.write(job.record.updated(status="failed", message=str(error), hung=hung))
        for each in waiting if folder.has_record else ():
            self.heed(each, folder.read())
        return messages


def _share(job: Job) -> float:
    with suppress(OSError, ValueError):
        return float(job.progress_file.read_text())
    return 0.0
