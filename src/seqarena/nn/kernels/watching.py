"""Lets a measurement stand between a layer and the recurrences that it calls, to see and to exchange their states.

A check can also hear why `scan` did not compile a step.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch

Recurrence = Callable[..., tuple[Any, Any]]
"""`outputs, state = recurrence(state, *inputs)`. Inputs and outputs are (batch, length, …), or else None."""
Watcher = Callable[..., tuple[Any, Any]]
"""Called as `watcher(recurrence, state, *inputs)`, in place of the recurrence."""
Refusal = tuple[str, int, str]
"""A file, a line, and the reason, which goes on from "its step"."""

_watcher = ContextVar[Watcher | None]("watcher", default=None)
_refusals = ContextVar[list[Refusal] | None]("refusals", default=None)


def state_watcher() -> Watcher | None:
    return None if torch.compiler.is_compiling() else _watcher.get()


@contextmanager
def watching_states(watcher: Watcher | None) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def refusal_is_heard(refusal: Refusal) -> bool:
    if (heard := _refusals.get()) is not None and refusal not in heard:
        heard.append(refusal)
    return heard is not None


@contextmanager
def hearing_refusals() -> Iterator[list[Refusal]]:
    """Inside, `scan` adds to this list in place of warning. Nested contexts share it."""
    outer = _refusals.get()
    token = _refusals.set(heard := [] if outer is None else outer)
    try:
        yield heard
    finally:
        _refusals.reset(token)
