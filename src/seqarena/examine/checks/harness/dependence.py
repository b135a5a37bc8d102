"""Tells whether some outputs depend on some inputs, or only round differently when those change.

An FFT spreads the rounding of every input over every output. That rounding is as large when the inputs move by a
thousandth as when they are replaced, whereas a real dependence shrinks with the move. So a change counts only if it
is several times what a slight move causes. In half precision the move must be larger, or it would be rounded away.
"""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from seqarena.examine.checks.harness.target import CheckTarget, Inputs, Outputs, finite, gap
from seqarena.examine.checks.result import CheckResult

Places = tuple[slice, slice]
"""Rows and positions."""

ALL = slice(None)
RANDOM = CheckResult(None, "gives other outputs on every evaluation, so two ways of computing them cannot be compared")

_SLIGHT, _SLIGHT_IN_BF16 = 1e-3, 1 / 16
_TIMES_ROUNDING = 4
_GROSS = 1e-2  # of the largest output, which rounding reaches only in half precision


@dataclass(frozen=True)
class Movement:
    position: int
    """Among those watched, the one that moved most."""
    size: float
    share: float
    """Of the largest output."""


def moved(target: CheckTarget, x: Inputs, changed: Places, watched: Places, training: bool = False) -> Movement | None:
    """Replace the inputs at `changed`, and see whether the outputs at `watched` follow."""
    other = x.clone()
    other[changed] = target.unlike(x)[changed]
    before = finite(target(x, training=training))
    change = (finite(target(other, training=training)) - before)[watched].abs()
    size = change.max().item()
    share = size / (before.abs().max().item() or 1)
    if share <= target.floor:
        return None
    native = target.original or target
    if share < _GROSS or share < native.rounding or gap(before, target(x, training=training)) > target.floor:
        # In the layer's own precision, since constants that it computed there are rounded in a float64 copy too.
        slight = min(max(_SLIGHT, _TIMES_ROUNDING * native.rounding), _SLIGHT_IN_BF16)
        start, end = (finite(native(each, training=training)) for each in (x, torch.lerp(x, other, slight)))
        if _by_position(change).max() <= _TIMES_ROUNDING * _by_position((end - start)[watched].abs()).max():
            return None
    return Movement(int(change.amax(dim=(0, 2)).argmax()), size, share)


def _by_position(change: Float[Tensor, "rows position width"]) -> Float[Tensor, " position"]:
    """A mean, so that the rare flip of an argmax under a slight move is not taken for rounding."""
    return change.mean(dim=(0, 2))


def tolerance(target: CheckTarget) -> float:
    """Other shapes take other kernels, which round differently."""
    return 1e-5 if target.original else max(1e-3, target.rounding)


def difference(target: CheckTarget, expected: Outputs, found: Outputs) -> float:
    """The largest, or 0 if rounding explains it."""
    return (finite(found) - finite(expected)).abs().max().item() if gap(expected, found) > tolerance(target) else 0.0
