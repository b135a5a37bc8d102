"""Validated, frozen settings, with errors that name the field and the fix."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from seqarena.core.signature import Signature
from seqarena.utils.errors import InputError, unknown_name

Probability = Annotated[float, Field(ge=0, lt=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]

DECLARED = "declared"
"""Annotates what a method needs in order to be itself, such as its initialisation. The audit lists it."""
STORED_ONLY = "stored only"
"""Annotates a task's field that only stored runs need, and that acts through the examples alone.

It is offered to nobody, and is no part of a run's identity, which has the examples' fingerprints.
"""
CAUSAL_ONLY = "causal only"
"""Annotates a model's field that has no effect on a task that builds bidirectional models."""


@dataclass(frozen=True)
class TaskNeeds:
    """What a task asks of a model, to which a built-in's defaults adapt."""

    reach: int | None
    """How many positions it must see."""
    memory: int | None
    """For how many steps it must remember, where that is long."""
    causal: bool
    fixed: frozenset[str] = frozenset()
    """The fields that the user has set."""


class Config(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, protected_namespaces=()
    )

    def inactive(self) -> dict[str, str]:
        """Fields that the other fields switch off, each with what it would need. Setting one is an error."""
        return {}

    def inactive_on(self, signature: Signature) -> dict[str, str]:
        """The same for a model's fields that this kind of task leaves without effect."""
        idle = (name for name, field in type(self).model_fields.items() if CAUSAL_ONLY in field.metadata)
        return {} if signature.causal else dict.fromkeys(idle, "a task that builds causal models")

    def adapted(self, needs: TaskNeeds) -> dict[str, Any]:
        """The fields to change, so that the model does not lose through a default."""
        return {}

    def changed(self, **values: Any) -> Self:
        return type(self).model_validate(self.model_dump(exclude_unset=True) | values)


S = TypeVar("S", bound=Config)


def derived_config(*bases: type[Config], **fields: Any) -> type[Config]:
    """A class that is made at run time. It has no source, and pydantic's search for its docstrings would be slow."""
    return create_model("DerivedConfig", __base__=bases, __cls_kwargs__={"use_attribute_docstrings": False}, **fields)


def parse_config(kind: type[S], values: Mapping[str, Any], section: str, hint: str = "") -> S:
    """Validate `values`, which the user knows as `section.FIELD`."""
    for name in values:
        if name not in kind.model_fields:
            known = (f"{section}.{k}" for k, about in kind.model_fields.items() if STORED_ONLY not in about.metadata)
            raise unknown_name("field", f"{section}.{name}", known, hint)
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if not problem["loc"]:
            raise InputError(f"{reason}.") from None
        field = f"{section}.{problem['loc'][0]}"
        if problem["type"] == "missing":
            raise InputError(f"{field} has no default. Give it a value with --set {field}=VALUE.") from None
        raise InputError(f"{field} cannot be {problem['input']!r}: {reason}.") from None
