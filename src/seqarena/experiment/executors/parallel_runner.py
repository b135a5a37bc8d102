"""Hands runs to an executor's workers, sends a lost one out again, and shows the progress of them all."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch

from seqarena.experiment.config import ExperimentConfig
from seqarena.experiment.executors.base import Executor, ExecutorConfig
from seqarena.experiment.executors.code_snapshot import snapshot_code
from seqarena.experiment.executors.job import OPEN, Job, JobResult
from seqarena.experiment.executors.runner import SEARCHING, PendingRun, Runner
from seqarena.runs.folder import RunFolder, StoredRun
from seqarena.runs.record import FINAL
from seqarena.training.runtime.distributed import SINGLE_PROCESS
from seqarena.training.runtime.interruption import deferred_interrupts
from seqarena.utils.console import note, progress, warn
from seqarena.utils.errors import InputError, SeqarenaError, describe

ATTEMPTS = 3

_SECONDS_TO_SAVE = 60.0
_VARIABLES = ("SEQARENA_DATA", "SEQARENA_CACHE", "SEQARENA_OFFLINE")


class WorkerLost(SeqarenaError):
    pass


class ParallelRunner(Runner):
    def __init__(
        self, experiment: ExperimentConfig, executor_config: ExecutorConfig, device: torch.device, total: int
    ) -> None:
        super().__init__(experiment, device, SINGLE_PROCESS, total)
        self._executor_config, self._finished = executor_config, 0
        # Only its owner may write to it, since Slurm's jobs are pickled there.
        self._job_dir = Path(tempfile.mkdtemp(prefix=".workers-", dir=experiment.out)).absolute()
        (self._job_dir / OPEN).touch()

    @cached_property
    def _executor(self) -> Executor:
        return self._executor_config.start(self.experiment.options.device, self._job_dir)

    def close(self) -> None:
        if "_executor" in vars(self):
            self._executor.close()
        shutil.rmtree(self._job_dir, ignore_errors=True)

    def run_all(self, pending: Sequence[PendingRun]) -> list[StoredRun]:
        return self._run(pending, [self._job(each, self.title(each)) for each in pending], announces=True)

    def run_trials(self, pending: Sequence[PendingRun]) -> list[StoredRun]:
        jobs = [self._job(each, f"{each.plan.title}, {each.which}") for each in pending]
        return self._run(pending, jobs, announces=False)

    def _run(self, pending: Sequence[PendingRun], jobs: Sequence[Job], announces: bool) -> list[StoredRun]:
        due: dict[str, Job] = {}  # two entrants may be the same run
        for job in jobs:
            self.discard_if_forced(folder := self._folder(job))
            if folder.finished(job.until) is None:
                due.setdefault(job.record.id, job)
        if announces:
            self._finished += len(jobs) - len(due)
        if due:
            self._run_jobs(list(due.values()), announces)
        return [
            self._collect(each, job, due.get(job.record.id), announces) for each, job in zip(pending, jobs, strict=True)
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
        return RunFolder.of(self.experiment.out / job.out.relative_to(self.experiment.out.absolute()), job.record)

    def _stored(self, job: Job) -> StoredRun:
        return StoredRun(self._folder(job), self._folder(job).read())

    def _job(self, pending: PendingRun, title: str) -> Job:
        plan, options, copies = pending.plan, self.experiment.options, self._job_dir / "code"
        used = [file for each in plan.architecture.dependencies for file in each.files]
        model, model_homes = (None, []) if plan.start else snapshot_code(plan.architecture.reference, copies, used)
        task, task_homes = snapshot_code(plan.found.reference, copies)
        copied = replace(plan.spec, model=model or plan.spec.model, task=task or plan.spec.task)
        return Job(
            [plan.spec, copied] if model or task else [plan.spec], self.record(pending), title,
            self.out(pending).absolute(), self._job_dir, options.device, self.experiment.timeout, not options.force,
            options.tensorboard, Path.cwd(),
            [*(sys.path if self._executor_config.is_here else ()), *map(str, model_homes + task_homes)],
            {name: os.environ[name] for name in _VARIABLES if name in os.environ}, pending.until,
        )  # fmt: skip

    def _run_jobs(self, jobs: Sequence[Job], announces: bool) -> None:
        threads = ThreadPoolExecutor(self._executor.slots)
        pending = {threads.submit(self._submit, self._executor, job): job for job in jobs}
        name, total, finished = ("runs", self.total, self._finished) if announces else (SEARCHING, len(jobs), 0)
        try:
            with deferred_interrupts() as stop_if_asked, progress(name, total, finished) as bar:
                while pending:
                    stop_if_asked()
                    for future in wait(pending, 0.5, FIRST_COMPLETED).done:
                        self._on_done(job := pending.pop(future), future)
                        finished += 1
                        if announces:
                            self._finished += 1
                            self.announce(job.title, self._stored(job))
                    shares = [_share(job) for future, job in pending.items() if future.running()]
                    bar.status = f"{finished} of {total} finished, {len(shares)} under way"
                    bar.advance(max(0.0, finished + sum(shares) - bar.done))
        except BaseException:
            (self._job_dir / OPEN).unlink(missing_ok=True)
            threads.shutdown(wait=False, cancel_futures=True)
            if started := [
                future for future, job in pending.items() if future.running() and job.progress_file.exists()
            ]:
                note("Waiting for the workers to save their checkpoints")
                wait(started, _SECONDS_TO_SAVE)
            raise
        threads.shutdown()

    def _on_done(self, job: Job, future: "Future[JobResult]") -> None:
        try:
            for message in future.result().messages:
                note(message)
        except WorkerLost as error:
            folder = RunFolder.of(job.out, job.record)
            with folder.claimed(_SECONDS_TO_SAVE):
                if folder.finished(job.until) is None:
                    folder.write(job.record.updated(status="failed", message=str(error)))

    def _submit(self, executor: Executor, job: Job) -> JobResult:
        """A worker that saved and stopped, as on a pre-emption, has lost nothing and costs no attempt."""
        losses = 0
        while (self._job_dir / OPEN).exists():
            cause = "it ended without a word"
            job.result_file.unlink(missing_ok=True)
            try:
                executor.call(job)
            except SeqarenaError:
                raise
            except Exception as error:  # each engine has its own kinds
                cause = describe(getattr(error, "cause", None) or error).removeprefix("ChildProcessError: ")[:300]
            result = _await(job.result_file, executor.file_delay_seconds)
            if result is None:
                if (losses := losses + 1) == ATTEMPTS:
                    raise WorkerLost(f"its worker was lost {ATTEMPTS} times: {cause}")
                if (self._job_dir / OPEN).exists():
                    warn(f"{job.title}: its worker was lost ({cause}); going on from the last checkpoint.")
            elif result.error is not None:
                raise (InputError if result.bad_input else SeqarenaError)(result.error)
            elif not result.stopped:
                return result
        return JobResult(stopped=True)


def _await(path: Path, seconds: float) -> JobResult | None:
    deadline = time.monotonic() + seconds
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.2)
    return JobResult.model_validate_json(path.read_bytes()) if path.exists() else None


def _share(job: Job) -> float:
    with suppress(OSError, ValueError):
        return float(job.progress_file.read_text())
    return 0.0
