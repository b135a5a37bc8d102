"""Chooses between a Mac's cores and its GPU by the work, when the user has named no device.

The cores have workers and compiled loops. MPS has neither, pays for each kernel that it launches, and solves
triangular systems about ten times slower than the cores do. So it gets only large products. The choice rests on counts
and never on a timing, so that the same command has the same device, and the same rounding.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import nn

from seqarena.core.batch import Batch
from seqarena.core.model import ModelInput, Predictor
from seqarena.core.train_config import TrainConfig
from seqarena.examine.measures.work import count_work
from seqarena.training.runtime.devices import is_named
from seqarena.utils import torchrun
from seqarena.utils.console import note
from seqarena.utils.errors import InputError
from seqarena.utils.watchdog import WATCHDOG

APPLE_GPU = torch.device("mps")

# What the forward pass of a batch must have to repay the GPU: in all, and for each of its operations.
_FEWEST_FLOPS, _FEWEST_FLOPS_A_CALL = 1e10, 1e7
_COMPILED_LOOPS = ("seqarena.nn.layers.linear_rnn.", "seqarena.nn.layers.recurrent", "seqarena.nn.layers.slstm")


@dataclass(frozen=True)
class Workload:
    """Passes of one model over batches of `rows` examples. Nothing is made unless there is a choice."""

    build: Callable[[], Predictor]
    example: Callable[[], Batch]
    rows: int
    passes: int = 1


def device_for(workloads: Sequence[Workload], name: str | None, usual: torch.device) -> torch.device:
    """One device for all of them. `usual` is what `choose_device` gave for `name`."""
    if is_named(name) or usual.type != "cpu" or torchrun.processes() > 1 or not torch.backends.mps.is_available():
        return usual
    # Whatever MPS lacks raises an error of its own kind. A fault of the model shows again when it runs on the CPU.
    with suppress(Exception), WATCHDOG.watching(True):
        if _repays_the_gpu(workloads):
            for each in workloads:
                predictor = each.build().to(APPLE_GPU).eval()
                hidden = predictor(ModelInput.of(each.example(), APPLE_GPU)).hidden
                if hidden.requires_grad:
                    hidden.sum().backward()
                WATCHDOG.beat()
            note("This work is large enough for the Mac's GPU. --device cpu keeps it on the cores.")
            return APPLE_GPU
    return usual


@torch.no_grad()
def _repays_the_gpu(workloads: Sequence[Workload]) -> bool:
    surplus = 0.0
    for each in workloads:
        predictor = each.build().eval()
        if any(map(_has_compiled_loops, predictor.modules())):
            return False
        example = ModelInput.of(each.example(), torch.device("cpu"))
        work = count_work(lambda: predictor.head(predictor(example).hidden))  # noqa: B023 (it is called at once)
        if work.solves_triangular:
            return False
        surplus += each.passes * (each.rows * work.flops - max(_FEWEST_FLOPS, _FEWEST_FLOPS_A_CALL * work.calls))
        WATCHDOG.beat()
    return surplus > 0


def _has_compiled_loops(module: nn.Module) -> bool:
    return any(kind.__module__.startswith(_COMPILED_LOOPS) for kind in type(module).__mro__)


def require_precision_on(device: torch.device, recipe: TrainConfig) -> None:
    if recipe.tf32 and device.type != "cuda":
        raise InputError("train.precision=tf32 would have no effect: it needs a CUDA GPU. Leave it out.")
