"""Whatever planning learns by running a model: learnt once, and by a worker for a machine that cannot."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from seqarena.core.model import ModelSpec
from seqarena.study.request import Entrant
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint

T = TypeVar("T")


@dataclass
class Measurements:
    answers: dict[str, Any] = field(default_factory=dict)
    """As JSON."""
    ask: Callable[[Entrant], dict[str, Any]] | None = None
    """Has a worker plan an entrant, for the answers that are missing. None on that worker."""


_current: ContextVar[Measurements | None] = ContextVar("measurements", default=None)
_learnt: WeakKeyDictionary[ModelSpec, dict[str, Any]] = WeakKeyDictionary()
"""Every command finds its architectures anew, so this serves its seeds and rates, and no later command."""


@contextmanager
def keeping(measurements: Measurements | None) -> Iterator[None]:
    token = _current.set(measurements)
    try:
        yield
    finally:
        _current.reset(token)


def measured(entrant: Entrant, architecture: ModelSpec, question: object, measure: Callable[[], T]) -> T:
    """`question` holds all that the answer depends on, and has the same `repr` in every process."""
    known = _current.get()
    if known is None or not architecture.is_plugin:
        answers = _learnt.setdefault(architecture, {})
        if (key := repr(question)) not in answers:
            answers[key] = measure()
        return answers[key]
    key = fingerprint(entrant.label, architecture.version, repr(question))
    if key not in known.answers:
        known.answers |= {key: measure()} if known.ask is None else known.ask(entrant)
    if key not in known.answers:
        raise differs_on_a_worker(entrant.label)
    return known.answers[key]


def differs_on_a_worker(label: str) -> InputError:
    return InputError(
        f"A worker finds other data or code for {label} than this command did. Give all nodes the same seqarena and "
        "--data-dir, and keep a layer in a file."
    )
