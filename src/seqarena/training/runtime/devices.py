"""The device, its random numbers and its memory."""

import platform
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from seqarena.ops.denormals import flushed_denormals
from seqarena.utils import torchrun
from seqarena.utils.errors import InputError, describe
from seqarena.utils.version import __version__


def choose_device(name: str | None) -> torch.device:
    if name in (None, "auto"):
        apple = torch.backends.mps.is_available() and torchrun.processes() == 1
        name = "cuda" if torch.cuda.is_available() else "mps" if apple else "cpu"
    if name == "cuda" and torchrun.processes() > 1:
        name = f"cuda:{torchrun.local_rank()}"
    try:
        device = torch.device(str(name))
        torch.ones(1, device=device).item()
    except Exception as error:  # which kind depends on the device and on torch's build
        raise InputError(
            f"The device '{name}' cannot be used ({describe(error)[:120]}). Try --device cpu, cuda, cuda:N or mps."
        ) from None
    if device.type == "cuda" and torchrun.processes() > 1:
        torch.cuda.set_device(device)
    return device


@contextmanager
def computing_on(device: torch.device) -> Iterator[None]:
    """Set the machine up for a run, and afterwards give the caller's random state back."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []), flushed_denormals():
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


def reseed(device: torch.device, *key: int) -> None:
    """Make the next random numbers a function of `key` alone, so that a checkpoint needs no generator state."""
    seed = int(np.random.SeedSequence(key).generate_state(1, np.uint64)[0])
    random.seed(seed)  # a user's layer may draw from any of the three
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    elif device.type != "cpu":
        torch.manual_seed(seed)


def is_out_of_memory(error: BaseException) -> bool:
    signs = ("can't allocate memory", "not enough memory", "out of memory", "bad_alloc")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    )


def peak_bytes(device: torch.device) -> int | None:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def environment(device: torch.device) -> dict[str, str]:
    return {
        "seqarena": __version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "system": f"{platform.system()} {platform.machine()}",
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "threads": str(torch.get_num_threads()),
    } | ({"processes": str(torchrun.processes())} if torchrun.processes() > 1 else {})
