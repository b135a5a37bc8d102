"""A study, and its orders: one entrant on one task, as plain data from which any process can make the plan."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from seqarena.core.model import ModelSpec
from seqarena.core.registry import LAYERS, MODELS
from seqarena.experiment.config import ExperimentConfig
from seqarena.experiment.planning.forms import choose_form, forms_of
from seqarena.experiment.planning.planner import Plan, Terms, checked, plan_run
from seqarena.experiment.request import Contest, Entrant, EvalConfig, Model, overrides_for
from seqarena.experiment.restore import InitFrom, LoadedRun
from seqarena.models.resolve import find_architecture
from seqarena.models.stack.spec import StackSpec
from seqarena.presets.overrides import Flat, merge, section
from seqarena.runs.folder import open_run
from seqarena.runs.record import Setup, SweepPoint
from seqarena.tasks.resolve import find_task
from seqarena.utils.errors import InputError

_HINT = "Those are {}'s; to set a field of one entrant only, write models.NAME.FIELD."
_AS_LAYER = "It is entered as a layer; --form networks gives it the fields of its own network."
_SIZE = {"params", "model.width"}


@dataclass(frozen=True)
class RunSpec:
    task: Any
    model: Model
    label: str
    preset: str
    layers: Sequence[Flat]
    scope: EvalConfig
    hint: str = ""
    search: Flat = field(default_factory=dict)
    """What the user asked to have tuned for this entrant."""
    setup: Setup = field(default_factory=Setup)
    warnings: Sequence[str] = ()
    as_layer: bool = False
    terms: Terms = field(default_factory=Terms)

    def plan(self, device: torch.device, like: Plan | None = None) -> Plan:
        """`like` is a plan that differs only under `model.` and `train.`, so that its data and weights serve again."""
        return self.finish(self.draft(device, like), device, like)

    def draft(self, device: torch.device, like: Plan | None = None) -> Plan:
        found = like.found if like else find_task(self.task, task_fields(self.layers))
        architecture, start = (
            (like.architecture, like.start)
            if like
            else resolve(self.model, found.kind.hub_role, self.scope, self.as_layer)
        )
        layers = [_depth_as_blocks(layer, architecture) for layer in self.layers]
        return plan_run(
            found, architecture, self.label, self.preset, layers, self.scope, device, self.hint, start=start,
            task=like.task if like else None, terms=self.terms,
        )  # fmt: skip

    def finish(self, draft: Plan, device: torch.device, like: Plan | None = None) -> Plan:
        """A model is checked and counted once, however many recipes it is trained with."""
        if like is None or like.settings != draft.settings or like.recipe.batch_size != draft.recipe.batch_size:
            plan = checked(draft, device, self.terms.flops)
        else:
            recipe = draft.recipe.changed(steps=like.recipe.steps) if self.terms.flops else draft.recipe
            warnings = [warning for warning in like.warnings if warning not in like.tuning_warnings]
            plan = replace(draft, recipe=recipe, receptive_field=like.receptive_field, warnings=warnings)
        return replace(plan, setup=self.setup, warnings=[*plan.warnings, *self.warnings], tuning_warnings=self.warnings)

    def amended(self, layer: Flat, **setup: Any) -> "RunSpec":
        return replace(self, layers=[*self.layers, layer], setup=self.setup.model_copy(update=setup))

    def imposing(self, settings: Flat) -> "RunSpec":
        return replace(self, terms=replace(self.terms, imposed=self.terms.imposed | settings))


def trial_spec(run_spec: RunSpec, values: Flat) -> RunSpec:
    return replace(run_spec.amended(values, is_trial=True), scope=EvalConfig(run_spec.scope.data_dir, "valid"))


def _depth_as_blocks(layer: Flat, architecture: ModelSpec) -> Flat:
    """What a built-in network calls its layers are the blocks, once it stands in the stack."""
    if isinstance(architecture, StackSpec) and not architecture.layers[0].is_plugin:
        return {"model.blocks" if key == "model.layers" else key: value for key, value in layer.items()}
    return layer


def task_fields(layers: Sequence[Flat]) -> dict[str, Any]:
    return section({key: value for layer in layers for key, value in layer.items()}, "task")


def names_a_run(model: Model) -> bool:
    return isinstance(model, str) and model not in MODELS and ":" not in model[2:] and Path(model).expanduser().exists()


def resolve(
    model: Model, hub_role: str | None, scope: EvalConfig, as_layer: bool = False
) -> tuple[ModelSpec, InitFrom | None]:
    """A model, or a run's folder to start from, which keeps the form that it was trained in."""
    if not names_a_run(model) or str(model).endswith(".py"):
        return find_architecture(model, hub_role, True, as_layer), None
    source = LoadedRun(open_run(str(model)), scope)
    if source.found.kind.hub_role == hub_role:
        return source.architecture, InitFrom(source)
    return source.find_architecture(hub_role), InitFrom(source)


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


def _with_sweep(layers: Sequence[Flat], swept: Flat) -> list[Flat]:
    """A sweep comes last, so it would override the user's own value without a word."""
    asked = {name for layer in layers for name in layer}
    if clash := asked & swept.keys():
        raise InputError(f"{min(clash)} is both set and swept. Leave one of them out.")
    if asked & _SIZE and swept.keys() & _SIZE:
        raise InputError("params and model.width both fix the size, and one of them is swept. Leave the other out.")
    return [*layers, swept]


def tables_of(experiment: ExperimentConfig) -> list[list[RunSpec]]:
    """The entrants of each task, at each point of the sweep."""
    tasks = [find_task(contest.task, task_fields(experiment.layers)) for contest in experiment.contests]
    fields = [
        labelled(c.entrants, t.kind.hub_role, experiment.scope) for c, t in zip(experiment.contests, tasks, strict=True)
    ]
    labels = list(dict.fromkeys(label for models in fields for label in models))
    flags = {
        "form": experiment.form,
        "trials": experiment.trials,
        "seconds": experiment.seconds,
        "flops": experiment.flops,
    }
    budget = [] if experiment.seconds is None else [{"train.seconds": experiment.seconds}]

    def run_spec(contest: Contest, label: str, model: Model, point: SweepPoint | None, swept: Flat) -> RunSpec:
        layers = _with_sweep(
            overrides_for(label, experiment.layers, labels), merge(overrides_for(label, [swept], labels))
        )
        asked = merge(layers) | {name: value for name, value in flags.items() if value is not None}
        setup = Setup(
            command=experiment.command, sweep=point, budget_seconds=experiment.seconds, budget_flops=experiment.flops,
            asked=json.loads(json.dumps(asked, default=str)),
        )  # fmt: skip
        search = {
            key: value for layer in overrides_for(label, [experiment.search], labels) for key, value in layer.items()
        }
        hint = _HINT.format(label) if len(labels) > 1 else ""
        return RunSpec(
            contest.task, model, label, contest.preset, [*layers, *budget], experiment.scope, hint, search, setup
        )

    return [
        _in_one_form(
            [run_spec(contest, *entrant, *point) for entrant in models.items()], task.kind.hub_role, experiment
        )
        for contest, task, models in zip(experiment.contests, tasks, fields, strict=True)
        for point in experiment.sweep_points()
    ]


def _in_one_form(run_specs: Sequence[RunSpec], hub_role: str | None, experiment: ExperimentConfig) -> list[RunSpec]:
    resolved = {run_spec.label: resolve(run_spec.model, hub_role, run_spec.scope) for run_spec in run_specs}
    possible = {run_spec.label: forms_of(*resolved[run_spec.label], run_spec.setup.asked) for run_spec in run_specs}
    preset = run_specs[0].preset
    form = choose_form(possible, experiment.form, preset)
    # Pretrained models are one family, so its recipe is the same for all.
    shared = experiment.compares and preset != "paper" and not all(each.pretrained for each, _ in resolved.values())
    as_layer = {label: form == "layers" or forms == {"layers"} for label, forms in possible.items()}
    return [
        replace(
            run_spec,
            as_layer=as_layer[run_spec.label],
            hint=f"{run_spec.hint} {_AS_LAYER * (as_layer[run_spec.label] and run_spec.model in LAYERS)}".strip(),
            setup=run_spec.setup.model_copy(update={"form": form}),
            terms=Terms(shared, flops=experiment.flops),
        )
        for run_spec in run_specs
    ]
