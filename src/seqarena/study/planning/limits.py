"""Refuses a plan that cannot fit in memory, before it can freeze the machine, and options that would do nothing."""

from contextlib import suppress
from pathlib import Path

import psutil
import torch

from seqarena.core.signature import Images
from seqarena.study.planning.planner import Plan
from seqarena.study.planning.validation import require_relevant_to_device
from seqarena.training.activation_checkpointing import residual_blocks
from seqarena.utils.errors import InputError

_CONTAINERS_LIMIT = Path("/sys/fs/cgroup/memory.max")
_BYTES = 4
# With gradients, moments and the best so far.
_COPIES_OF_WEIGHTS = {"sgd": 3, "rmsprop": 4, "adamw": 5, "adamax": 5, "muon": 4}
_FEWEST_ACTIVATIONS = 2  # tensors of batch × length × width; most models keep dozens


def memory_of(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limits = [psutil.virtual_memory().total]
    with suppress(ValueError, OSError):
        limits.append(int(_CONTAINERS_LIMIT.read_text()))
    return min(limits)


def require_room(plan: Plan, device: torch.device, processes: int = 1) -> None:
    """Both estimates are lower bounds, so nothing that could run is refused."""
    memory, recipe = memory_of(device), plan.recipe
    require_relevant_to_device(recipe, device)
    if not recipe.steps:
        return

    def refusal(need: float, what: str, fix: str) -> InputError:
        sizes = f"at least {need / 1e9:,.0f} GB for {what}, and there are {memory / 1e9:,.0f} GB"
        return InputError(f"{plan.title} needs {sizes}. {fix}.")

    weights = _BYTES * _COPIES_OF_WEIGHTS[recipe.optimizer] * plan.parameters
    if weights > memory:
        raise refusal(weights, f"training {plan.parameters:,} parameters", "Lower --params or model.width")
    rows, length = recipe.rows(processes), plan.task.training_length
    if plan.task.has_curriculum or isinstance(plan.signature.inputs, Images):
        return  # it trains on less than its longest sequence
    activations = _BYTES * _FEWEST_ACTIVATIONS * rows * length * getattr(plan.settings, "width", 1)
    if weights + activations > memory:
        fix = "Lower train.batch_size or the task's length, or raise train.accumulate"
        raise refusal(weights + activations, f"a batch of {rows:,} × {length:,} positions", fix)


def require_blocks(plan: Plan) -> None:
    if plan.recipe.recompute and not residual_blocks(plan.architecture.build(plan.settings, plan.signature)):
        raise InputError(f"train.recompute would have no effect: {plan.label} is not made of blocks. Leave it out.")
