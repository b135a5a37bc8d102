"""What a user said about where runs go, and the contract of an executor."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from seqarena.core.wing import load
from seqarena.utils import torchrun
from seqarena.utils.errors import InputError, missing_extra, require_range, unknown_name

MAX_WORKERS = 1024

_EXECUTORS = {
    "local": ("local_executor:LocalExecutor", "loky"),
    "ray": ("ray_executor:RayExecutor", "ray"),
    "slurm": ("slurm_executor:SlurmExecutor", "submitit"),
}


@dataclass(frozen=True)
class ExecutorConfig:
    executor: str
    workers: int | None = None
    address: str | None = None
    slurm: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, executor: str | None, workers: int | None, address: str | None, slurm: Mapping[str, Any]
    ) -> "ExecutorConfig | None":
        """None leaves the runs in this process."""
        for flag, given, needed in (("--address", address, "ray"), ("--slurm", slurm, "slurm")):
            if given and executor != needed:
                raise InputError(f"{flag} has no effect without --executor {needed}. Add that, or leave it out.")
        if workers is not None:
            require_range("--workers", workers, 1, MAX_WORKERS)
        elif executor is None:
            return None
        executor = executor or "local"
        if executor not in _EXECUTORS:
            raise unknown_name("executor", executor, _EXECUTORS)
        if torchrun.processes() > 1:
            raise InputError("Under torchrun all processes work on one run at a time. Drop --executor and --workers.")
        if find_spec(_EXECUTORS[executor][1]) is None:
            raise missing_extra(executor, f"--executor {executor}")
        return cls(executor, workers, address, slurm)

    @property
    def is_here(self) -> bool:
        """Whether the workers have this machine's memory and speed."""
        return self.executor == "local" or (self.executor == "ray" and self.address is None)

    def workers_device(self, device: str | None) -> str | None:
        """Ray shows a worker only the GPU that it has given it."""
        return "cuda" if self.executor == "ray" and named_gpu(device) is not None else device

    def start(self, device: str | None, job_dir: Path) -> "Executor":
        return load(f"study.executors.{_EXECUTORS[self.executor][0]}")(self, device, job_dir)


class Executor(ABC):
    """Built as `Executor(executor_config, device, job_dir)`. Each of its `slots` takes one call at a time."""

    slots: int
    file_delay_seconds: ClassVar[float] = 0.0
    """How long a file that a worker wrote may take to show here."""

    @abstractmethod
    def call(self, work: Callable[[], None], slot: int) -> None:
        """Return or raise when `work` has ended, in whatever way. If it can, a slot keeps to one worker."""

    @abstractmethod
    def close(self) -> None:
        """End all workers, whatever they are doing."""


def named_gpu(device: str | None) -> int | None:
    kind, _, index = (device or "").partition(":")
    return int(index) if kind == "cuda" and index.isdigit() else None


def visible_gpus(count: int) -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else [str(index) for index in range(count)])[:count]


def cores() -> int:
    """Those that this process may use, within a container's quota too."""
    from loky import cpu_count

    return int(cpu_count())


def chosen_threads() -> int | None:
    return int(text) if (text := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(text) else None


def core_slots() -> int:
    """How many workers the cores can serve."""
    return max(1, cores() // (chosen_threads() or 1))


def threads_of_each(workers: int) -> int:
    """For that many workers on this machine."""
    return chosen_threads() or max(1, cores() // workers)
