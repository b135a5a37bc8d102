"""Runs Python code on each of PyTorch's own threads.

PyTorch has no function for that, so its OpenMP runtime is called directly. Threads of our own would compete with
OpenMP's, which spin for a while after each operation, and would not share their setting for denormal numbers.
"""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any

import torch

_Work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@cache
def _parallel_region() -> Any:
    try:
        return ctypes.CDLL(torch._C.__file__).GOMP_parallel
    except (OSError, AttributeError):
        return None


def reaches_torch_threads() -> bool:
    return _parallel_region() is not None


def on_every_thread(action: Callable[[], object]) -> None:
    """Without GNU's interface to OpenMP, only the calling thread is reached."""
    if not reaches_torch_threads() or torch.get_num_threads() == 1:
        action()
        return
    errors: list[BaseException] = []

    def work(_: int) -> None:
        try:
            action()
        except BaseException as error:  # ctypes would print it and go on
            errors.append(error)

    _parallel_region()(_Work(work), None, ctypes.c_uint(torch.get_num_threads()), ctypes.c_uint(0))
    if errors:
        raise errors[0]


def share_out(function: Callable[..., None], shares: list[tuple[Any, ...]]) -> None:
    """Calls the function, which must release the GIL, with each share of the work as its arguments."""

    def take_shares() -> None:
        with suppress(IndexError):  # another thread took the last one
            while True:
                function(*shares.pop())

    if len(shares) == 1:
        function(*shares[0])
    elif reaches_torch_threads():
        on_every_thread(take_shares)
    else:
        with ThreadPoolExecutor(len(shares)) as pool:
            list(pool.map(lambda share: function(*share), shares))
