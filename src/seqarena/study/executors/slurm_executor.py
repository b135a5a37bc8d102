"""A Slurm job for each run, through submitit. A job that is pre-empted or runs out of time is queued again."""

import shutil
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import submitit

from seqarena.study.executors.base import Executor, ExecutorConfig, chosen_threads
from seqarena.utils.errors import InputError, describe

_JOBS_AT_ONCE = 32
_DEFAULTS = {"name": "seqarena", "timeout_min": 24 * 60}
_SECONDS_BETWEEN_QUERIES = 10.0


class Requeued(submitit.helpers.Checkpointable):  # type: ignore[misc]
    """Called again after a pre-emption, it finds the run's checkpoint."""

    def __call__(self, work: Callable[[], None]) -> None:
        work()


class SlurmExecutor(Executor):
    file_delay_seconds = 5.0

    def __init__(self, executor_config: ExecutorConfig, device: str | None, job_dir: Path) -> None:
        options = dict(executor_config.slurm)
        cluster = options.pop("cluster", "slurm")
        if cluster == "slurm" and shutil.which("sbatch") is None:
            raise InputError("There is no sbatch here. Run this on the cluster's login node, or use --executor local.")
        self.slots, self._queried = executor_config.workers or _JOBS_AT_ONCE, cluster == "slurm"
        self._jobs: set[Any] = set()
        self._lock = threading.Lock()
        try:
            self._executor = submitit.AutoExecutor(job_dir / "slurm", cluster, slurm_max_num_timeout=1000)
            shared = self._executor._valid_parameters()
            named = {key if key in shared else f"slurm_{key}": value for key, value in options.items()}
            self._executor.update_parameters(**{"cpus_per_task": chosen_threads() or 1} | _DEFAULTS | named)
        except (NameError, ValueError, AssertionError, KeyError) as error:
            raise InputError(
                f"--slurm was not understood ({describe(error)[:200]}). Give submitit's parameters, such as "
                "partition=gpu, gpus_per_node=1, cpus_per_task=8, mem_gb=32 or timeout_min=600."
            ) from None

    def call(self, work: Callable[[], None], slot: int) -> None:
        try:
            with self._lock:
                job = self._executor.submit(Requeued(), work)
                self._jobs.add(job)
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused a job ({' '.join(str(error).split())[:300]}). Check --slurm.") from None
        asked = time.monotonic()
        # Its result is never read, which would unpickle a file. The run's record says what happened.
        while job in self._jobs and not (
            job.paths.result_pickle.exists() if self._queried else job.done(force_check=True)
        ):
            time.sleep(0.5)
            if self._queried and time.monotonic() - asked > _SECONDS_BETWEEN_QUERIES:
                asked = time.monotonic()
                if _has_left_the_queue(job.job_id):
                    break
        self._jobs.discard(job)
        if lines := (job.stderr() or "").strip().splitlines():
            raise ChildProcessError(lines[-1][:200])

    def close(self) -> None:
        while self._jobs:
            with suppress(KeyError):
                self._jobs.pop().cancel(check=False)


def _has_left_the_queue(job: str) -> bool:
    """By squeue, since not every cluster keeps accounts. A controller that does not answer has said nothing."""
    result = subprocess.run(["squeue", "--noheader", "--jobs", job], capture_output=True, text=True, check=False)
    return not result.stdout.strip() and (result.returncode == 0 or "Invalid job id" in result.stderr)
