"""From a request to the entrants of each of its tables."""

import json
from collections.abc import Sequence
from dataclasses import replace

from seqarena.core.overrides import SIZE_FIELDS, Flat, overrides_for, section
from seqarena.core.registry import LAYERS
from seqarena.models.lineup import Lineup, Model, labelled
from seqarena.runs.record import Setup, SweepPoint
from seqarena.study.entrant import Entrant
from seqarena.study.planning.forms import choose_form, forms_of
from seqarena.study.planning.planner import resolve
from seqarena.study.request import Request
from seqarena.study.sweep import sweep_points
from seqarena.tasks.resolve import find_task
from seqarena.utils.errors import InputError

_HINT = "Those are {}'s; to set a field of one entrant only, write models.NAME.FIELD."
_AS_LAYER = "It is entered as a layer; --form networks gives it the fields of its own network."


def tables_of(request: Request) -> list[list[Entrant]]:
    """The entrants of each task, at each point of the sweep."""
    roles = {key: find_task(key[0], section(request.overrides, "task")).kind.hub_role for key in request.lineups}
    lineups = {key: _labelled(lineup, roles[key], request) for key, lineup in request.lineups.items()}
    labels = list(dict.fromkeys(label for models in lineups.values() for label in models))
    flags = {name: getattr(request, name) for name in ("form", "trials", "seconds", "flops")}

    def entrant(task: object, preset: str, label: str, model: Model, point: SweepPoint | None, swept: Flat) -> Entrant:
        own, search, swept = (overrides_for(label, each, labels) for each in (request.overrides, request.search, swept))
        _require_unswept(own, swept)
        asked = own | swept | {name: value for name, value in flags.items() if value is not None}
        setup = Setup(
            command=request.command, sweep=point, budget_seconds=request.seconds, budget_flops=request.flops,
            asked=json.loads(json.dumps(asked, default=str)), placement=request.placement,
        )  # fmt: skip
        budget = {} if request.seconds is None else {"train.seconds": request.seconds}
        hint = _HINT.format(label) if len(labels) > 1 else ""
        return Entrant(task, model, label, preset, own | swept | budget, request.scope, search, setup, hint)

    return [
        _in_one_form([entrant(*key, *named, *point) for named in models.items()], roles[key], request)
        for key, models in lineups.items()
        for point in sweep_points(request.sweep)
    ]


def _labelled(lineup: Lineup, hub_role: str | None, request: Request) -> dict[str, Model]:
    def name_of(model: Model) -> str:
        architecture, start = resolve(model, hub_role, request.scope)
        return f"{architecture.name} after {start.source.found.name}" if start else architecture.name

    return labelled(lineup, name_of)


def _require_unswept(asked: Flat, swept: Flat) -> None:
    """A sweep comes last, so it would override the user's own value without a word."""
    if clash := asked.keys() & swept.keys():
        raise InputError(f"{min(clash)} is both set and swept. Leave one of them out.")
    if asked.keys() & SIZE_FIELDS and swept.keys() & SIZE_FIELDS:
        raise InputError("params and model.width both fix the size, and one of them is swept. Leave the other out.")


def _in_one_form(entrants: Sequence[Entrant], hub_role: str | None, request: Request) -> list[Entrant]:
    resolved = {entrant.label: resolve(entrant.model, hub_role, entrant.scope) for entrant in entrants}
    possible = {entrant.label: forms_of(*resolved[entrant.label], entrant.overrides) for entrant in entrants}
    preset = entrants[0].preset
    form = choose_form(possible, request.form, preset)
    # Pretrained models are one family, so its recipe is the same for all.
    shared = request.compares and preset != "paper" and not all(each.pretrained for each, _ in resolved.values())
    as_layer = {label: form == "layers" or forms == {"layers"} for label, forms in possible.items()}
    return [
        replace(
            entrant.amended({}, form=form),
            as_layer=as_layer[entrant.label],
            hint=f"{entrant.hint} {_AS_LAYER * (as_layer[entrant.label] and entrant.model in LAYERS)}".strip(),
            shared_recipe=shared,
        )
        for entrant in entrants
    ]
