"""Whatever planning learns by running a user's layer, so that a worker can learn it for a machine that cannot."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from seqarena.core.model import ModelSpec
from seqarena.study.run_spec import RunSpec
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint

T = TypeVar("T")


@dataclass
class Measurements:
    answers: dict[str, Any] = field(default_factory=dict)
    """As JSON."""
    ask: Callable[[RunSpec], dict[str, Any]] | None = None
    """Has a worker plan an entrant, for the answers that are missing. None on that worker."""


_current: ContextVar[Measurements | None] = ContextVar("measurements", default=None)


@contextmanager
def keeping(measurements: Measurements | None) -> Iterator[None]:
    token = _current.set(measurements)
    try:
        yield
    finally:
        _current.reset(token)


def measured(spec: RunSpec, architecture: ModelSpec, question: object, measure: Callable[[], T]) -> T:
    """`question` holds all that the answer depends on, and has the same `repr` in every process."""
    known = _current.get()
    if known is None or not architecture.is_plugin:
        return measure()
    key = fingerprint(spec.label, architecture.version, repr(question))
    if key not in known.answers:
        known.answers |= {key: measure()} if known.ask is None else known.ask(spec)
    if key not in known.answers:
        raise InputError(
            f"A worker finds other data or code for {spec.label} than this command did. Give all nodes the same "
            "seqarena and --data-dir, and keep a layer in a file."
        )
    return known.answers[key]
