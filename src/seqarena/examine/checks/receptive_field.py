"""The receptive field, as measured."""

import torch

from seqarena.examine.checks.harness.dependence import ALL, moved
from seqarena.examine.checks.harness.target import CheckTarget, finite
from seqarena.nn.kernels.precision import without_cudnn

_LONGEST_IN_FLOAT64 = 2048
_POSITIONS = 4096
_CLIFF = 100  # an edge falls by this factor from one position to the next; a fading memory does not


def measure_receptive_field(target: CheckTarget, length: int) -> int | None:
    """How many positions reach the last output, counting its own. None if no edge lies within `length`."""
    if length > _LONGEST_IN_FLOAT64:
        return _measure(target, length)
    return target.finely(lambda form: _measure(form, length))


@torch.enable_grad()
def _measure(target: CheckTarget, length: int) -> int | None:
    # Several rows, since a ReLU may cut the one path to the edge; an even number, since they may be pairs.
    x = target.random_inputs(2 * max(1, min(4, _POSITIONS // length // 2)), length)
    x = (x.double() if target.original else x).requires_grad_()
    with without_cudnn():  # its recurrent layers have no backward pass in evaluation mode
        last = target.track(x)[:, -1]
        if not last.requires_grad:
            return None
        (gradient,) = torch.autograd.grad(last, x, torch.randn_like(last), materialize_grads=True)
    # The largest gradient at each position or any before it. MPS has no sound cummax.
    rising, numbers = finite(gradient).abs().amax(dim=(0, 2)).cpu().cummax(dim=0).values, torch.finfo(x.dtype)
    outside, inside = rising[:-1], rising[1:]
    rounding, underflow = _CLIFF * numbers.eps * rising[-1], numbers.tiny**0.5
    edges = ((outside <= rounding) & (inside > _CLIFF * outside) & (inside > underflow)).nonzero()
    if not len(edges):
        return None
    first = int(edges[0]) + 1
    # Some paths carry no gradient.
    return None if moved(target, x.detach().float(), (ALL, slice(first)), (ALL, slice(-1, None))) else length - first
