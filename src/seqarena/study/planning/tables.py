"""From a request to the entrants of each of its tables."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from seqarena.core.model import ModelSpec
from seqarena.core.overrides import SIZE_FIELDS, Flat, overrides_for, section
from seqarena.core.registry import LAYERS
from seqarena.models.lineup import Model, labelled
from seqarena.models.stack_spec import StackSpec
from seqarena.runs.setup import Form, Setup, SweepPoint
from seqarena.study.planning.planner import resolve
from seqarena.study.request import Entrant, Request
from seqarena.study.sweep import sweep_points
from seqarena.study.trained.restore import InitFrom
from seqarena.tasks.resolve import find_task
from seqarena.utils.errors import InputError

_FLAGS = ("form", "trials", "seconds", "flops")
_HINT = "Those are {}'s; to set a field of one entrant only, write models.NAME.FIELD."
_AS_LAYER = "It is entered as a layer; --form networks gives it the fields of its own network."


class _Named(NamedTuple):
    model: Model
    architecture: ModelSpec
    start: InitFrom | None

    @property
    def name(self) -> str:
        return self.architecture.name + (f" after {self.start.found.name}" if self.start else "")

    def forms(self, asked: Flat) -> set[Form]:
        """Those in which it exists, with the fields that the user has given it."""
        if self.start is not None:
            return {"networks" if self.start.run.record.stack is None else "layers"}
        if isinstance(self.architecture, StackSpec):
            return {"networks" if asked.get("model.blocks") == 0 else "layers"}
        if self.architecture.name not in LAYERS:
            return {"networks"}
        return {"layers"} if asked.keys() & {"model.blocks", "model.short_conv"} else {"layers", "networks"}


def tables_of(request: Request) -> list[list[Entrant]]:
    """The entrants of each task, at each point of the sweep."""
    lineups = {}
    for (task, preset), lineup in request.lineups.items():
        hub_role = find_task(task, section(request.overrides, "task")).kind.hub_role
        named = [(label, _Named(model, *resolve(model, hub_role, request.scope))) for label, model in lineup]
        lineups[task, preset] = labelled(named, lambda each: each.name)
    labels = list(dict.fromkeys(label for models in lineups.values() for label in models))
    return [
        list(_table(request, task, preset, models, labels, point, swept))
        for (task, preset), models in lineups.items()
        for point, swept in sweep_points(request.sweep)
    ]


def _table(
    request: Request, task: Any, preset: str, models: Mapping[str, _Named], labels: Sequence[str],
    point: SweepPoint | None, swept: Flat,
) -> Iterator[Entrant]:  # fmt: skip
    """`labels` are those of all tables."""
    asked = {label: _with_swept(label, request.overrides, swept, labels) for label in models}
    forms = {label: each.forms(asked[label]) for label, each in models.items()}
    form = _choose_form(forms, request.form, preset)
    # Pretrained models are one family, so its recipe is the same for all.
    all_pretrained = all(each.architecture.pretrained for each in models.values())
    flags = {name: value for name in _FLAGS if (value := getattr(request, name)) is not None}
    budget = {} if request.seconds is None else {"train.seconds": request.seconds}
    for label, (model, _, _) in models.items():
        as_layer = form == "layers" or forms[label] == {"layers"}
        setup = Setup(
            command=request.command, placement=request.placement, sweep=point, form=form,
            budget_seconds=request.seconds, budget_flops=request.flops,
            asked=json.loads(json.dumps(asked[label] | flags, default=str)),
        )  # fmt: skip
        yield Entrant(
            task, model, label, preset, asked[label] | budget, request.scope,
            search=overrides_for(label, request.search, labels), setup=setup, as_layer=as_layer,
            hint=f"{_HINT.format(label) * (len(labels) > 1)} {_AS_LAYER * (as_layer and model in LAYERS)}".strip(),
            shared_recipe=request.compares and preset != "paper" and not all_pretrained,
        )  # fmt: skip


def _with_swept(label: str, overrides: Flat, swept: Flat, labels: Sequence[str]) -> Flat:
    """A sweep comes last, so it would override the user's own value without a word."""
    asked, swept = overrides_for(label, overrides, labels), overrides_for(label, swept, labels)
    if clash := asked.keys() & swept.keys():
        raise InputError(f"{min(clash)} is both set and swept. Leave one of them out.")
    if asked.keys() & SIZE_FIELDS and swept.keys() & SIZE_FIELDS:
        raise InputError("params and model.width both fix the size, and one of them is swept. Leave the other out.")
    return asked | swept


def _choose_form(possible: Mapping[str, set[Form]], asked: Form | None, preset: str) -> Form:
    """Whether a table compares layers, all in one stack, or networks, each as its paper builds it."""
    networks = [label for label, forms in possible.items() if "layers" not in forms]
    if asked == "layers" and networks:
        raise InputError(
            f"--form layers puts every entrant in one stack, and {networks[0]} is a whole network. Leave that entrant "
            "out, or use --form networks."
        )
    some_only_as_layers = any("networks" not in forms for forms in possible.values())
    return asked or ("layers" if some_only_as_layers and not networks and preset != "paper" else "networks")
