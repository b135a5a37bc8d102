"""Compiles a kernel when it is first called, keeps it on disk, and shares its work among the threads.

A kernel is `function(first, last, *arguments)`, and does the work items from `first` up to `last`. Items must write to
separate places, and leave sums across items to PyTorch. A result then does not depend on the number of threads.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numba
import numpy as np
import torch
from numba.core.registry import CPUDispatcher
from torch import Tensor

from seqarena.nn.kernels.fused.cache import KernelCache
from seqarena.nn.kernels.threads import share_out
from seqarena.utils.clock import off_the_clock

Floats = np.ndarray[Any, np.dtype[Any]]
"""A tensor as a kernel sees it. Its last axis is contiguous, and the others may have any stride."""

_SMALLEST_SHARED = 2**14  # values in the largest argument; below this, waking a thread costs more than it saves


class Kernel:
    """Use it as a decorator. It checks no index, so only the passes of an `Operation` may call it."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._dispatcher = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
        with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written to
            self._dispatcher._cache = KernelCache(function)
        self._compiled: dict[tuple[Any, ...], Callable[..., None]] = {}

    def __call__(
        self, items: int, *arguments: Tensor | Floats | float | tuple[int, ...], scratch: Sequence[tuple[int, ...]] = ()
    ) -> None:
        """Each thread is also given its own uninitialised arrays of the shapes in `scratch`, after the arguments."""
        values, threads = [*map(_array, arguments)], min(items, torch.get_num_threads())
        if threads < 2 or all(each.size < _SMALLEST_SHARED for each in values if type(each) is np.ndarray):
            whole = (0, items, *values, *map(_aligned, scratch))
            self._compile(whole)(*whole)
            return
        shares = [
            (items * thread // threads, items * (thread + 1) // threads, *values, *map(_aligned, scratch))
            for thread in range(threads)
        ]
        share_out(self._compile(shares[0]), shares)

    def _compile(self, values: tuple[Any, ...]) -> Callable[..., None]:
        """For any strides, so that a view is neither copied nor compiled for again."""
        key = tuple([(each.dtype, each.ndim) if type(each) is np.ndarray else type(each) for each in values])
        if key not in self._compiled:
            kinds = [numba.typeof(each) for each in values]
            signature = tuple(kind.copy(layout="A") if isinstance(kind, numba.types.Array) else kind for kind in kinds)
            with off_the_clock():
                self._compiled[key] = self._dispatcher.compile(signature)
        return self._compiled[key]


class _Callee(CPUDispatcher):  # type: ignore[misc]
    """Numba would compile it again for every constant that it is called with."""

    def get_call_template(self, kinds: Any, keywords: Any) -> Any:
        return super().get_call_template([*map(numba.types.unliteral, kinds)], keywords)


def subroutine(function: Callable[..., Any], allocates: bool = False) -> Callable[..., Any]:
    """For a function that only kernels call. If it allocates nothing, its views need no counts of references."""
    options = {"nopython": True, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return _Callee(function, targetoptions=options | {"_nrt": allocates})


def allocating(function: Callable[..., Any]) -> Callable[..., Any]:
    """A subroutine that makes or returns arrays."""
    return subroutine(function, allocates=True)


def _array(argument: Any) -> Any:
    """Of a tensor. An output must have a contiguous last axis already, or a copy would be written to."""
    if not isinstance(argument, Tensor):
        return argument
    array = argument.numpy(force=True)
    if array.ndim and array.strides[-1] != array.itemsize and array.shape[-1] > 1:
        return argument.contiguous().numpy(force=True)
    return array


def _aligned(shape: tuple[int, ...]) -> Floats:
    """PyTorch starts every allocation on a cache line, and NumPy does not."""
    return torch.empty(shape, dtype=torch.float32, device="cpu").numpy()
