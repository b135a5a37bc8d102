"""An executor's workers and the folder through which they answer. Work that is lost is sent out again."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

from seqarena.core.model import ModelSpec
from seqarena.runs.folder import OUT_FIX
from seqarena.study.entrant import Entrant
from seqarena.study.executors.base import Executor, ExecutorConfig
from seqarena.study.executors.code_snapshot import snapshot_code
from seqarena.study.executors.job import OPEN, JobResult, Surroundings, hang_log
from seqarena.study.request import Request
from seqarena.tasks.resolve import FoundTask
from seqarena.utils.console import warn
from seqarena.utils.errors import SeqarenaError, describe
from seqarena.utils.files import require_writable
from seqarena.utils.watchdog import about_hang

ATTEMPTS = 3

_VARIABLES = ("SEQARENA_DATA", "SEQARENA_CACHE", "SEQARENA_OFFLINE")


class WorkerLost(SeqarenaError):
    pass


class WorkerHung(WorkerLost):
    """It would hang again, so the work is not sent out again."""


class Work(Protocol):
    @property
    def title(self) -> str: ...

    @property
    def result_file(self) -> Path: ...

    def __call__(self) -> None: ...


class Workers:
    """Nothing is started or written until it is needed."""

    def __init__(self, request: Request, executor_config: ExecutorConfig) -> None:
        self._request, self._config = request, executor_config

    @cached_property
    def job_dir(self) -> Path:
        """Only its owner may write to it, since Slurm's jobs are pickled there."""
        require_writable(self._request.out, OUT_FIX)
        folder = Path(tempfile.mkdtemp(prefix=".workers-", dir=self._request.out)).absolute()
        (folder / OPEN).touch()
        return folder

    @cached_property
    def executor(self) -> Executor:
        return self._config.start(self._request.device, self.job_dir)

    def close(self) -> None:
        if "executor" in vars(self):
            self.executor.close()
        if "job_dir" in vars(self):
            shutil.rmtree(self.job_dir, ignore_errors=True)

    def copied(self, spec: Entrant, architecture: ModelSpec | None, found: FoundTask) -> tuple[Entrant, list[Path]]:
        """With a snapshot of the user's code, and the folders that it is imported from."""
        used = [file for each in (architecture.dependencies if architecture else ()) for file in each.files]
        model, model_homes = snapshot_code(
            architecture.reference if architecture else None, self.job_dir / "code", used
        )
        task, task_homes = snapshot_code(found.reference, self.job_dir / "code")
        return replace(spec, model=model or spec.model, task=task or spec.task), model_homes + task_homes

    def surroundings(self, homes: Sequence[Path]) -> Surroundings:
        return Surroundings(
            self.job_dir, self._config.workers_device(self._request.device), self._request.timeout,
            Path.cwd(), [*(sys.path if self._config.is_here else ()), *map(str, homes)],
            {name: os.environ[name] for name in _VARIABLES if name in os.environ},
        )  # fmt: skip

    def submit(self, work: Work) -> JobResult:
        """A worker that saved and stopped, as on a pre-emption, has lost nothing and costs no attempt."""
        losses, executor = 0, self.executor
        while (self.job_dir / OPEN).exists():
            cause = "it ended without a word"
            work.result_file.unlink(missing_ok=True)
            try:
                executor.call(work)
            except SeqarenaError:
                raise
            except Exception as error:  # each engine has its own kinds
                cause = describe(getattr(error, "cause", None) or error).removeprefix("ChildProcessError: ")[:300]
            result = _await(work.result_file, executor.file_delay_seconds)
            if result is None:
                if (log := hang_log(work.result_file)).exists() and log.stat().st_size:
                    raise WorkerHung(about_hang(self._request.timeout))
                if (losses := losses + 1) == ATTEMPTS:
                    raise WorkerLost(f"its worker was lost {ATTEMPTS} times: {cause}")
                if (self.job_dir / OPEN).exists():
                    warn(f"{work.title}: its worker was lost ({cause}); going on from the last checkpoint.")
            else:
                result.raise_its_error()
                if not result.stopped:
                    return result
        return JobResult(stopped=True)


def _await(path: Path, seconds: float) -> JobResult | None:
    deadline = time.monotonic() + seconds
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.2)
    return JobResult.model_validate_json(path.read_bytes()) if path.exists() else None
