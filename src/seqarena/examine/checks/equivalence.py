"""Whether two forms of a layer, given the same weights, have the same outputs and gradients."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from seqarena.core.aux_loss import aux_loss_sources, collecting_aux_losses
from seqarena.examine.checks.harness.dependence import RANDOM
from seqarena.examine.checks.harness.float64 import float64_copy
from seqarena.examine.checks.harness.target import COARSE, LayerTarget, gap
from seqarena.examine.checks.harness.warmed_model import SEED
from seqarena.examine.checks.result import CheckResult
from seqarena.examine.faults import ignoring_faults
from seqarena.nn.kernels.precision import without_cudnn

Results = dict[str, Tensor]
"""The outputs and the gradients, each under what a message calls it."""

_OUTPUTS, _AUX_LOSS = "the outputs", "the auxiliary loss"
_CLOSE, _CLOSE_WITHOUT_FLOAT64 = 1e-4, 1e-3  # of a tensor's largest value
_TIMES_ROUNDING = 16
_NOISE = 1e-6  # for a loss that should be zero, and as a share of the largest gradient for one of those
_ROWS = 3
_LISTED = 4
_CAUSES = {
    _OUTPUTS: "Look at what is carried to that position, at the borders of chunks, and at constants.",
    _AUX_LOSS: "The outputs agree, so look at the loss that forward returns with them.",
}
_CAUSE_IN_GRADIENTS = "The outputs agree, so look for a detach, a no_grad or a fault in a backward pass of your own."


@dataclass(frozen=True)
class Difference:
    what: str
    share: float
    """Of its largest value."""
    length: int
    training: bool
    position: int | None
    """Of the first output that differs."""

    def __str__(self) -> str:
        where = "" if self.position is None else f", first at position {self.position}"
        mode = " in training mode" * self.training
        return f"at length {self.length}{mode}, the relative error is {self.share:.2g} in {self.what}{where}"


def check_equivalence(layer: LayerTarget, other: LayerTarget, name: str) -> CheckResult:
    """`other`, which is called `name`, is the form that is trusted. It is given the weights of `layer`."""
    ours, theirs = (dict(each.module.layer.named_parameters()) for each in (layer, other))
    pairs = _paired(ours, theirs)
    if len(pairs) < max(len(ours), len(theirs)):
        only_ours, only_theirs = _listed(ours, {*pairs}), _listed(theirs, {*pairs.values()})
        return CheckResult(
            False,
            f"cannot share its weights with {name}. Without a partner are {only_ours} here, and {only_theirs} there",
            "Give both forms parameters of the same names and shapes.",
            {"paired": pairs},
        )
    _share_weights(layer, other, pairs)
    if other.varies(seed=1):
        return replace(RANDOM, detail=f"is held to {name}, which {RANDOM.detail}")
    if (is_random := _draws_in_training(other)) != _draws_in_training(layer):
        detail = f"differs from {name}: only {name if is_random else 'this form'} draws random numbers in training"
        return CheckResult(False, detail, "Give both forms the same dropout.", {"paired": pairs})
    guessed = ", ".join(f"{own} with {partner}" for own, partner in pairs.items() if own != partner)
    if found := first_difference(layer, other, pairs, layer.lengths):
        cause = _CAUSES.get(found.what, _CAUSE_IN_GRADIENTS)
        cause += f" Weights of other names were paired by shape and order: {guessed}." * bool(guessed)
        return CheckResult(False, f"differs from {name}: {found}", cause, vars(found) | {"paired": pairs})
    detail = f"has the outputs and gradients of {name} with the same weights, at lengths up to {layer.longest:,}"
    detail += ". That is in evaluation mode alone, since both draw random numbers in training" * is_random
    return CheckResult(True, detail, evidence={"paired": pairs})


@torch.no_grad()
def _share_weights(layer: LayerTarget, other: LayerTarget, pairs: Mapping[str, str]) -> None:
    """Buffers and frozen weights too, but no constant, which is a part of the equations.

    A constant is what neither training nor the seed has changed.
    """
    assert layer.rebuild is not None
    modules = layer.module, layer.rebuild(SEED + 1).module
    ours, fresh = (each.get_submodule("layer").state_dict(keep_vars=True) for each in modules)
    theirs = dict(other.module.layer.named_parameters()) | dict(other.module.layer.named_buffers())
    for own, partner in ({name: name for name, _ in other.module.layer.named_buffers()} | dict(pairs)).items():
        if own in ours and ours[own].shape == theirs[partner].shape:
            is_made = own in fresh and not nn.parameter.is_lazy(fresh[own])
            if ours[own].requires_grad or not (is_made and ours[own].equal(fresh[own])):
                theirs[partner].copy_(ours[own])


def _draws_in_training(layer: LayerTarget) -> bool:
    x = layer.random_inputs(2, layer.usable_length(8))
    return gap(layer(x, training=True), layer(x, training=True, seed=1)) > COARSE


def _paired(ours: Mapping[str, Tensor], theirs: Mapping[str, Tensor]) -> dict[str, str]:
    """By name. Those whose names the other form lacks go to the first that is free and has their shape."""
    pairs = {name: name for name in ours if name in theirs and ours[name].shape == theirs[name].shape}
    free = [name for name in theirs if name not in ours]
    for name in (name for name in ours if name not in theirs):
        if partner := next((each for each in free if theirs[each].shape == ours[name].shape), None):
            pairs[name] = partner
            free.remove(partner)
    return pairs


def _listed(weights: Mapping[str, Tensor], paired: set[str]) -> str:
    left = [f"{name} {tuple(weight.shape)}" for name, weight in weights.items() if name not in paired]
    return ", ".join(left[:_LISTED] or ["none"]) + f" and {len(left) - _LISTED} more" * (len(left) > _LISTED)


def first_difference(
    layer: LayerTarget,
    trusted: LayerTarget,
    pairs: Mapping[str, str],
    lengths: list[int],
    changed: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Difference | None:
    """At the shortest length that shows one. `layer` runs inside `changed`.

    Both run in their own precision, since a fast form may turn slow in float64. A float64 copy of the trusted one tells
    how much rounding to allow. Training mode is left out where it draws random numbers.
    """
    for length, training in _cases(trusted, lengths):
        x = layer.random_inputs(_ROWS, length)
        wanted = _results(trusted, x, training, pairs)
        with changed():
            found = _results(layer, x, training, {name: name for name in pairs})
        if next(_differing(found, wanted, wanted, _CLOSE, _CLOSE), None) is None:
            continue
        precise, close = wanted, _CLOSE_WITHOUT_FLOAT64
        with ignoring_faults():
            twin = replace(trusted, module=float64_copy(trusted.module), original=trusted)
            precise, close = _results(twin, x, training, pairs), _CLOSE
        close = max(close, trusted.rounding * trusted.module.autocast)
        # A layer may be another function in float64, as nn.RMSNorm is, whose eps follows the type.
        most = max(_CLOSE_WITHOUT_FLOAT64, _TIMES_ROUNDING * trusted.rounding)
        for what, wrong in _differing(found, wanted, precise, close, most):
            position = int(wrong.any(dim=2).any(dim=0).int().argmax()) if what == _OUTPUTS else None
            share = (found[what] - wanted[what]).abs().max() / max(found[what].abs().max(), wanted[what].abs().max())
            return Difference(what, share.nan_to_num(1).item(), length, training, position)
    return None


def _cases(trusted: LayerTarget, lengths: list[int]) -> Iterator[tuple[int, bool]]:
    for training in (False,) if _draws_in_training(trusted) else (False, True):
        yield from ((length, training) for length in lengths if trusted.takes(length, _ROWS, training))


def _results(target: LayerTarget, x: Tensor, training: bool, names: Mapping[str, str]) -> Results:
    weights = {f"the gradient of {own}": target.module.layer.get_parameter(name) for own, name in names.items()}
    sources = {"the gradient of the input": (x := x.clone().requires_grad_())} | weights
    trained = [what for what, each in sources.items() if each.requires_grad]
    with torch.enable_grad(), without_cudnn():  # whose RNNs have no gradients in evaluation mode
        with collecting_aux_losses(aux_loss_sources(target.module)) as aux_losses:
            y = target.track(x, training=training)
        aux_loss = sum(aux_losses, x.new_zeros(())).sum()
        loss = (y * target.random_inputs(len(x), x.shape[1], seed=2)).sum() + aux_loss
        found = torch.autograd.grad(loss, [sources[what] for what in trained], materialize_grads=True)
    results = {_OUTPUTS: y.detach().clone(), _AUX_LOSS: aux_loss.detach()}
    results |= {what: torch.zeros_like(each) for what, each in sources.items()}
    return results | {what: each.to_dense() for what, each in zip(trained, found, strict=True)}


def _differing(
    found: Results, wanted: Results, precise: Results, close: float, most: float
) -> Iterator[tuple[str, Tensor]]:
    """Each with its elements that are off. One that is not finite always is. Rounding excuses a share up to `most`."""
    largest = {what: each.abs().max().item() for what, each in wanted.items() if each.numel()}
    steepest = max(size for what, size in largest.items() if what not in (_OUTPUTS, _AUX_LOSS))
    for what, size in largest.items():
        noise = 0 if what == _OUTPUTS else _NOISE * (1 if what == _AUX_LOSS else steepest)
        rounding = (wanted[what].to(precise[what].dtype) - precise[what]).abs().max().item()
        allowed = max(close * size, noise, min(_TIMES_ROUNDING * rounding, most * size + _TIMES_ROUNDING * noise))
        if (wrong := ~((found[what] - wanted[what]).abs() <= allowed)).any():
            yield what, wrong
