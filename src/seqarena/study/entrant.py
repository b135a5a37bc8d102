"""One model on one task, as plain data from which any process can make the plan."""

from dataclasses import dataclass, field, replace
from typing import Any

from seqarena.core.overrides import Flat, merge
from seqarena.models.lineup import Model
from seqarena.runs.record import Setup
from seqarena.study.request import EvalConfig


@dataclass(frozen=True)
class Entrant:
    task: Any
    model: Model
    label: str
    preset: str
    overrides: Flat
    """The user's fields, and then those that tuning chose."""
    scope: EvalConfig
    search: Flat = field(default_factory=dict)
    """What the user asked to have tuned for this entrant."""
    setup: Setup = field(default_factory=Setup)
    hint: str = ""
    """Joins the error for a field that this model lacks."""
    trains: bool = True

    # What a comparison decides for all the entrants of one table.
    as_layer: bool = False
    shared_recipe: bool = False
    """Whether the presets' training and size for a model's name are left out."""
    imposed: Flat = field(default_factory=dict)
    """Settings that go above the preset's and beneath the user's."""
    size: int | None = None
    """A number of parameters, near the one asked for, that all can come close to."""

    def amended(self, overrides: Flat, **setup: Any) -> "Entrant":
        return replace(self, overrides=merge([self.overrides, overrides]), setup=self.setup.model_copy(update=setup))

    def imposing(self, settings: Flat) -> "Entrant":
        return replace(self, imposed=self.imposed | settings)
