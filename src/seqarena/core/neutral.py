"""The value at which a field changes nothing. A stored run that lacks the field was made as if it had that value.

It is the field's default. So a default that is changed, or that of a new field which changes results, needs a
`Neutral` beside it; `tests/core/test_neutral_values.py` sees to that.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from seqarena.core.config import STORED_ONLY, Config


@dataclass(frozen=True)
class Neutral:
    """As in `clip: Annotated[float | None, Neutral(None)] = 1.0`."""

    value: Any


def neutral_values(kind: type[Config]) -> dict[str, Any]:
    optional = {name: about for name, about in kind.model_fields.items() if not about.is_required()}
    return {name: about.get_default(call_default_factory=True) for name, about in optional.items()} | _declared(kind)


def at_neutral(settings: Config) -> list[str]:
    return [name for name, value in neutral_values(type(settings)).items() if getattr(settings, name) == value]


def stored_only(kind: type[Config]) -> list[str]:
    return [name for name, about in kind.model_fields.items() if STORED_ONLY in about.metadata]


def as_it_ran(kind: type[Config], stored: Mapping[str, Any]) -> dict[str, Any]:
    """A stored run's settings, with those that it lacks and that today's defaults would get wrong."""
    return _declared(kind) | dict(stored)


def _declared(kind: type[Config]) -> dict[str, Any]:
    marks = ((name, mark) for name, about in kind.model_fields.items() for mark in about.metadata)
    return {name: mark.value for name, mark in marks if isinstance(mark, Neutral)}
