"""Tries many changes to one input, each in a row of its own."""

from collections.abc import Iterator

import torch
from jaxtyping import Bool
from torch import Tensor

from seqarena.examine.checks.harness.target import CheckTarget, Outputs, finite
from seqarena.utils.watchdog import WATCHDOG

_POSITIONS_AT_ONCE = 8192
_ROWS_AT_ONCE = 32


def rows_at_once(length: int, most: int) -> int:
    return max(2, min(most, _ROWS_AT_ONCE, _POSITIONS_AT_ONCE // length))


class Rows:
    """Every batch has one shape, so that it gets the same dropout and the same kernels."""

    def __init__(self, target: CheckTarget, length: int, training: bool, most: int = _ROWS_AT_ONCE) -> None:
        self.target, self.length, self.training = target, length, training
        self._x = target.random_inputs(rows_at_once(length, most), length)
        self._other = target.unlike(self._x)
        self._before = finite(target(self._x, training=training))

    def same_in_evaluation(self) -> bool:
        return torch.equal(self._before, finite(self.target(self._x)))

    def changes(self, replaced: Bool[Tensor, "rows length"]) -> Iterator[Outputs]:
        """How the outputs move when those inputs are replaced, as shares of the largest, a batch at a time."""
        scale = self._before.abs().max().item() or 1
        for part in replaced.to(self.target.device).split(len(self._x)):
            WATCHDOG.beat()
            whole = torch.cat([part, part.new_zeros(len(self._x) - len(part), self.length)])
            after = self.target(torch.where(whole[..., None], self._other, self._x), training=self.training)
            yield finite(after).sub_(self._before).div_(scale)[: len(part)]
