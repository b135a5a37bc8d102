"""Lets a measurement stand between a layer and the recurrences that it calls, to see and to exchange their states."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch

Recurrence = Callable[..., tuple[Any, Any]]
"""`outputs, state = recurrence(state, *inputs)`. Inputs and outputs are (batch, length, …), or else None."""
Watcher = Callable[..., tuple[Any, Any]]
"""Called as `watcher(recurrence, state, *inputs)`, in place of the recurrence."""

_watcher = ContextVar[Watcher | None]("watcher", default=None)


def state_watcher() -> Watcher | None:
    return None if torch.compiler.is_compiling() else _watcher.get()


@contextmanager
def watching_states(watcher: Watcher | None) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
