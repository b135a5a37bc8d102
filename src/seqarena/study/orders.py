"""A study, and its orders: one entrant on one task, as plain data from which any process can make the plan."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from seqarena.core.errors import InputError
from seqarena.core.predictor import Architecture
from seqarena.core.registry import MODELS
from seqarena.models.lookup import find_architecture
from seqarena.presets.overrides import Flat, section
from seqarena.runs.folder import open_run
from seqarena.runs.record import Setup
from seqarena.study.planning import Plan, plan_run
from seqarena.study.request import Entrant, Model, Scope, layers_for
from seqarena.study.stored import Reopened, Start
from seqarena.study.study import Study
from seqarena.tasks.lookup import find_task

_HINT = "Those are {}'s; to set a field of one entrant only, write models.NAME.FIELD."
_SIZE = {"params", "model.width"}


@dataclass(frozen=True)
class Order:
    task: Any
    model: Model
    label: str
    preset: str
    layers: Sequence[Flat]
    scope: Scope
    hint: str = ""
    search: Flat = field(default_factory=dict)
    """What the user asked to have tuned for this entrant."""
    setup: Setup = field(default_factory=Setup)
    warnings: Sequence[str] = ()

    def plan(self, device: torch.device, like: Plan | None = None) -> Plan:
        """`like` is a plan that differs only under `model.` and `train.`, so that its data and weights serve again."""
        found = like.found if like else find_task(self.task, task_fields(self.layers))
        architecture, start = (
            (like.architecture, like.start) if like else resolve(self.model, found.kind.hub_role, self.scope)
        )
        plan = plan_run(
            found, architecture, self.label, self.preset, self.layers, self.scope, device, self.hint, start=start,
            task=like.task if like else None,
        )  # fmt: skip
        return replace(plan, setup=self.setup, warnings=[*plan.warnings, *self.warnings])

    def amended(self, layer: Flat, **setup: Any) -> "Order":
        return replace(self, layers=[*self.layers, layer], setup=self.setup.model_copy(update=setup))


def task_fields(layers: Sequence[Flat]) -> dict[str, Any]:
    return section({key: value for layer in layers for key, value in layer.items()}, "task")


def names_a_run(model: Model) -> bool:
    return isinstance(model, str) and model not in MODELS and ":" not in model[2:] and Path(model).expanduser().exists()


def resolve(model: Model, hub_role: str | None, scope: Scope) -> tuple[Architecture, Start | None]:
    """A model, or a run's folder to start from."""
    if not names_a_run(model) or str(model).endswith(".py"):
        return find_architecture(model, hub_role, trains=True), None
    source = Reopened(open_run(str(model)), scope)
    if source.found.kind.hub_role == hub_role:
        return source.architecture, Start(source)
    assert source.architecture.reference is not None
    return find_architecture(source.architecture.reference, hub_role, trains=True), Start(source)


def labelled(entrants: Sequence[Entrant], hub_role: str | None, scope: Scope) -> dict[str, Model]:
    models: dict[str, Model] = {}
    for entrant in entrants:
        label = entrant.label
        if label is None:
            architecture, start = resolve(entrant.model, hub_role, scope)
            label = f"{architecture.name} after {start.source.found.name}" if start else architecture.name
        if label in models:
            raise InputError(f"Two entrants are called '{label}'. Name them, as in --models a=FIRST,b=SECOND.")
        models[label] = entrant.model
    return models


def _with_sweep(layers: Sequence[Flat], swept: Flat) -> list[Flat]:
    """A sweep comes last, so it would override the user's own value without a word."""
    asked = {name for layer in layers for name in layer}
    if clash := asked & swept.keys():
        raise InputError(f"{min(clash)} is both set and swept. Leave one of them out.")
    if asked & _SIZE and swept.keys() & _SIZE:
        raise InputError("params and model.width both fix the size, and one of them is swept. Leave the other out.")
    return [*layers, swept]


def orders_of(study: Study) -> list[Order]:
    """By task, then by point of the sweep, then by entrant."""
    tasks = [find_task(contest.task, task_fields(study.layers)) for contest in study.contests]
    fields = [labelled(c.entrants, t.kind.hub_role, study.scope) for c, t in zip(study.contests, tasks, strict=True)]
    labels = list(dict.fromkeys(label for models in fields for label in models))
    return [
        Order(
            contest.task,
            model,
            label,
            contest.preset,
            _with_sweep(layers_for(label, study.layers, labels), swept),
            study.scope,
            _HINT.format(label) if len(labels) > 1 else "",
            {key: value for layer in layers_for(label, [study.search], labels) for key, value in layer.items()},
            Setup(command=study.command, sweep=point),
        )
        for contest, models in zip(study.contests, fields, strict=True)
        for point, swept in study.sweep_points()
        for label, model in models.items()
    ]
