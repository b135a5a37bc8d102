"""From an experiment to a RunSpec for each entrant of each of its tables."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from seqarena.core.registry import LAYERS
from seqarena.presets.overrides import Flat, section
from seqarena.runs.record import Form, Setup, SweepPoint
from seqarena.study.config import EvalConfig, ExperimentConfig
from seqarena.study.entrants import Entrant, TaskEntry
from seqarena.study.options import Model
from seqarena.study.overrides import SIZE_FIELDS, overrides_for
from seqarena.study.planning.forms import choose_form, forms_of
from seqarena.study.planning.planner import resolve
from seqarena.study.run_spec import RunSpec
from seqarena.tasks.resolve import find_task
from seqarena.utils.errors import InputError

_HINT = "Those are {}'s; to set a field of one entrant only, write models.NAME.FIELD."
_AS_LAYER = "It is entered as a layer; --form networks gives it the fields of its own network."


def tables_of(experiment: ExperimentConfig) -> list[list[RunSpec]]:
    """The entrants of each task, at each point of the sweep."""
    options, scope, entries = experiment.options, experiment.scope, experiment.tasks
    roles = [find_task(entry.task, section(experiment.overrides, "task")).kind.hub_role for entry in entries]
    lineups = [labelled(entry.entrants, role, scope) for entry, role in zip(entries, roles, strict=True)]
    labels = list(dict.fromkeys(label for models in lineups for label in models))
    flags = {name: getattr(options, name) for name in ("form", "trials", "seconds", "flops")}

    def run_spec(entry: TaskEntry, label: str, model: Model, point: SweepPoint | None, swept: Flat) -> RunSpec:
        own, search, swept = (
            overrides_for(label, each, labels) for each in (experiment.overrides, experiment.search, swept)
        )
        _require_unswept(own, swept)
        asked = own | swept | {name: value for name, value in flags.items() if value is not None}
        setup = Setup(
            command=experiment.command, sweep=point, budget_seconds=options.seconds, budget_flops=options.flops,
            asked=json.loads(json.dumps(asked, default=str)), placement=experiment.placement,
        )  # fmt: skip
        budget = {} if options.seconds is None else {"train.seconds": options.seconds}
        hint = _HINT.format(label) if len(labels) > 1 else ""
        return RunSpec(entry.task, model, label, entry.preset, own | swept | budget, scope, search, setup, hint)

    return [
        _in_one_form([run_spec(entry, *entrant, *point) for entrant in models.items()], role, experiment)
        for entry, role, models in zip(entries, roles, lineups, strict=True)
        for point in experiment.sweep_points()
    ]


def labelled(entrants: Sequence[Entrant], hub_role: str | None, scope: EvalConfig) -> dict[str, Model]:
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


def _require_unswept(asked: Flat, swept: Flat) -> None:
    """A sweep comes last, so it would override the user's own value without a word."""
    if clash := asked.keys() & swept.keys():
        raise InputError(f"{min(clash)} is both set and swept. Leave one of them out.")
    if asked.keys() & SIZE_FIELDS and swept.keys() & SIZE_FIELDS:
        raise InputError("params and model.width both fix the size, and one of them is swept. Leave the other out.")


def _in_one_form(specs: Sequence[RunSpec], hub_role: str | None, experiment: ExperimentConfig) -> list[RunSpec]:
    resolved = {spec.label: resolve(spec.model, hub_role, spec.scope) for spec in specs}
    possible = {spec.label: forms_of(*resolved[spec.label], spec.setup.asked) for spec in specs}
    preset = specs[0].preset
    form = choose_form(possible, cast(Form | None, experiment.options.form), preset)
    # Pretrained models are one family, so its recipe is the same for all.
    shared = experiment.compares and preset != "paper" and not all(each.pretrained for each, _ in resolved.values())
    as_layer = {label: form == "layers" or forms == {"layers"} for label, forms in possible.items()}
    return [
        replace(
            spec.amended({}, form=form),
            as_layer=as_layer[spec.label],
            hint=f"{spec.hint} {_AS_LAYER * (as_layer[spec.label] and spec.model in LAYERS)}".strip(),
            shared_recipe=shared,
        )
        for spec in specs
    ]
