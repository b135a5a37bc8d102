"""Resolves a request into runs that are ready to start. All bad input is found here, before any training."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from seqarena.core.errors import InputError, SeqarenaError, unknown_name
from seqarena.core.plugins import blame
from seqarena.core.predictor import Architecture
from seqarena.core.recipe import Recipe
from seqarena.core.registry import TASKS
from seqarena.core.settings import Settings, parse_settings
from seqarena.core.signature import Signature
from seqarena.core.task import Resources, Task
from seqarena.presets.library import preset_layers, suites
from seqarena.presets.overrides import Flat, merge, parse_size, section
from seqarena.probes import screening
from seqarena.study import sizing
from seqarena.study.request import SECTIONS, Scope
from seqarena.training.machine import is_out_of_memory


@dataclass(frozen=True)
class Plan:
    """One model on one task, for any seed."""

    label: str
    preset: str
    task_name: str
    task: Task[Any]
    architecture: Architecture
    settings: Settings
    signature: Signature
    """What the model is built for: the task's, unless the weights were trained on another."""
    recipe: Recipe
    scope: Scope
    parameters: int
    receptive_field: int | None
    warnings: list[str]


def find_task(name: str) -> type[Task[Any]]:
    if name in TASKS:
        return TASKS[name].load()
    if name in suites():
        raise InputError(f"'{name}' is a suite of tasks. Run it with: seqarena compare {name}")
    raise unknown_name("task", name, TASKS, f"Suites, for compare: {', '.join(suites())}.")


def make_task(
    name: str, values: dict[str, Any], architecture: Architecture, scope: Scope, fitted: Any = None
) -> Task[Any]:
    kind = find_task(name)
    resources = Resources(scope.data_dir, fitted, architecture.tokenizer, architecture.stateful)
    return kind(parse_settings(kind.Fields, values, "task"), resources)


def plan_run(
    task_name: str,
    architecture: Architecture,
    label: str,
    preset: str,
    layers: Sequence[Flat],
    scope: Scope,
    device: torch.device,
    hint: str = "",
) -> Plan:
    """`layers` are the user's settings, and `hint` joins the error for a field that this model lacks."""
    kind = find_task(task_name)
    defaults, needs = preset_layers(task_name, preset, architecture.family)
    values = merge([*defaults, architecture.defaults(kind.Fields), *needs])
    if architecture.pretrained:  # its shape is not ours to choose
        values = {key: value for key, value in values.items() if key != "params" and not key.startswith("model.")}
    values, asked = merge([values, *layers]), merge(layers)
    _require_sections(asked, kind.Fields)

    recipe = parse_settings(Recipe, section(values, "train"), "train")
    task = make_task(task_name, section(values, "task"), architecture, scope)
    if not architecture.pretrained:
        for split in ("train", "valid", scope.split):
            task.provenance(split)
    architecture.require_suited_to(task.signature)
    settings = parse_settings(architecture.fields(task.signature), section(values, "model"), "model", hint)
    require_active(asked, _inactive(task, architecture, settings, recipe))

    warnings = []
    with blaming(architecture):
        target = parse_size(values["params"]) if "params" in values else None
        if target is not None:
            settings = _sized(architecture, settings, task.signature, target)
        parameters = sizing.count_parameters(architecture, settings, task.signature)
        sizing.require_within_limit(parameters, label)
        receptive_field = screen(architecture, settings, task.signature, task, device)
    if target is not None and abs(parameters - target) > sizing.TOLERANCE * target:
        off = f"{parameters / target - 1:+.0%}"
        warnings.append(f"the nearest size is {parameters:,} parameters, {off} from the {target:,} asked for")
    warnings += reach_warnings(receptive_field, task)
    return Plan(
        label, preset, task_name, task, architecture, settings, task.signature, recipe, scope,
        parameters, receptive_field, warnings,
    )  # fmt: skip


def _inactive(
    task: Task[Any], architecture: Architecture, settings: Settings, recipe: Recipe
) -> dict[str, dict[str, str]]:
    train = recipe.inactive()
    if not task.has_curriculum:
        train |= dict.fromkeys(("curriculum", "gradient_noise"), "an algorithmic task")
    for penalty, fields in (("relaxation", ("pull", "pull_growth")), ("saturation", ("saturation",))):
        if penalty not in architecture.penalties:
            train |= dict.fromkeys(fields, f"a model with a {penalty} penalty")
    if recipe.curriculum is None and not recipe.gradient_noise and "saturation" in train:
        train["feedback_steps"] = "a curriculum, gradient noise or a saturation penalty"
    unused_bins = {"bins": "train.curriculum=none"} if recipe.curriculum is not None else {}
    return {"task": task.inactive() | unused_bins, "model": settings.inactive(), "train": train}


def require_active(asked: Flat, inactive: dict[str, dict[str, str]]) -> None:
    for name, fields in inactive.items():
        for field, need in fields.items():
            if f"{name}.{field}" in asked:
                raise InputError(f"{name}.{field} would have no effect: it needs {need}. Leave it out.")


def reach_warnings(receptive_field: int | None, task: Task[Any]) -> list[str]:
    if receptive_field is None or task.reach is None or receptive_field >= task.reach:
        return []
    return [
        f"its receptive field is {receptive_field:,} positions, but the task needs {task.reach:,}; "
        "give it more depth or wider kernels"
    ]


def screen(
    architecture: Architecture, settings: Settings, built_for: Signature, task: Task[Any], device: torch.device
) -> int | None:
    """Try a model out if it is not one of ours, and give its receptive field."""
    if architecture.pretrained:
        predictor = architecture.build(settings, built_for).to(device)
        screening.require_causal(predictor, task.signature, device, architecture.name, modes=(False,))
        return None
    if not architecture.foreign:
        with torch.device("meta"):
            return architecture.build(settings, built_for).receptive_field
    torch.manual_seed(0)
    try:
        predictor = architecture.build(settings, built_for).to(device)
        screening.take_a_step(predictor, task.signature, device)
        if task.signature.next_step:
            screening.require_causal(predictor, task.signature, device, architecture.name)
        return screening.measure_receptive_field(predictor, task.signature, device, task.reach) if task.reach else None
    except Exception as error:
        # The run will record this outcome. A next-step model must not get past unchecked, though.
        if is_out_of_memory(error) and not task.signature.next_step:
            return None
        raise


@contextmanager
def blaming(architecture: Architecture) -> Iterator[None]:
    """Report an exception from a user's layer as bad input."""
    try:
        yield
    except Exception as error:
        if isinstance(error, SeqarenaError) or not architecture.foreign:
            raise
        raise InputError(
            f"{architecture.name} failed on a trial batch ({blame(error)}). "
            "It should build a module that maps (batch, length, width) to the same shape."
        ) from error


def _sized(architecture: Architecture, settings: Settings, signature: Signature, target: int) -> Settings:
    if "width" not in type(settings).model_fields:
        raise InputError(f"The size of {architecture.name} is fixed. Leave --params out.")
    sizing.require_within_limit(target, architecture.name)

    def count(width: int) -> int:
        return sizing.count_parameters(architecture, settings.model_copy(update={"width": width}), signature)

    return settings.model_copy(update={"width": sizing.nearest_width(count, target)})


def _require_sections(asked: Flat, task_fields: type[Settings]) -> None:
    for key in asked:
        if key != "params" and ("." not in key or key.partition(".")[0] not in SECTIONS):
            known = [*(f"task.{f}" for f in task_fields.model_fields), *(f"train.{f}" for f in Recipe.model_fields)]
            hint = "A field starts with task., model., train. or models.NAME."
            raise unknown_name("field", key, [*known, "model.width", "model.dropout", "params"], hint)
