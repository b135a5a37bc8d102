"""On a task of recall, how large a state a trained model needs for one example."""

import torch

from seqarena.core.model import Predictor
from seqarena.examine.checks.carrying import stepping_fault
from seqarena.examine.measures.decoding import state_after, state_bytes
from seqarena.plugins.loading import describe_plugin_error
from seqarena.study.planning.planner import Plan
from seqarena.utils.console import warn
from seqarena.utils.transfer import to_device


def measure_state(predictor: Predictor, plan: Plan, device: torch.device) -> int | None:
    """In bytes. A user's `step` counts only if it equals `forward`, which is what earned the score."""
    if not (plan.task.tests_recall and predictor.steps):
        return None
    example = to_device(next(plan.task.eval_batches(plan.scope.split, 1, 1)).inputs, device)
    if not plan.architecture.is_plugin:
        return state_bytes(state_after(predictor.eval(), example))
    try:
        if not (fault := stepping_fault(predictor.eval(), plan.signature, device)):
            return state_bytes(state_after(predictor.eval(), example))
    except Exception as error:
        fault = f"its step fails ({describe_plugin_error(error)})"
    warn(f"{plan.title}: the size of its state is not measured, since {fault}.")
    return None
