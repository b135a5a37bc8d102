"""The checks that a run's score depends on, made on code that our tests have never seen."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import torch

from seqarena.core.model import ModelSpec, Predictor
from seqarena.core.signature import Images, Signature
from seqarena.core.task import Task
from seqarena.examine.checks.batching import check_independence, check_padding
from seqarena.examine.checks.causality import check_causality
from seqarena.examine.checks.cuts import WORK
from seqarena.examine.checks.harness.target import LayerTarget, ModelTarget
from seqarena.examine.checks.harness.warmed_model import SEED, WarmedModel, as_model, distinct, users_layers
from seqarena.examine.checks.receptive_field import measure_receptive_field
from seqarena.examine.checks.result import CheckResult
from seqarena.examine.checks.weights import check_save_load
from seqarena.examine.faults import describe_fault
from seqarena.models.blueprint import Blueprint
from seqarena.plugins.loading import describe_plugin_error
from seqarena.training.runtime.devices import is_out_of_memory
from seqarena.utils.errors import CheckFailed, InputError, SeqarenaError
from seqarena.utils.watchdog import Stalled

_SHORT = 64
_LENGTHS = (2, 3, 17, _SHORT)
_LONGEST_AS_A_WHOLE = 512
_SHARE_ONCE_TRAINED = 1 / 4  # of the work: every seed pays it, and a leak that training has used is not faint
_BATCH_SIZE = "Its score would depend on the batch size."
_NEXT_STEP = "Its next-step score would mean nothing."
_RIVALS = "Its rivals on this task only look back."


class LayerFailed(InputError):
    """A user's layer raised an error, which on another device it might not."""


def check_before_training(blueprint: Blueprint, task: Task[Any], device: torch.device) -> int | None:
    """Check a fresh build, and give its receptive field."""
    architecture, build = blueprint.architecture, blueprint.build
    name, signature = architecture.name, task.signature
    if not (architecture.is_plugin or (architecture.pretrained and signature.next_step)):
        with torch.device("meta"):
            return build().receptive_field
    if not architecture.is_plugin:
        model = replace(as_model(build().to(device), signature, device), longest=min(signature.max_length, _SHORT))
        _require(check_causality(model, [model.longest], work=0, in_float64=False), name, _NEXT_STEP)
        return None
    try:
        warmed = WarmedModel(build, signature, device, _SHORT)
        for layer in warmed.layers:
            _require(check_save_load(layer, SEED), name)  # a run is always built again from its own seed
            _require(check_independence(layer), name, _BATCH_SIZE)
        if signature.next_step or task.wants_causal:
            _require_causal(warmed.model, warmed.layers, architecture, task, trained=False)
        for layer in warmed.layers:
            _require_padding(layer, task, name)
        return measure_receptive_field(warmed.model, task.reach) if task.reach else None
    except Exception as error:
        if is_out_of_memory(error):
            return None  # the run will record this outcome, and no score escapes `check_after_training`
        raise


def check_after_training(predictor: Predictor, architecture: ModelSpec, task: Task[Any], device: torch.device) -> None:
    """Some faults open only after more training than a trial has, and a trial that ran out of memory found none."""
    if not architecture.is_plugin:
        return
    layers = users_layers(predictor, device)
    for layer in layers:
        _require(check_independence(layer), architecture.name, _BATCH_SIZE)
    if task.signature.next_step:
        _require_causal(as_model(predictor, task.signature, device), layers, architecture, task, trained=True)
    for layer in distinct(layers):
        _require_padding(layer, task, architecture.name)


def _require_causal(
    model: ModelTarget, layers: Sequence[LayerTarget], architecture: ModelSpec, task: Task[Any], trained: bool
) -> None:
    consequence = _NEXT_STEP if task.signature.next_step else _RIVALS
    # Where a state is carried, the pieces of a lane are shorter than the window.
    given = sorted({getattr(task, "stride", model.longest), model.longest})
    for built in layers:
        layer = replace(built, longest=max(built.longest, model.longest))  # a run may be scored on longer windows
        # The other parity costs a long pass, and training does not change how lengths are handled.
        lengths = sorted({*_LENGTHS, *given, *task.probed_lengths, layer.longest, layer.longest - (not trained)})
        lengths = [length for length in lengths if length <= layer.longest]
        work = WORK * (_SHARE_ONCE_TRAINED if trained else 1) / len(layers)
        finding = check_causality(layer, lengths, every_cut_to=_SHORT // 2, work=work, in_training=not trained)
        _require(finding, architecture.name, consequence)
    # In its place, a layer meets other values, and with a carried memory other lengths.
    for carries in (False, True)[: 1 + architecture.stateful]:
        lengths = given if carries else [min(model.longest, _LONGEST_AS_A_WHOLE)]
        finding = check_causality(replace(model, carries=carries, on_symbols=True), lengths, work=0, in_float64=False)
        _require(finding, architecture.name, consequence)


def _require_padding(layer: LayerTarget, task: Task[Any], name: str) -> None:
    try:
        finding = check_padding(layer)
    except Exception as error:
        finding = CheckResult(False, f"fails on a padded batch: {describe_fault(error)}")
    if finding.failed and _pads(task):
        _require(finding, name, "This task pads its batches, so its score would depend on the batch size.")


def _require(finding: CheckResult, name: str, consequence: str = "") -> None:
    if finding.failed:
        raise CheckFailed(replace(finding, cause=f"{consequence} {finding.cause}".strip()).about(name))


def _pads(task: Task[Any]) -> bool:
    """It opens data, so it is asked only about a layer that padding would disturb."""
    if isinstance(task.signature.inputs, Images):  # which have one size, and are slow to read
        return False
    for split in ("valid", "test"):
        with suppress(InputError):  # to predict, or to score one split, the others need not be there
            batches = task.eval_batches(split, _SHORT, None)
            if any(batch.lengths is not None or batch.continues is not None for batch in batches):
                return True
    return False


def reach_warnings(receptive_field: int | None, task: Task[Any], architecture: ModelSpec) -> list[str]:
    is_control = (receptive_field == 1 or architecture.name == "identity") and not architecture.is_plugin
    if is_control or receptive_field is None or task.reach is None or receptive_field >= task.reach:
        return []
    return [
        f"its receptive field is {receptive_field:,} position{'s' * (receptive_field > 1)}, but the task needs "
        f"{task.reach:,}; give it more depth or wider kernels"
    ]


@contextmanager
def wrap_plugin_errors(architecture: ModelSpec, signature: Signature) -> Iterator[None]:
    """Report an exception from a user's layer as bad input."""
    try:
        yield
    except Exception as error:
        if isinstance(error, SeqarenaError) or not architecture.is_plugin:
            raise
        fault = describe_plugin_error(error)
        if isinstance(error, Stalled):
            raise LayerFailed(f"{architecture.name} hung on a trial batch ({fault}).") from error
        fix = (
            "If it needs a GPU, run it on one: --device cuda."
            if any(sign in fault.lower() for sign in ("cuda", "triton"))
            else "It should build a module that maps (batch, length, width) to the same shape, for any length up to "
            f"{signature.max_length:,}."
        )
        raise LayerFailed(f"{architecture.name} failed on a trial batch ({fault}). {fix}") from error
