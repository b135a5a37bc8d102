"""Workers on this machine: one for each GPU, or for each share of the cores."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
import torch
from loky import BrokenProcessPool, ProcessPoolExecutor

from seqarena.study.executors.base import Executor, ExecutorConfig, core_slots, named_gpu, threads_of_each, visible_gpus
from seqarena.training.runtime.devices import device_type


def _watch_parent(parent: int) -> None:
    """A worker hears of Ctrl-C from the command alone, and does not outlive it."""

    def watch() -> None:
        # Not by os.getppid, which on Windows goes on naming a parent that has died.
        with suppress(psutil.NoSuchProcess):
            command = psutil.Process(parent)
            while command.is_running() and command.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    if hasattr(os, "setpgrp"):
        os.setpgrp()
    threading.Thread(target=watch, daemon=True).start()


class LocalExecutor(Executor):
    def __init__(self, executor_config: ExecutorConfig, device: str | None, job_dir: Path) -> None:
        kind = device_type(device)
        self._gpus = visible_gpus(torch.cuda.device_count()) if kind == "cuda" and named_gpu(device) is None else []
        # Several workers on one card would share its memory and its time, so that takes --workers.
        usual = core_slots() if kind == "cpu" else max(1, len(self._gpus))
        self.slots = executor_config.workers or usual
        self._threads = threads_of_each(self.slots)
        # A pool for each worker, since a death breaks every call in its pool.
        self._pools = [self._pool(slot) for slot in range(self.slots)]

    def _pool(self, slot: int) -> ProcessPoolExecutor:
        gpu = {"CUDA_VISIBLE_DEVICES": self._gpus[slot % len(self._gpus)]} if self._gpus else {}
        environment = {"OMP_NUM_THREADS": str(self._threads), **gpu}
        return ProcessPoolExecutor(1, initializer=_watch_parent, initargs=(os.getpid(),), env=environment)

    def call(self, work: Callable[[], None], slot: int) -> None:
        try:
            self._pools[slot].submit(work).result()
        except BrokenProcessPool as error:
            self._pools[slot] = self._pool(slot)
            raise ChildProcessError(
                str(error).partition("workers are ")[2].partition("\n")[0].strip("{}") or "it died"
            ) from None

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(kill_workers=True)
