"""The record with which a run or an evaluation starts."""

from datetime import UTC, datetime
from typing import Any

import torch

from seqarena.core.neutral import at_neutral
from seqarena.core.signature import Images
from seqarena.examine.measures.fingerprint import SHORT
from seqarena.examine.measures.length_fingerprint import Span
from seqarena.runs.folder import StoredRun
from seqarena.runs.record import Code, Component, RunRecord, Scoring, Setup, Spec
from seqarena.runs.tensors import hash_tensors
from seqarena.study.identity import code_of, files_of, probed
from seqarena.study.planning.measurements import measured
from seqarena.study.planning.planner import Plan
from seqarena.training.runtime import devices

_PIECES, _PIECES_OF_OURS = 32, 4  # through which a probe carries the state


def new_record(
    plan: Plan, seed: int, splits: list[str], device: torch.device, source: StoredRun | None = None
) -> RunRecord:
    task, architecture = plan.task, plan.architecture
    spec = _spec(plan, seed, splits, source)
    scoring = Scoring.of(
        task,
        context=task.context(),
        max_length=plan.signature.max_length,
        training_range=_seen_by(source.record, plan) if source else _training_range(plan),
        selection=source.record.scoring.selection if source else task.selection(),
    )
    return RunRecord(
        id=spec.id,
        status="running",
        label=plan.label,
        preset=plan.entrant.preset,
        beyond_preset=source.record.beyond_preset if source else plan.beyond_preset,
        spec=spec,
        trained_as=source.record.spec if source else None,
        code=source.record.code if source else None,
        asked_at=source.record.asked_at if source else datetime.now(UTC),
        model_reference=architecture.reference,
        task_reference=plan.found.reference,
        pretrained=source.record.pretrained if source else plan.start.origin if plan.start else architecture.origin,
        setup=inherited_setup(source.record, spec) if source else plan.setup,
        parameters=plan.parameters,
        receptive_field=plan.receptive_field,
        stack=architecture.stack(plan.settings),
        declared=source.record.declared if source else plan.declared,
        one_way=source.record.one_way if source else plan.one_way,
        warnings=[*plan.warnings, *task.warnings(plan.scope.split)],
        scoring=scoring,
        environment=devices.environment(device, plan.recipe.tf32),
    )


def _spec(plan: Plan, seed: int, splits: list[str], source: StoredRun | None) -> Spec:
    task, architecture, train = plan.task, plan.architecture, plan.recipe.model_dump(mode="json")
    model = Component(
        name=architecture.name, version=architecture.version, settings=plan.settings.model_dump(mode="json")
    )
    inactive = [f"model.{name}" for name in plan.settings.inactive()]
    return Spec.on(
        task,
        plan.task_name,
        plan.found.version,
        splits,
        model=source.record.spec.model if source else model,  # in the words of its run, whose row it shares
        train=source.record.spec.train | train if source else train | _validation(plan, splits),
        seed=seed,
        split=plan.scope.split,
        limit=plan.scope.limit,
        weights_from=source.record.id if source else None,
        weights_hash=hash_tensors(source.folder.weights) if source else None,
        started_from=plan.start.fingerprint if plan.start else None,
        neutral=[f"model.{k}" for k in at_neutral(plan.settings)] + [f"train.{k}" for k in at_neutral(plan.recipe)],
        inactive=[*inactive, *plan.recipe.inactive_with(type(task), architecture.penalties)],
    )


def _validation(plan: Plan, splits: list[str]) -> dict[str, Any]:
    """How the task has checkpoints chosen. Nobody sets it, but stored runs have gone without it."""
    if "valid" not in splits:
        return {}
    is_sampled = plan.task.sampled("valid", plan.recipe.valid_limit) is not plan.task
    facts = {"valid_sample": is_sampled and "spread", "latest_at_chance": plan.task.validates_beyond_training}
    return {name: value for name, value in facts.items() if value}


def planned_code(plan: Plan) -> Code:
    arguments = (plan.settings, plan.signature, True, plan.carries, _spans(plan))

    def measure() -> object:
        return code_of(plan.architecture, *arguments).model_dump(mode="json")

    return Code.model_validate(measured(plan.entrant, plan.architecture, ("code", *arguments), measure))


def _spans(plan: Plan) -> list[Span]:
    """All that the task gives a model, and the short fingerprint does not."""
    if isinstance(plan.signature.inputs, Images):
        return []
    spans = [Span(length) for length in sorted({*plan.task.probed_lengths} - {min(SHORT, plan.signature.max_length)})]
    if plan.carries:
        pieces = _PIECES if plan.architecture.is_plugin else _PIECES_OF_OURS
        spans.append(Span(getattr(plan.task, "stride", plan.signature.max_length), pieces))
    return spans


def vouches_for(code: Code | None, plan: Plan) -> bool:
    """Whether a change of the user's layer that bears on this plan's score would show against `code`."""
    if not plan.architecture.is_plugin:
        return True
    return code is not None and not code.unknown and all(str(span) in code.at_lengths for span in _spans(plan))


def changed_meanwhile(plan: Plan, code: Code | None) -> str | None:
    """A file that was edited during this command, and that the layer has run or read again."""
    if code is None:
        return None
    if changed := code.changed_files(files_of(plan.architecture)):
        return changed[0]
    if edited := [name for each in plan.architecture.dependencies for name in each.edited_settings()]:
        now = probed(plan.architecture, plan.settings, plan.signature, True, plan.carries, _spans(plan))
        return None if now.behaves_like(code) else edited[0]
    return None


def first_record(plan: Plan, seed: int, device: torch.device) -> RunRecord:
    """Of a training run."""
    code = planned_code(plan)
    return new_record(plan, seed, ["train", "valid", plan.scope.split], device).updated(code=code)


def inherited_setup(source: RunRecord, evaluation: Spec) -> Setup:
    """An evaluation stays at its run's point of a sweep, unless it changes the task in more than its test lengths."""
    changed = {name for name in evaluation.differences(source.spec) if name.startswith("task.")} - {"task.test_lengths"}
    was, now = source.spec.task, evaluation.task
    stays = not changed and (was.name, was.version) == (now.name, now.version)
    return source.setup.updated(command=None, sweep=source.setup.sweep if stays else None)


def _seen_by(run: RunRecord, plan: Plan) -> dict[str, int]:
    """A run that had no test lengths has recorded no range."""
    length = run.spec.task.settings.get("length")
    known = isinstance(length, int) and run.spec.task.name == plan.task_name
    return run.scoring.training_range or (dict.fromkeys(plan.task.training_range(), length or 0) if known else {})


def _training_range(plan: Plan) -> dict[str, int]:
    """Weights that come from another run have also seen what that one saw."""
    earlier = _seen_by(plan.start.source.run.record, plan) if plan.start else {}
    return {key: max(highest, earlier.get(key, 0)) for key, highest in plan.task.training_range().items()}
