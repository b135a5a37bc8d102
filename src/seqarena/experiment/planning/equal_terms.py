"""Plans the entrants of one table together, and removes the differences between them that nobody asked for."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import nn

from seqarena.experiment.planning import sizing
from seqarena.experiment.planning.carried_state import carries, why_it_cannot_carry
from seqarena.experiment.planning.planner import Plan, preset_values
from seqarena.experiment.run_spec import RunSpec
from seqarena.models.stack.spec import StackSpec
from seqarena.presets.overrides import Flat
from seqarena.utils.console import note
from seqarena.utils.errors import InputError

# Below these widths a model is not itself: at 2, layer normalisation leaves one bit of each position.
_NARROWEST_LAYER, _NARROWEST_NETWORK = 8, 4
_EQUAL = 1.105  # the largest size over the smallest, if each is within 5% of one target
_OTHER_SIZES = sorted((1 + step / 50 for step in range(-10, 11) if step), key=lambda factor: abs(math.log(factor)))


class Entry(NamedTuple):
    run_spec: RunSpec
    plan: Plan

    @property
    def stack(self) -> Flat | None:
        return self.plan.architecture.stack(self.plan.settings)

    def asked(self, field: str) -> bool:
        return field in self.run_spec.setup.asked

    def redrafted(self, run_spec: RunSpec, device: torch.device) -> "Entry":
        return Entry(run_spec, run_spec.draft(device, self.plan))

    def finished(self, device: torch.device) -> "Entry":
        return Entry(self.run_spec, self.run_spec.finish(self.plan, device))


Rule = Callable[[list[Entry], torch.device], list[Entry]]


def on_equal_terms(run_specs: Sequence[RunSpec], device: torch.device) -> list[Entry]:
    """The plans are drafts."""
    entries = [Entry(run_spec, run_spec.draft(device)) for run_spec in run_specs]
    rules: list[Rule] = [_deep_enough, _same_dropout, _wide_enough, _same_size, _same_history]
    for rule in rules:
        entries = rule(entries, device)
    return entries


def _with_stack(entries: list[Entry], settings: Flat, device: torch.device) -> list[Entry]:
    """Weights that a run goes on from keep their shape."""
    return [e.redrafted(e.run_spec.imposing(settings), device) if e.stack and not e.plan.start else e for e in entries]


def _pattern(plan: Plan) -> str:
    if isinstance(plan.architecture, StackSpec):
        return plan.architecture.pattern(plan.settings)
    return getattr(plan.settings, "pattern", "") if hasattr(plan.settings, "layers") else ""


def _longest_pattern(entries: list[Entry]) -> int:
    return max((len(_pattern(entry.plan)) for entry in entries if entry.stack), default=1)


def _deep_enough(entries: list[Entry], device: torch.device) -> list[Entry]:
    """Every letter of a hybrid's pattern gets a block, and the other entrants as many."""
    if any(entry.stack and entry.stack["blocks"] < len(_pattern(entry.plan)) for entry in entries):
        entries = _with_stack(entries, {"model.blocks": _longest_pattern(entries)}, device)
    for _, plan in entries:
        pattern, field = _pattern(plan), "blocks" if isinstance(plan.architecture, StackSpec) else "layers"
        if len(pattern) > max(1, getattr(plan.settings, field, 0)):
            raise InputError(
                f"model.pattern ({pattern}) of {plan.label} is longer than model.{field} "
                f"({getattr(plan.settings, field)}), so its end would be left out. Set model.{field}={len(pattern)}, "
                "or shorten it."
            )
        if field == "blocks" and len(plan.architecture.layers) > 1 and set(pattern) != {"a", "m"}:  # type: ignore[attr-defined]
            raise InputError(f"model.pattern ({pattern}) leaves out a layer of {plan.label}. Give it an a and an m.")
    return entries


def _same_dropout(entries: list[Entry], device: torch.device) -> list[Entry]:
    """The preset's dropout cannot reach a whole network of the user's that takes none. Then nobody gets it."""
    without = [entry for entry in entries if entry.run_spec.terms.shared_recipe and _cannot_drop(entry.plan)]
    if not without or not any(getattr(e.plan.settings, "dropout", 0) and not e.asked("model.dropout") for e in without):
        return entries
    plan = without[0].plan
    note(f"{plan.task_name}: no model gets the preset's dropout, since {plan.label} has no argument `dropout`")
    return [
        entry.redrafted(entry.run_spec.imposing({"model.dropout": 0.0}), device)
        if hasattr(entry.plan.settings, "dropout") and "model.dropout" not in entry.plan.architecture.needs
        else entry
        for entry in entries
    ]


def _cannot_drop(plan: Plan) -> bool:
    model = plan.architecture
    if not isinstance(model, StackSpec) or model.stack(plan.settings) or model.layers[0].takes("dropout"):
        return False
    return not any(
        isinstance(part, nn.Dropout) and part.p for part in model.build(plan.settings, plan.signature).modules()
    )


def _narrowest(entry: Entry) -> int:
    """A preset that gives one model its own width says that it needs that much, unless the user names a size."""
    plan = entry.plan
    if isinstance(plan.architecture, StackSpec):
        return _NARROWEST_LAYER
    if not entry.run_spec.terms.shared_recipe:
        return 0
    own = preset_values(plan.found, plan.preset, plan.architecture).get("model.width")
    return own if own and not entry.asked("params") else _NARROWEST_NETWORK


def _too_narrow(entries: list[Entry]) -> list[Entry]:
    return [
        entry for entry in entries if entry.plan.size and getattr(entry.plan.settings, "width", 0) < _narrowest(entry)
    ]


def _wide_enough(entries: list[Entry], device: torch.device) -> list[Entry]:
    """The stack gives way for all alike. If that is not enough, the command asks for a larger size."""
    if not (narrow := _too_narrow(entries)):
        return entries
    first, shallow = narrow[0].plan, {"model.blocks": _longest_pattern(entries)}
    for lighter in (shallow, shallow | {"model.feedforward": 0}):
        if not _too_narrow(others := _with_stack(entries, lighter, device)):
            changes = " and ".join(f"{name}={value}" for name, value in lighter.items())
            note(f"{first.task_name}: every stack has {changes}, or {first.label} would be too narrow at this size")
            return others
    enough = max(_least_size(entry, device) for entry in narrow)
    step = 10 ** max(0, len(str(enough)) - 2)
    raise InputError(
        f"At {first.size:,} parameters {first.label} would be {getattr(first.settings, 'width', 0)} wide on "
        f"{first.task_name}, too narrow to be itself. Ask for a larger size: --params {-(-enough // step) * step}"
    )


def _least_size(entry: Entry, device: torch.device) -> int:
    plan = entry.plan
    for width in range(_narrowest(entry), _narrowest(entry) + 128):
        with suppress(Exception):  # a width that it rejects
            settings = plan.settings.changed(width=width)
            if sizing.runs(plan.architecture, settings, plan.signature, device):
                return sizing.count_parameters(plan.architecture, settings, plan.signature)
    return 2 * plan.parameters


def _same_size(entries: list[Entry], device: torch.device) -> list[Entry]:
    """Where widths are coarse, a size near the one asked for may be one that all can come close to."""
    sized = [entry for entry in entries if entry.plan.size]

    def are_equal(some: Sequence[Entry]) -> bool:
        sizes = [entry.plan.parameters for entry in some if entry.plan.size]
        return max(sizes) <= _EQUAL * min(sizes)

    if len({entry.plan.size for entry in sized}) != 1 or not sized[0].run_spec.terms.shared_recipe or are_equal(sized):
        return entries
    for factor in _OTHER_SIZES:
        terms = {"size": round(factor * (sized[0].plan.size or 0))}
        others = [e.redrafted(replace(e.run_spec, terms=replace(e.run_spec.terms, **terms)), device) for e in entries]  # type: ignore[arg-type]
        if are_equal(others) and not _too_narrow(others):
            return others
    return entries


def _same_history(entries: list[Entry], device: torch.device) -> list[Entry]:
    """Carried state is more context than a window, so in a comparison either all have it or none."""
    history = [getattr(entry.plan.task.settings, "history", None) for entry in entries]
    for (_, plan), chosen in zip(entries, history, strict=True):
        if chosen == "carried" and (obstacle := why_it_cannot_carry(plan, device, by_default=False)):
            raise InputError(f"{plan.label} cannot carry its state: {obstacle}. Use task.history=windows or auto.")
    able = {
        entry.run_spec.label: why_it_cannot_carry(entry.plan, device, by_default=True) is None
        for entry, chosen in zip(entries, history, strict=True)
        if chosen == "auto"
    }

    def settled(entry: Entry) -> Entry:
        run_spec, plan = entry
        if run_spec.label not in able or "task.history" in plan.architecture.needs:
            return entry
        carried = all(able.values()) if run_spec.terms.shared_recipe else able[run_spec.label]
        if carried == carries(plan):
            return entry
        run_spec = run_spec.amended({"task.history": "carried" if carried else "windows"})
        return Entry(run_spec, run_spec.draft(device))

    return [settled(entry) for entry in entries]
