"""Workers on a Ray cluster, which is started here unless an address is given."""

import logging
import math
import os
import site
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch

from seqarena.study.executors.base import Executor, ExecutorConfig, chosen_threads, named_gpu, visible_gpus
from seqarena.utils.errors import InputError, describe

_HOMES = ("HOME", "USERPROFILE")  # Windows reads only the second
_RAY_CHOOSES = "A running Ray cluster chooses each worker's GPU itself. Give --device cuda, without a number."


def private_environment(home: Path) -> dict[str, str]:
    """Keeps a Ray on loopback, without usage statistics or cloud detection.

    Even with statistics off, Ray asks the clouds' metadata hosts where it runs, unless its home has a cluster's file.
    """
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        **dict.fromkeys(_HOMES, str(home.absolute())),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this chooses the loopback address
    }


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name)
        os.environ.update({name: before[name] for name in values if name in before})


def _perform(work: Callable[[], None], threads: int, home: str | None) -> None:
    torch.set_num_threads(threads)
    if home is not None:
        os.environ.update(dict.fromkeys(_HOMES, home))
    work()


def _only_named_gpu(device: str | None, local: bool) -> dict[str, str]:
    if (index := named_gpu(device)) is None:
        return {}
    if not local:
        raise InputError(_RAY_CHOOSES)
    if index >= len(gpus := visible_gpus(torch.cuda.device_count())):
        raise InputError(f"There is no GPU {device}: this machine has {len(gpus)}. Name another --device.")
    return {"CUDA_VISIBLE_DEVICES": gpus[index]}


def task_options(gpus: int, workers: int) -> dict[str, float]:
    """A process cannot leave the GPU that it has once used, so there each run gets a new one. The caller retries."""
    share = 1 / math.ceil(workers / gpus) if gpus else 0
    return {"num_gpus": math.floor(share * 1e4) / 1e4, "max_calls": int(gpus > 0), "max_retries": 0}


class RayExecutor(Executor):
    file_delay_seconds = 5.0

    def __init__(self, executor_config: ExecutorConfig, device: str | None, job_dir: Path) -> None:
        local = executor_config.address is None
        card = _only_named_gpu(device, local)
        with _environment(private_environment(job_dir / "ray") | card if local else {}):
            import ray

            self._ray, self._ours = ray, not ray.is_initialized()
            if card and not self._ours:
                raise InputError(_RAY_CHOOSES)
            own = {"include_dashboard": False, "object_store_memory": 10**8} if local else {}
            try:
                if self._ours:
                    ray.init(
                        executor_config.address or "local", logging_level=logging.ERROR, log_to_driver=False, **own
                    )
            except (ConnectionError, ValueError, RuntimeError) as error:
                cause = describe(error)[:200]
                raise InputError(f"Ray could not be reached ({cause}). Check --address, or leave it out.") from None
        resources, threads = ray.cluster_resources(), chosen_threads() or 1
        gpus = int(resources.get("GPU", 0)) if device != "cpu" else 0
        usual = 1 if device == "mps" else gpus or max(1, int(resources.get("CPU", 0)) // threads)
        self.slots = executor_config.workers or usual
        self._arguments = threads, str(Path.home()) if local else None
        self._remote = ray.remote(num_cpus=threads, **task_options(gpus, self.slots))(_perform)

    def call(self, work: Callable[[], None], slot: int) -> None:
        self._ray.get(self._remote.remote(work, *self._arguments))

    def close(self) -> None:
        if self._ours:
            self._ray.shutdown()
