"""Compiles a kernel when it is first called, keeps it on disk, and shares its work among the threads.

A kernel is `function(first, last, *arguments)`, and does the work items from `first` up to `last`. Items must write to
separate places, and leave sums across items to PyTorch. A result then does not depend on the number of threads.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqarena.nn.kernels.threads import share_out
from seqarena.utils.clock import off_the_clock

with off_the_clock():
    import numba

    from seqarena.nn.kernels.fused.cache import KernelCache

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
        self, items: int, *arguments: Tensor | Floats | float, scratch: Sequence[tuple[int, ...]] = ()
    ) -> None:
        """Each thread is also given its own uninitialised arrays of the shapes in `scratch`, after the arguments."""
        values = [_array(each) if isinstance(each, Tensor) else each for each in arguments]
        threads = min(items, torch.get_num_threads())
        if threads > 1 and all(each.size < _SMALLEST_SHARED for each in values if isinstance(each, np.ndarray)):
            threads = 1
        shares = [
            (items * thread // threads, items * (thread + 1) // threads, *values, *map(_aligned, scratch))
            for thread in range(threads)
        ]
        if shares:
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


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that only kernels call. It allocates nothing, so its views need no counts of references."""
    return numba.njit(function, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)


def _array(tensor: Tensor) -> Floats:
    """An output must have a contiguous last axis already, or a copy would be written to."""
    array = tensor.numpy(force=True)
    if array.ndim and array.strides[-1] != array.itemsize and array.shape[-1] > 1:
        return tensor.contiguous().numpy(force=True)
    return array


def _aligned(shape: tuple[int, ...]) -> Floats:
    """PyTorch starts every allocation on a cache line, and NumPy does not."""
    return torch.empty(shape, dtype=torch.float32, device="cpu").numpy()
