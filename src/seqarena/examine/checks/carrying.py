"""Whether a stack's `step` can be trusted with carried state, and with `predict`."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from seqarena.core.aux_loss import aux_loss_sources, collecting_aux_losses
from seqarena.core.model import Predictor
from seqarena.core.signature import Signature
from seqarena.examine.checks.harness.warmed_model import as_model, users_layers
from seqarena.examine.checks.preflight import wrap_plugin_errors
from seqarena.examine.checks.stepping import check_stepping
from seqarena.examine.faults import describe_fault
from seqarena.examine.measures.work import count_work
from seqarena.models.blueprint import Blueprint
from seqarena.models.stack import Stack
from seqarena.nn.kernels.precision import without_cudnn
from seqarena.training.runtime.devices import reseed
from seqarena.utils.watchdog import WATCHDOG

_LENGTH = 48
_SLOWER = 3  # times the calls of `forward`; a step that loops over positions in Python makes many more
_ROUNDING = 1e-2  # of the largest gradient
_TIMES_IN_GRADIENTS = 2  # a layer's own rounding, which the backward pass adds again


def obstacle_to_carrying(model: Blueprint, device: torch.device, by_default: bool) -> str | None:
    """Why training cannot carry this model's state. Only `by_default` is a slow step a reason."""
    if not model.architecture.may_carry:
        return None if model.architecture.stateful else "it has no state"
    with wrap_plugin_errors(model.architecture, model.signature), WATCHDOG.watching(model.architecture.is_plugin):
        return _obstacle_in_stack(model, device, by_default)


def _obstacle_in_stack(model: Blueprint, device: torch.device, by_default: bool) -> str | None:
    reseed(device, 0)
    predictor = model.build().to(device)
    (stack,) = (module for module in predictor.children() if isinstance(module, Stack))
    if not predictor.steps:
        return "it has no method step(x, state)"
    x = torch.randn(2, min(_LENGTH, model.signature.max_length), stack.stack.projection.in_features, device=device)
    try:
        if fault := stepping_fault(predictor, model.signature, device):
            return fault
        forward, step = partial(stack, x, lengths=None, state=None, keep=x.shape[1]), partial(stack.step, x, None)
        if by_default and count_work(step).calls > _SLOWER * count_work(forward).calls:
            return "its step is much slower than its forward pass"
        stack.layout  # noqa: B018 (it raises for a state that cannot be split by rows)
        own = max((layer.rounding for layer in users_layers(predictor, device)), default=0)
        rounding = max(_ROUNDING, _TIMES_IN_GRADIENTS * own)
        fault = _loses_aux_loss(stack, forward, step) or _wrong_gradients(stack, forward, step, rounding)
        return fault or _growing(stack, x, model.signature.max_length)
    except Exception as error:
        return f"its step fails ({describe_fault(error)})"


def stepping_fault(predictor: Predictor, signature: Signature, device: torch.device) -> str | None:
    model = as_model(predictor, signature, device)
    try:
        finding = check_stepping(model, min(_LENGTH, model.longest))
    except Exception as error:
        return f"its step fails ({describe_fault(error)})"
    return None if finding.passed else f"it {finding.detail}"


def _loses_aux_loss(stack: Stack, forward: Any, step: Any) -> str | None:
    def count(run: Any) -> int:
        with collecting_aux_losses(aux_loss_sources(stack)) as losses:
            run()
        return len(losses)

    stack.train()
    lost = count(step) < count(forward)
    stack.eval()
    return "its step does not return the auxiliary loss after the state" if lost else None


def _wrong_gradients(stack: Stack, forward: Any, step: Any, rounding: float) -> str | None:
    weights = [weight for weight in stack.parameters() if weight.requires_grad]

    def gradient(hidden: Tensor) -> Tensor:
        parts = torch.autograd.grad(hidden.sin().sum(), weights, materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    with without_cudnn():  # its recurrent layers have no backward pass in evaluation mode
        expected, found = gradient(forward().hidden), gradient(step().hidden)
    return (
        "its step gives other gradients" if (found - expected).abs().max() > rounding * expected.abs().max() else None
    )


@torch.no_grad()
def _growing(stack: Stack, x: Tensor, window: int) -> str | None:
    """A state may fill up for a while, as a convolution's does."""
    state, sizes = None, []
    for _ in range(2):
        for _ in range(-(-max(2 * window, stack.receptive_field or 0) // x.shape[1])):
            state = stack.step(x, state).state
            WATCHDOG.beat()
        sizes.append(sum(leaf.numel() for leaf in tree_leaves(state) if isinstance(leaf, Tensor)))
    return "its state keeps growing" if sizes[1] > sizes[0] else None
