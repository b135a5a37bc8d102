"""The record with which a run or an evaluation starts."""

from datetime import UTC, datetime
from typing import Any

import torch

from seqarena.core.neutral import at_neutral
from seqarena.core.signature import Images
from seqarena.examine.measures.fingerprint import SHORT
from seqarena.examine.measures.length_fingerprint import Span
from seqarena.runs.code import Code
from seqarena.runs.folder import StoredRun
from seqarena.runs.record import RunRecord, Scoring
from seqarena.runs.setup import Setup
from seqarena.runs.spec import Component, Spec
from seqarena.runs.tensors import hash_tensors
from seqarena.study.identity import code_of, files_of
from seqarena.study.planning.measurements import measured
from seqarena.study.planning.planner import Plan
from seqarena.tasks.ladders import ladder_of
from seqarena.training.runtime import devices

_LADDER = {"task.rungs", "task.test_rungs"}
_PIECES, _PIECES_OF_OURS = 32, 4  # through which a probe carries the state


def first_record(plan: Plan, seed: int, device: torch.device) -> RunRecord:
    """Of a training run."""
    return _record(plan, seed, ["train", "valid", plan.scope.split], device).updated(code=planned_code(plan))


def evaluation_record(plan: Plan, source: StoredRun | None, device: torch.device) -> RunRecord:
    """Of the weights of `source`, or of a pretrained model. All that it says of their training is that run's."""
    record = _record(plan, source.record.spec.seed if source else 0, [plan.scope.split], device)
    if source is None:
        return record.updated(code=code_of(plan))
    run = source.record
    spec = record.spec.updated(
        model=run.spec.model,  # in the words of its run, whose row it shares
        train=run.spec.train | plan.recipe.model_dump(mode="json"),
        weights_from=run.id,
        weights_hash=hash_tensors(source.folder.weights),
    )
    # On a ladder, that sentence also says what the score is the mean of.
    selection = "" if _LADDER & set(spec.differences(run.spec)) else run.scoring.selection
    return record.updated(
        id=spec.id,
        spec=spec,
        trained_as=run.spec,
        code=run.code or code_of(plan),
        setup=inherited_setup(run, spec),
        scoring=record.scoring.updated(training_range=_seen_by(run, plan), selection=selection),
        **{name: getattr(run, name) for name in ("beyond_preset", "asked_at", "pretrained", "declared", "one_way")},
    )


def _record(plan: Plan, seed: int, splits: list[str], device: torch.device) -> RunRecord:
    task, architecture, settings, recipe = plan.task, plan.architecture, plan.settings, plan.recipe
    spec = Spec.on(
        task,
        plan.task_name,
        plan.found.version,
        splits,
        model=Component(
            name=architecture.name, version=architecture.version, settings=settings.model_dump(mode="json")
        ),
        train=recipe.model_dump(mode="json") | (_validation(plan) if "valid" in splits else {}) | _timing(plan),
        seed=seed,
        split=plan.scope.split,
        limit=plan.scope.limit,
        started_from=plan.start.fingerprint if plan.start else None,
        neutral=[f"model.{k}" for k in at_neutral(settings)] + [f"train.{k}" for k in at_neutral(recipe)],
        inactive=[
            *(f"model.{k}" for k in settings.inactive()),
            *recipe.inactive_with(type(task), architecture.penalties),
        ],
    )
    scoring = Scoring.of(
        task,
        context=task.context(),
        max_length=plan.signature.max_length,
        training_range=_training_range(plan),
        selection=task.selection(),
    )
    return RunRecord(
        id=spec.id,
        status="running",
        label=plan.label,
        preset=plan.entrant.preset,
        beyond_preset=plan.beyond_preset,
        spec=spec,
        asked_at=datetime.now(UTC),
        model_reference=architecture.reference,
        task_reference=plan.found.reference,
        pretrained=plan.start.origin if plan.start else architecture.origin,
        setup=plan.setup,
        parameters=plan.parameters,
        non_embedding_parameters=plan.non_embedding_parameters,
        receptive_field=plan.receptive_field,
        stack=architecture.stack(settings),
        declared=plan.declared,
        one_way=plan.one_way,
        warnings=[*plan.warnings, *task.warnings(plan.scope.split)],
        scoring=scoring,
        environment=devices.environment(device, recipe.tf32),
    )


def _validation(plan: Plan) -> dict[str, Any]:
    """How the task has checkpoints and trials chosen. Nobody sets it, but stored runs have gone without it."""
    is_sampled = plan.task.sampled("valid", plan.recipe.valid_limit) is not plan.task
    facts = {
        "valid_sample": is_sampled and "spread",
        "trial_sample": is_sampled and plan.setup.is_trial and plan.trial_limit and "spread",
        "latest_at_chance": plan.task.validates_beyond_training,
    }
    return {name: value for name, value in facts.items() if value}


def _timing(plan: Plan) -> dict[str, Any]:
    """Kernels decide how many steps fit into a budget in seconds. Under any other, they only change rounding."""
    return {"whole_layer_kernels": plan.whole_layer_kernels} if plan.recipe.seconds else {}


def _code_now(plan: Plan) -> Code:
    return code_of(plan, trains=True, carries=plan.carries, spans=_spans(plan))


def planned_code(plan: Plan) -> Code:
    question = ("code", plan.settings, plan.signature, plan.carries, _spans(plan))
    found = measured(plan.entrant, plan.architecture, question, lambda: _code_now(plan).model_dump(mode="json"))
    return Code.model_validate(found)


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
        return None if _code_now(plan).behaves_like(code) else edited[0]
    return None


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
    # A rung may count pairs or tokens, of which that length says nothing.
    keys = [key for key in plan.task.training_range() if known and (key == "length" or not ladder_of(plan.task))]
    return run.scoring.training_range or dict.fromkeys(keys, length or 0)


def _training_range(plan: Plan) -> dict[str, int]:
    """Weights that come from another run have also seen what that one saw."""
    earlier = _seen_by(plan.start.run.record, plan) if plan.start else {}
    return {key: max(highest, earlier.get(key, 0)) for key, highest in plan.task.training_range().items()}
