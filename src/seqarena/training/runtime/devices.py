"""The device, its random numbers and its memory."""

import platform
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import psutil
import torch
from llvmlite.binding import get_host_cpu_name

from seqarena.nn.kernels.denormals import flushed_denormals
from seqarena.nn.kernels.precision import tf32_off
from seqarena.utils import torchrun
from seqarena.utils.console import warn
from seqarena.utils.errors import InputError, describe
from seqarena.utils.version import __version__

_DEVICES = "Try --device cpu, cuda, cuda:N or mps."


def is_named(name: str | None) -> bool:
    return name not in (None, "auto")


def device_type(name: str | None) -> str:
    """That of a named device, or else CUDA or the CPU: MPS is faster only for some work. It takes up no GPU."""
    if is_named(name):
        return str(name).partition(":")[0]
    return "cuda" if torch.cuda.is_available() else "cpu"


def choose_device(name: str | None) -> torch.device:
    """A GPU that cannot run, such as one too old for this build of PyTorch, gives way unless it was named."""
    if is_named(name):
        return _tried(str(name))
    try:
        return _tried(device_type(name))
    except InputError as error:
        if torchrun.processes() > 1:  # the other processes may have a GPU
            raise
        warn(f"{str(error).removesuffix(_DEVICES)}The CPU is used instead.")
        return torch.device("cpu")


def _tried(name: str) -> torch.device:
    if name == "cuda" and torchrun.processes() > 1:
        name = f"cuda:{torchrun.local_rank()}"
    try:
        device = torch.device(name)
        one = torch.ones(1, 1, device=device)
        (one @ one).item()
    except Exception as error:  # which kind depends on the device and on torch's build
        raise InputError(f"The device '{name}' cannot be used ({describe(error)[:120]}). {_DEVICES}") from None
    if device.type == "cuda" and torchrun.processes() > 1:
        torch.cuda.set_device(device)
    return device


@contextmanager
def computing_on(device: torch.device) -> Iterator[None]:
    """Set the machine up for a run, and afterwards give the caller's random state and settings back."""
    numpy_state, python_state, on_cuda = np.random.get_state(), random.getstate(), device.type == "cuda"
    # Kernels in Triton, and tensors that a layer puts on "cuda", go to the current GPU.
    current = torch.cuda.device(device) if on_cuda else nullcontext()
    try:
        with current, torch.random.fork_rng(devices=[device] if on_cuda else []), flushed_denormals(), tf32_off():
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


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


def peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    if device.type == "mps":
        return torch.mps.driver_allocated_memory()  # its allocator keeps what it has once needed
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def environment(device: torch.device, tf32: bool = False) -> dict[str, str]:
    return {
        "seqarena": __version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "system": f"{platform.system()} {platform.machine()}",
        "processor": get_host_cpu_name(),  # its design, such as znver3; a virtual machine often hides the model
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "tf32": "on" if tf32 else "off",
        "threads": str(torch.get_num_threads()),
    } | ({"processes": str(torchrun.processes())} if torchrun.processes() > 1 else {})
