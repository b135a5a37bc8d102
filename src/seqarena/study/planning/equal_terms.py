"""Removes the differences between the plans of one table that nobody asked for."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import torch
from torch import nn

from seqarena.core.equal_cost import about_equal
from seqarena.core.overrides import Flat, refuse_idle
from seqarena.examine.checks.carrying import obstacle_to_carrying
from seqarena.examine.precision import runs
from seqarena.examine.sizing import count_parameters
from seqarena.models.stack_spec import StackSpec
from seqarena.study.planning.defaults import preset_values
from seqarena.study.planning.measurements import measured
from seqarena.study.planning.planner import Plan, draft_plan, without_dropout
from seqarena.utils.console import note
from seqarena.utils.errors import InputError

# Below these widths a model is not itself: at 2, layer normalisation leaves one bit of each position.
_NARROWEST_LAYER, _NARROWEST_NETWORK = 8, 4
_OTHER_SIZES = sorted((1 + step / 50 for step in range(-10, 11) if step), key=lambda factor: abs(math.log(factor)))


def on_equal_terms(plans: list[Plan], device: torch.device) -> list[Plan]:
    """Drafts go in and come out: they have yet to go through `planner.checked`."""
    for rule in (_deep_enough, _same_dropout, _wide_enough, _same_size, _same_precision, _same_history):
        plans = rule(plans, device)
    return plans


def _imposing(plan: Plan, settings: Flat, device: torch.device) -> Plan:
    return draft_plan(replace(plan.entrant, imposed=plan.entrant.imposed | settings), device, plan)


def _stack(plan: Plan) -> Flat:
    return plan.architecture.stack(plan.settings) or {}


def _with_stack(plans: list[Plan], settings: Flat, device: torch.device) -> list[Plan]:
    """Weights that a run goes on from keep their shape."""
    return [_imposing(p, settings, device) if _stack(p) and not p.start else p for p in plans]


def _pattern(plan: Plan) -> str:
    if isinstance(plan.architecture, StackSpec):
        return plan.architecture.pattern(plan.settings)
    return getattr(plan.settings, "pattern", "") if hasattr(plan.settings, "layers") else ""


def _longest_pattern(plans: list[Plan]) -> int:
    return max((len(_pattern(plan)) for plan in plans if _stack(plan)), default=1)


def _deep_enough(plans: list[Plan], device: torch.device) -> list[Plan]:
    """Every letter of a hybrid's pattern gets a block, and the other entrants as many."""
    if any(_stack(plan) and _stack(plan)["blocks"] < len(_pattern(plan)) for plan in plans):
        plans = _with_stack(plans, {"model.blocks": _longest_pattern(plans)}, device)
    for plan in plans:
        pattern, field = _pattern(plan), "blocks" if isinstance(plan.architecture, StackSpec) else "layers"
        if len(pattern) > max(1, getattr(plan.settings, field, 0)):
            raise InputError(
                f"model.pattern ({pattern}) of {plan.label} is longer than model.{field} "
                f"({getattr(plan.settings, field)}), so its end would be left out. Set model.{field}={len(pattern)}, "
                "or shorten it."
            )
        if field == "blocks" and len(plan.architecture.layers) > 1 and set(pattern) != {"a", "m"}:  # type: ignore[attr-defined]
            raise InputError(f"model.pattern ({pattern}) leaves out a layer of {plan.label}. Give it an a and an m.")
    return plans


def _same_dropout(plans: list[Plan], device: torch.device) -> list[Plan]:
    """The preset's dropout cannot reach a whole network of the user's that takes none. Then nobody gets it."""
    without = [plan for plan in plans if plan.entrant.shared_recipe and _cannot_drop(plan)]
    if not without or not any(
        getattr(plan.settings, "dropout", 0) and "model.dropout" not in plan.entrant.overrides for plan in without
    ):
        return plans
    first = without[0]
    note(f"{first.task_name}: no model gets the preset's dropout, since {first.label} has no argument `dropout`")
    return [
        _imposing(plan, {"model.dropout": 0.0}, device)
        if hasattr(plan.settings, "dropout") and "model.dropout" not in plan.architecture.needs
        else plan
        for plan in plans
    ]


def _cannot_drop(plan: Plan) -> bool:
    model = plan.architecture
    if not isinstance(model, StackSpec) or model.stack(plan.settings) or model.layers[0].takes("dropout"):
        return False

    def has_none() -> bool:
        parts = plan.build().modules()
        return not any(isinstance(part, nn.Dropout) and part.p for part in parts)

    return measured(plan.entrant, model, ("dropout", plan.settings, plan.signature), has_none)


def _narrowest(plan: Plan) -> int:
    """A preset that gives one model its own width says that it needs that much, unless the user names a size."""
    if isinstance(plan.architecture, StackSpec):
        return _NARROWEST_LAYER
    if not plan.entrant.shared_recipe:
        return 0
    own = preset_values(plan.found, plan.entrant.preset, plan.architecture).get("model.width")
    return own if own and "params" not in plan.entrant.overrides else _NARROWEST_NETWORK


def _too_narrow(plans: list[Plan]) -> list[Plan]:
    return [plan for plan in plans if plan.size and getattr(plan.settings, "width", 0) < _narrowest(plan)]


def _wide_enough(plans: list[Plan], device: torch.device) -> list[Plan]:
    """The stack gives way for all alike. If that is not enough, the command asks for a larger size."""
    if not (narrow := _too_narrow(plans)):
        return plans
    first, shallow = narrow[0], {"model.blocks": _longest_pattern(plans)}
    for lighter in (shallow, shallow | {"model.feedforward": 0}):
        if not _too_narrow(others := _with_stack(plans, lighter, device)):
            changes = " and ".join(f"{name}={value}" for name, value in lighter.items())
            note(f"{first.task_name}: every stack has {changes}, or {first.label} would be too narrow at this size")
            return others
    enough = max(_least_size(plan, device) for plan in narrow)
    step = 10 ** max(0, len(str(enough)) - 2)
    fix = "Start --sizes at" if first.setup.scaling else "Ask for a larger size: --params"
    raise InputError(
        f"At {first.size:,} parameters {first.label} would be {getattr(first.settings, 'width', 0)} wide on "
        f"{first.task_name}, too narrow to be itself. {fix} {-(-enough // step) * step}"
    )


def _least_size(plan: Plan, device: torch.device) -> int:
    for width in range(_narrowest(plan), _narrowest(plan) + 128):
        with suppress(Exception):  # a width that it rejects
            if runs(wider := plan.changed(width=width), device):
                return count_parameters(wider, plan.non_embedding_parameters is None)
    return 2 * plan.counted_parameters


def _same_size(plans: list[Plan], device: torch.device) -> list[Plan]:
    """Where widths are coarse, a size near the one asked for may be one that all can come close to."""
    sized = [plan for plan in plans if plan.size]

    def are_equal(some: Sequence[Plan]) -> bool:
        return about_equal(*(plan.counted_parameters for plan in some if plan.size))

    if len({plan.size for plan in sized}) != 1 or not sized[0].entrant.shared_recipe or are_equal(sized):
        return plans
    for factor in _OTHER_SIZES:
        size = round(factor * (sized[0].size or 0))
        others = [draft_plan(replace(plan.entrant, size=size), device, plan) for plan in plans]
        if are_equal(others) and not _too_narrow(others):
            return others
    return plans


def _same_precision(plans: list[Plan], device: torch.device) -> list[Plan]:
    """Where one layer runs only in bf16, all train in it."""
    bound = [p for p in plans if p.needs_bf16]
    for plan in bound:
        if plan.recipe.precision != "bf16" and "train.precision" in plan.entrant.overrides:
            raise InputError(f"{plan.label} runs only in bf16. Set train.precision=bf16, or leave it out.")
    if all(plan.recipe.precision == "bf16" for plan in bound):
        return plans
    note(f"{bound[0].task_name}: every model has train.precision=bf16, since {bound[0].label} runs only in bf16")
    return [_imposing(plan, {"train.precision": "bf16"}, device) for plan in plans]


def _same_history(plans: list[Plan], device: torch.device) -> list[Plan]:
    """Carried state is more context than a window, so in a comparison either all have it or none."""
    history = [getattr(plan.task.settings, "history", None) for plan in plans]
    for plan, chosen in zip(plans, history, strict=True):
        if chosen == "carried" and (obstacle := _obstacle(plan, device, by_default=False)):
            raise InputError(f"{plan.label} cannot carry its state: {obstacle}. Use task.history=windows or auto.")
    able = {
        plan.label: _obstacle(plan, device, by_default=True) is None
        for plan, chosen in zip(plans, history, strict=True)
        if chosen == "auto"
    }

    # A stack's state is emptied more often in training than a built-in network's, so the two are not carried together.
    free = [plan for plan in plans if plan.label in able and "task.history" not in plan.architecture.needs]
    all_can = all(able.values()) and len({plan.architecture.may_carry for plan in free}) <= 1

    def settled(plan: Plan) -> Plan:
        if plan.label not in able or "task.history" in plan.architecture.needs:
            return plan
        carried = all_can if plan.entrant.shared_recipe else able[plan.label]
        if carried == plan.carries:
            refuse_idle(plan.entrant.overrides, plan.task.inactive(), "task.")
            return plan
        return draft_plan(plan.entrant.amended({"task.history": "carried" if carried else "windows"}), device, plan)

    return [settled(plan) for plan in plans]


def _obstacle(plan: Plan, device: torch.device, by_default: bool) -> str | None:
    question = ("carrying", without_dropout(plan.settings), plan.signature, by_default)
    return measured(plan.entrant, plan.architecture, question, partial(obstacle_to_carrying, plan, device, by_default))
