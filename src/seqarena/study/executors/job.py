"""What a worker is sent. It answers through files in a shared folder, so every executor is heard the same way."""

import os
import signal
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel

from seqarena.runs.record import RunRecord
from seqarena.study.entrant import Entrant
from seqarena.study.planning.limits import require_room
from seqarena.study.planning.planner import Plan, make_plan
from seqarena.study.recording import first_record
from seqarena.study.run import train_run
from seqarena.training.runtime.devices import choose_device, computing_on, environment
from seqarena.utils import console
from seqarena.utils.allocator import keep_large_blocks
from seqarena.utils.errors import CheckFailed, InputError, SeqarenaError
from seqarena.utils.files import write_text
from seqarena.utils.watchdog import WATCHDOG

OPEN = "open"
"""A file in the job folder. Its removal asks every worker to save and stop."""

_SECONDS_BETWEEN_REPORTS = 1.0
_SECONDS_FOR_A_LOCK = 60.0  # the worker of a node that has died may hold it a little longer
_MOST_PLANS = 12
_PLANS: dict[str, Plan] = {}
"""A worker's latest for each entrant, whose data and checks serve its next run too."""


def hang_log(result_file: Path) -> Path:
    """It stays empty, unless the watchdog ends the worker."""
    return result_file.with_suffix(".hang")


class JobResult(BaseModel):
    messages: list[str] = []
    error: str | None = None
    bad_input: bool = False
    check_failed: bool = False
    stopped: bool = False
    answers: dict[str, Any] = {}
    """What a vetting has measured."""

    def raise_its_error(self) -> None:
        if self.error is not None:
            raise (CheckFailed if self.check_failed else InputError if self.bad_input else SeqarenaError)(self.error)


@dataclass(frozen=True)
class Surroundings:
    """What a worker takes over from the command."""

    job_dir: Path
    device: str | None
    timeout: float
    directory: Path
    paths: Sequence[str]
    variables: Mapping[str, str]

    def perform(
        self, work: Callable[[torch.device], dict[str, Any] | None], report: Callable[[console.Bar], None], file: Path
    ) -> None:
        """How it ended is written to `file`."""
        if not self.job_dir.is_dir():
            raise FileNotFoundError(f"it cannot see {self.job_dir.parent}; give --out a folder that all nodes share")
        keep_large_blocks()
        os.environ.update(self.variables)
        with suppress(OSError):
            os.chdir(self.directory)
        sys.path += [path for path in self.paths if path not in sys.path]
        WATCHDOG.timeout = self.timeout
        if signal.getsignal(signal.SIGINT) != signal.default_int_handler:  # a batch job starts with it ignored
            signal.signal(signal.SIGINT, signal.default_int_handler)
        result = JobResult()
        try:
            with (
                hang_log(file).open("w", encoding="utf-8") as WATCHDOG.hang_log,
                console.relayed(result.messages.append, report),
                redirect_stdout(sys.stderr),
                computing_on(device := choose_device(self.device)),
            ):
                result.answers = work(device) or {}
        except SeqarenaError as error:
            result.error, result.bad_input = str(error), isinstance(error, InputError)
            result.check_failed = isinstance(error, CheckFailed)
        except KeyboardInterrupt:
            result.stopped = True
        write_text(file, result.model_dump_json())


@dataclass(frozen=True)
class Job:
    entrants: Sequence[Entrant]
    """As the user gave it, and then perhaps with a snapshot of their code."""
    record: RunRecord
    title: str
    out: Path
    surroundings: Surroundings
    reuse: bool
    tensorboard: bool
    until: float = 1.0

    @property
    def job_dir(self) -> Path:
        return self.surroundings.job_dir

    @property
    def result_file(self) -> Path:
        return self.job_dir / f"{self.record.id}.json"

    @property
    def progress_file(self) -> Path:
        return self.job_dir / f"{self.record.id}.progress"

    def __call__(self) -> None:
        self.surroundings.perform(self._perform, self._reporter(), self.result_file)

    def _reporter(self) -> Callable[[console.Bar], None]:
        due = 0.0

        def report(bar: console.Bar) -> None:
            nonlocal due
            if time.monotonic() < due:
                return
            due = time.monotonic() + _SECONDS_BETWEEN_REPORTS
            if not (self.job_dir / OPEN).exists():
                due = float("inf")
                signal.raise_signal(signal.SIGINT)
            elif bar.description == self.title and bar.total:
                with suppress(OSError):
                    self.progress_file.write_text(str(bar.done / bar.total))

        return report

    def _perform(self, device: torch.device) -> None:
        plan = self._plan(device)
        require_room(plan, device)
        record = self.record.updated(environment=environment(device, plan.recipe.tf32))
        train_run(
            plan, record, self.out, device, self.title, self.reuse, self.tensorboard, wait=_SECONDS_FOR_A_LOCK,
            until=self.until,
        )  # fmt: skip

    def _plan(self, device: torch.device) -> Plan:
        record = self.record
        entrant = str((self.job_dir, record.label, self.entrants[0].as_layer, record.task_reference, record.spec.task))
        for entrant in self.entrants:
            try:
                plan = make_plan(entrant, device, _PLANS.pop(entrant, None))
            except InputError:
                if entrant is self.entrants[-1]:
                    raise
            else:
                own = first_record(plan, record.spec.seed, device).at_revision(record.spec.revision)
                if own.spec.id == record.spec.id and own.code and record.code and own.code.agrees_with(record.code):
                    _PLANS[entrant] = plan
                    if len(_PLANS) > _MOST_PLANS:
                        del _PLANS[next(iter(_PLANS))]
                    return plan
        raise InputError(
            f"A worker finds other data or code for {self.title} than this command did. Give all nodes the same "
            "seqarena and --data-dir, and keep a layer in a file."
        )
