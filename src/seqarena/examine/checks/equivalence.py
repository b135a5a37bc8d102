"""Whether two forms of a layer, given the same weights, have the same outputs and gradients."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from seqarena.examine.checks.harness.dependence import RANDOM
from seqarena.examine.checks.harness.float64 import float64_copy
from seqarena.examine.checks.harness.target import COARSE, LayerTarget, gap
from seqarena.examine.checks.result import CheckResult
from seqarena.examine.faults import ignoring_faults
from seqarena.nn.kernels.precision import without_cudnn

Results = dict[str, Tensor]
"""The outputs and the gradients, each under what a message calls it."""

_OUTPUTS = "the outputs"
_CLOSE, _CLOSE_WITHOUT_FLOAT64 = 1e-4, 1e-3  # of a tensor's largest value
_TIMES_ROUNDING = 16
_NOISE = 1e-6  # of the largest gradient of all, for one that should be zero
_ROWS = 3
_LISTED = 4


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
    with torch.no_grad():
        for own, partner in pairs.items():
            theirs[partner].copy_(ours[own])
        buffers, saved = dict(other.module.named_buffers()), layer.module.state_dict()
        for key in buffers.keys() & saved.keys():
            if buffers[key].shape == saved[key].shape:
                buffers[key].copy_(saved[key])
    if other.varies(seed=1):
        return replace(RANDOM, detail=f"is held to {name}, which {RANDOM.detail}")
    guessed = ", ".join(f"{own} with {partner}" for own, partner in pairs.items() if own != partner)
    if found := first_difference(layer, other, pairs, layer.lengths):
        if found.what == _OUTPUTS:
            cause = "Look at what is carried to that position, and at the borders of chunks."
        else:
            cause = "The outputs agree, so look for a detach, a no_grad or a fault in a backward pass of your own."
        cause += f" Weights of other names were paired by shape and order: {guessed}." * bool(guessed)
        return CheckResult(False, f"differs from {name}: {found}", cause, vars(found) | {"paired": pairs})
    detail = f"has the outputs and gradients of {name} with the same weights, at lengths up to {layer.longest:,}"
    return CheckResult(True, detail, evidence={"paired": pairs})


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
        if next(_differing(found, wanted, wanted, _CLOSE), None) is None:
            continue
        precise, close = wanted, _CLOSE_WITHOUT_FLOAT64
        with ignoring_faults():
            twin = replace(trusted, module=float64_copy(trusted.module), original=trusted)
            precise, close = _results(twin, x, training, pairs), _CLOSE
        for what, wrong in _differing(found, wanted, precise, max(close, trusted.rounding * trusted.module.autocast)):
            position = int(wrong.any(dim=2).any(dim=0).int().argmax()) if what == _OUTPUTS else None
            share = (found[what] - wanted[what]).abs().max() / max(found[what].abs().max(), wanted[what].abs().max())
            return Difference(what, share.nan_to_num(1).item(), length, training, position)
    return None


def _cases(trusted: LayerTarget, lengths: list[int]) -> Iterator[tuple[int, bool]]:
    x = trusted.random_inputs(2, trusted.usable_length(8))
    is_random = gap(trusted(x, training=True), trusted(x, training=True, seed=1)) > COARSE
    for training in (False,) if is_random else (False, True):
        yield from ((length, training) for length in lengths if trusted.takes(length, _ROWS, training))


def _results(target: LayerTarget, x: Tensor, training: bool, names: Mapping[str, str]) -> Results:
    weights = {f"the gradient of {own}": target.module.layer.get_parameter(name) for own, name in names.items()}
    sources = {"the gradient of the input": (x := x.clone().requires_grad_())} | weights
    trained = [what for what, each in sources.items() if each.requires_grad]
    with torch.enable_grad(), without_cudnn():  # whose RNNs have no gradients in evaluation mode
        y = target.track(x, training=training)
        direction = target.random_inputs(len(x), x.shape[1], seed=2).to(y.dtype)
        found = torch.autograd.grad(y, [sources[what] for what in trained], direction, materialize_grads=True)
    results = {_OUTPUTS: y.detach().clone()} | {what: torch.zeros_like(each) for what, each in sources.items()}
    return results | {what: each.to_dense() for what, each in zip(trained, found, strict=True)}


def _differing(found: Results, wanted: Results, precise: Results, close: float) -> Iterator[tuple[str, Tensor]]:
    """Each with its elements that are off. One that is not finite always is."""
    largest = {what: each.abs().max().item() for what, each in wanted.items() if each.numel()}
    noise = _NOISE * max(size for what, size in largest.items() if what != _OUTPUTS)
    for what, size in largest.items():
        rounding = (wanted[what].to(precise[what].dtype) - precise[what]).abs().max().item()
        allowed = max(close * size, _TIMES_ROUNDING * rounding, 0 if what == _OUTPUTS else noise)
        if (wrong := ~((found[what] - wanted[what]).abs() <= allowed)).any():
            yield what, wrong
