"""The checks that a run's score depends on, made on code that our tests have never seen."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import torch

from seqarena.core.errors import CheckFailed, InputError, SeqarenaError
from seqarena.core.plugins import blame
from seqarena.core.predictor import Architecture, Predictor
from seqarena.core.settings import Settings
from seqarena.core.signature import Signature
from seqarena.core.task import Task
from seqarena.probes.checks.batching import check_independence, check_padding
from seqarena.probes.checks.causality import check_causality
from seqarena.probes.checks.finding import Finding
from seqarena.probes.checks.reach import measure_receptive_field
from seqarena.probes.checks.robustness import fault_of
from seqarena.probes.checks.subject import Layer, Model
from seqarena.probes.checks.trial import SEED, Trial, as_model, users_layers
from seqarena.probes.checks.weights import check_save_load
from seqarena.training.machine import is_out_of_memory

_SHORT = 64
_LENGTHS = (2, 3, 17, _SHORT)
_NEXT_STEP = "Its next-step score would mean nothing."


def screen(
    architecture: Architecture, settings: Settings, built_for: Signature, task: Task[Any], device: torch.device
) -> int | None:
    """Check a fresh build, and give its receptive field."""
    name, signature, build = architecture.name, task.signature, partial(architecture.build, settings, built_for)
    if not (architecture.foreign or (architecture.pretrained and signature.next_step)):
        with torch.device("meta"):
            return build().receptive_field
    if not architecture.foreign:
        model = replace(as_model(build().to(device), signature, device), longest=min(signature.max_length, _SHORT))
        _require(check_causality(model, [model.longest], in_float64=False), name, _NEXT_STEP)
        return None
    try:
        trial = Trial(build, signature, device, _SHORT)
        for layer in trial.layers:
            _require(check_save_load(layer, SEED), name)  # a run is always built again from its own seed
            _require(check_independence(layer), name, "Its score would depend on the batch size.")
        if signature.next_step:
            _require_causal(trial.model, trial.layers, architecture, in_training=True)
        for layer in trial.layers:
            _require_padding(layer, task, name)
        return measure_receptive_field(trial.model, task.reach) if task.reach else None
    except Exception as error:
        if is_out_of_memory(error):
            return None  # the run will record this outcome, and no score escapes `vet_trained`
        raise


def vet_trained(predictor: Predictor, architecture: Architecture, task: Task[Any], device: torch.device) -> None:
    """Some leaks open only after more training than a trial has."""
    if architecture.foreign and task.signature.next_step:
        model = as_model(predictor, task.signature, device)
        _require_causal(model, users_layers(predictor, device), architecture, in_training=False)


def _require_causal(model: Model, layers: Sequence[Layer], architecture: Architecture, in_training: bool) -> None:
    for layer in layers:
        lengths = [*(length for length in _LENGTHS if length < layer.longest), layer.longest]
        finding = check_causality(layer, lengths, every_cut_to=_SHORT // 2, in_training=in_training)
        _require(finding, architecture.name, _NEXT_STEP)
    # In its place, a layer meets other values, and with a carried memory other lengths.
    for carries in (False, True)[: 1 + architecture.stateful]:
        finding = check_causality(replace(model, carries=carries), [model.longest], in_float64=False)
        _require(finding, architecture.name, _NEXT_STEP)


def _require_padding(layer: Layer, task: Task[Any], name: str) -> None:
    try:
        finding = check_padding(layer)
    except Exception as error:
        finding = Finding(False, f"fails on a padded batch: {fault_of(error)}")
    if finding.failed and _pads(task):
        _require(finding, name, "This task pads its batches, so its score would depend on the batch size.")


def _require(finding: Finding, name: str, consequence: str = "") -> None:
    if finding.failed:
        raise CheckFailed(replace(finding, cause=f"{consequence} {finding.cause}".strip()).about(name))


def _pads(task: Task[Any]) -> bool:
    """It opens data, so it is asked only about a layer that padding would disturb."""
    for split in ("valid", "test"):
        with suppress(InputError):  # to predict, or to score one split, the others need not be there
            batches = islice(task.eval_batches(split, _SHORT, None), 2)
            if any(batch.lengths is not None or batch.continues is not None for batch in batches):
                return True
    return False


def reach_warnings(receptive_field: int | None, task: Task[Any]) -> list[str]:
    if receptive_field is None or task.reach is None or receptive_field >= task.reach:
        return []
    return [
        f"its receptive field is {receptive_field:,} positions, but the task needs {task.reach:,}; "
        "give it more depth or wider kernels"
    ]


@contextmanager
def blaming(architecture: Architecture, signature: Signature) -> Iterator[None]:
    """Report an exception from a user's layer as bad input."""
    try:
        yield
    except Exception as error:
        if isinstance(error, SeqarenaError) or not architecture.foreign:
            raise
        raise InputError(
            f"{architecture.name} failed on a trial batch ({blame(error)}). It should build a module that maps "
            f"(batch, length, width) to the same shape, for any length up to {signature.max_length:,}."
        ) from error
