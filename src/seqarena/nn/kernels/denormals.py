"""Flushes denormal numbers to zero. Vanishing gradients fall into them, and they are many times slower."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from seqarena.nn.kernels.threads import on_every_thread


@contextmanager
def flushed_denormals() -> Iterator[None]:
    """Flush inside the block, and leave the caller's arithmetic as it was.

    The setting belongs to a thread, and in a notebook PyTorch's threads have long been started.
    """
    before = _flushing()
    on_every_thread(lambda: torch.set_flush_denormal(True))
    try:
        yield
    finally:
        on_every_thread(lambda: torch.set_flush_denormal(before))


def _flushing() -> bool:
    return bool(torch.tensor(1e-30, dtype=torch.float32) * 1e-10 == 0)
