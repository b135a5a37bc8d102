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

from seqarena.experiment.config import Study
from seqarena.experiment.executors.base import Executor, Placement
from seqarena.experiment.executors.code_snapshot import ship
from seqarena.experiment.executors.job import OPEN, Answer, Errand
from seqarena.experiment.executors.serial_runner import SEARCHING, Runner, Wanted
from seqarena.runs.folder import RunFolder, StoredRun
from seqarena.runs.record import FINAL
from seqarena.training.runtime.distributed import ALONE
from seqarena.training.runtime.interruption import deferred_interrupts
from seqarena.utils.console import note, progress, warn
from seqarena.utils.errors import InputError, SeqarenaError, describe

ATTEMPTS = 3

_SECONDS_TO_SAVE = 60.0
_VARIABLES = ("SEQARENA_DATA", "SEQARENA_CACHE", "SEQARENA_OFFLINE")


class Lost(SeqarenaError):
    pass


class Dispatcher(Runner):
    def __init__(self, study: Study, placement: Placement, device: torch.device, total: int) -> None:
        super().__init__(study, device, ALONE, total)
        self._placement, self._finished = placement, 0
        # Only its owner may write to it, since Slurm's jobs are pickled there.
        self._mailbox = Path(tempfile.mkdtemp(prefix=".workers-", dir=study.out)).absolute()
        (self._mailbox / OPEN).touch()

    @cached_property
    def _executor(self) -> Executor:
        return self._placement.start(self.study.device, self._mailbox)

    def close(self) -> None:
        if "_executor" in vars(self):
            self._executor.close()
        shutil.rmtree(self._mailbox, ignore_errors=True)

    def run_all(self, wanted: Sequence[Wanted]) -> list[StoredRun]:
        return self._run(wanted, [self._errand(each, self.title(each)) for each in wanted], announces=True)

    def run_trials(self, wanted: Sequence[Wanted]) -> list[StoredRun]:
        errands = [self._errand(each, f"{each.plan.title}, {each.which}") for each in wanted]
        return self._run(wanted, errands, announces=False)

    def _run(self, wanted: Sequence[Wanted], errands: Sequence[Errand], announces: bool) -> list[StoredRun]:
        due: dict[str, Errand] = {}  # two entrants may be the same run
        for errand in errands:
            self.discard_if_forced(folder := self._folder(errand))
            if folder.finished(errand.until) is None:
                due.setdefault(errand.record.id, errand)
        if announces:
            self._finished += len(errands) - len(due)
        if due:
            self._see_through(list(due.values()), announces)
        return [
            self._collect(each, errand, due.get(errand.record.id), announces)
            for each, errand in zip(wanted, errands, strict=True)
        ]

    def _collect(self, wanted: Wanted, errand: Errand, sent: Errand | None, announces: bool) -> StoredRun:
        """A run that has finished for another errand is not trained again, but its record learns of this one."""
        if sent is not None:
            run = self._stored(errand)
            if sent is errand or run.record.status not in (*FINAL, "paused"):
                return StoredRun(run.folder, run.record.updated(label=errand.record.label, setup=errand.record.setup))
        run = self.run_here(wanted, errand.title)
        if announces:
            self.announce(errand.title, run)
        return run

    def _folder(self, errand: Errand) -> RunFolder:
        return RunFolder.of(self.study.out / errand.out.relative_to(self.study.out.absolute()), errand.record.spec)

    def _stored(self, errand: Errand) -> StoredRun:
        return StoredRun(self._folder(errand), self._folder(errand).read())

    def _errand(self, wanted: Wanted, title: str) -> Errand:
        order, plan, study, copies = wanted.order, wanted.plan, self.study, self._mailbox / "code"
        used = [file for each in plan.architecture.dependencies for file in each.files]
        model, model_homes = (None, []) if plan.start else ship(plan.architecture.reference, copies, used)
        task, task_homes = ship(plan.found.reference, copies)
        shipped = [replace(order, model=model or order.model, task=task or order.task)] if model or task else []
        return Errand(
            [order, *shipped], self.record(wanted), title, self.out(wanted).absolute(),
            self._mailbox, study.device, study.timeout, not study.force, study.tensorboard, Path.cwd(),
            [*(sys.path if self._placement.is_here else ()), *map(str, model_homes + task_homes)],
            {name: os.environ[name] for name in _VARIABLES if name in os.environ}, wanted.until,
        )  # fmt: skip

    def _see_through(self, errands: Sequence[Errand], announces: bool) -> None:
        threads = ThreadPoolExecutor(self._executor.slots)
        pending = {threads.submit(self._deliver, self._executor, errand): errand for errand in errands}
        name, total, finished = ("runs", self.total, self._finished) if announces else (SEARCHING, len(errands), 0)
        try:
            with deferred_interrupts() as stop_if_asked, progress(name, total, finished) as bar:
                while pending:
                    stop_if_asked()
                    for future in wait(pending, 0.5, FIRST_COMPLETED).done:
                        self._settle(errand := pending.pop(future), future)
                        finished += 1
                        if announces:
                            self._finished += 1
                            self.announce(errand.title, self._stored(errand))
                    shares = [_share(errand) for future, errand in pending.items() if future.running()]
                    bar.status = f"{finished} of {total} finished, {len(shares)} under way"
                    bar.advance(max(0.0, finished + sum(shares) - bar.done))
        except BaseException:
            (self._mailbox / OPEN).unlink(missing_ok=True)
            threads.shutdown(wait=False, cancel_futures=True)
            if started := [
                future for future, errand in pending.items() if future.running() and errand.progress_file.exists()
            ]:
                note("Waiting for the workers to save their checkpoints")
                wait(started, _SECONDS_TO_SAVE)
            raise
        threads.shutdown()

    def _settle(self, errand: Errand, future: "Future[Answer]") -> None:
        try:
            for message in future.result().messages:
                note(message)
        except Lost as error:
            folder = RunFolder.of(errand.out, errand.record.spec)
            with folder.claimed(_SECONDS_TO_SAVE):
                if folder.finished(errand.until) is None:
                    folder.write(errand.record.updated(status="failed", message=str(error)))

    def _deliver(self, executor: Executor, errand: Errand) -> Answer:
        """A worker that saved and stopped, as on a pre-emption, has lost nothing and costs no attempt."""
        losses = 0
        while (self._mailbox / OPEN).exists():
            cause = "it ended without a word"
            errand.answer_file.unlink(missing_ok=True)
            try:
                executor.call(errand)
            except SeqarenaError:
                raise
            except Exception as error:  # each engine has its own kinds
                cause = describe(getattr(error, "cause", None) or error).removeprefix("ChildProcessError: ")[:300]
            answer = _await(errand.answer_file, executor.mail_seconds)
            if answer is None:
                if (losses := losses + 1) == ATTEMPTS:
                    raise Lost(f"its worker was lost {ATTEMPTS} times: {cause}")
                if (self._mailbox / OPEN).exists():
                    warn(f"{errand.title}: its worker was lost ({cause}); going on from the last checkpoint.")
            elif answer.error is not None:
                raise (InputError if answer.bad_input else SeqarenaError)(answer.error)
            elif not answer.stopped:
                return answer
        return Answer(stopped=True)


def _await(path: Path, seconds: float) -> Answer | None:
    deadline = time.monotonic() + seconds
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.2)
    return Answer.model_validate_json(path.read_bytes()) if path.exists() else None


def _share(errand: Errand) -> float:
    with suppress(OSError, ValueError):
        return float(errand.progress_file.read_text())
    return 0.0
