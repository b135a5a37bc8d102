"""Tries out a model that our tests have never seen, before it trains and again before it is scored."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from seqarena.core.errors import InputError, SeqarenaError
from seqarena.core.plugins import blame
from seqarena.core.predictor import Architecture, Predictor
from seqarena.core.settings import Settings
from seqarena.core.signature import Signature
from seqarena.core.task import Task
from seqarena.probes import screening
from seqarena.training.machine import is_out_of_memory, reseed

_SHORT = 64


def screen(
    architecture: Architecture, settings: Settings, built_for: Signature, task: Task[Any], device: torch.device
) -> int | None:
    """Check a fresh build, and give its receptive field."""
    name, signature = architecture.name, task.signature
    if not (architecture.foreign or (architecture.pretrained and signature.next_step)):
        with torch.device("meta"):
            return architecture.build(settings, built_for).receptive_field
    reseed(device, 0)
    probe = screening.Probe(architecture.build(settings, built_for).to(device), signature, device, name)
    if not architecture.foreign:
        probe.require_causal(min(signature.max_length, _SHORT), training=False)
        return None
    try:
        probe.take_a_step()
        probe.require_reloadable(architecture.build(settings, built_for))
        probe.require_independent_rows(min(signature.max_length, _SHORT))
        if signature.next_step:
            for training in (False, True):
                probe.require_causal(min(signature.max_length, _SHORT), training)
            probe.require_causal(signature.max_length, training=False)  # a circular convolution leaks only here
        return probe.measure_receptive_field(task.reach) if task.reach else None
    except Exception as error:
        if is_out_of_memory(error):
            return None  # the run will record this outcome, and no score escapes `vet_trained`
        raise


def vet_trained(predictor: Predictor, architecture: Architecture, task: Task[Any], device: torch.device) -> None:
    """A leak behind a gate that starts near zero shows only once training has opened it."""
    if architecture.foreign and task.signature.next_step:
        probe = screening.Probe(predictor, task.signature, device, architecture.name)
        for length in {min(task.signature.max_length, _SHORT), task.signature.max_length}:
            probe.require_causal(length, training=False)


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
