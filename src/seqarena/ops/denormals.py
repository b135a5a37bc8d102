"""Flushes denormal numbers to zero. Vanishing gradients fall into them, and they are many times slower."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

_Work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@contextmanager
def flushed_denormals() -> Iterator[None]:
    """Flush inside the block, and leave the caller's arithmetic as it was."""
    before = _flushing()
    _on_every_thread(lambda: torch.set_flush_denormal(True))
    try:
        yield
    finally:
        _on_every_thread(lambda: torch.set_flush_denormal(before))


def _flushing() -> bool:
    return bool(torch.tensor(1e-30, dtype=torch.float32) * 1e-10 == 0)


def _on_every_thread(action: Callable[[], object]) -> None:
    """The setting belongs to a thread, and in a notebook PyTorch's threads have long been started.

    PyTorch has no function that runs code on each of them, so its OpenMP runtime is called directly.
    """
    action()
    try:
        parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    except (OSError, AttributeError):
        return  # no GNU OpenMP: threads that start from now on still inherit the setting

    def work(_: int) -> None:
        action()

    parallel(_Work(work), None, ctypes.c_uint(torch.get_num_threads()), ctypes.c_uint(0))
