"""Whether any output depends on a later input. Outputs are compared, so a leak needs no gradient to be found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch

from seqarena.examine.checks.cuts import WORK, suspect_cuts, usual_cuts
from seqarena.examine.checks.harness.dependence import ALL, Movement, moved
from seqarena.examine.checks.harness.rows import Rows, rows_at_once
from seqarena.examine.checks.harness.target import COARSE, CheckTarget
from seqarena.examine.checks.result import CheckResult

_LONGEST_IN_FLOAT64 = 512
_CONFIRMING_ROWS = 8
_SHARE_IN_TRAINING = 1 / 4  # of the work: a leak there spoils the weights, but cannot flatter a score
_CONFIRMED = 3
_NEARLY_THE_WORST = 0.1


@dataclass(frozen=True)
class _Leak:
    length: int
    cut: int
    """The first input that was changed."""
    movement: Movement


def check_causality(
    target: CheckTarget,
    lengths: Sequence[int],
    *,
    every_cut_to: int = 0,
    work: float = WORK,
    in_training: bool = False,
    in_float64: bool = True,
) -> CheckResult:
    """`lengths` rise. The future is tried from every position of those up to `every_cut_to`, and from a few of the
    others. The last is then swept for a leak at any position, unless `work` is 0."""

    def search_in(training: bool, length: int, suspect: int = 1, work: float = 0) -> _Leak | None:
        if length < 2 or not (length == target.longest or target.takes(length, training=training)):
            return None
        every = length <= every_cut_to
        cuts = [*range(1, length)] if every else sorted({*usual_cuts(length), min(suspect, length - 1)})
        if in_float64 and length <= _LONGEST_IN_FLOAT64:
            leak = target.finely(lambda form: _first_leak(Rows(form, length, training, len(cuts)), cuts))
            if leak or not work:  # the sweep runs in the layer's own type, by which it may choose another kernel
                return leak
        rows = Rows(target, length, training, length if work else len(cuts))
        if work and not (training and rows.same_in_evaluation()) and not every:
            cuts = sorted({*cuts, *suspect_cuts(rows, work)})
        return _first_leak(rows, cuts)

    for training in (False, True)[: 1 + in_training]:
        search, clean = partial(search_in, training), 1
        allowed = work * (_SHARE_IN_TRAINING if training else 1)
        for length in lengths:
            if leak := search(length, work=allowed if length == lengths[-1] else 0):
                # For the smallest evidence. The lengths that looked clean may not have been cut where this one leaks.
                if leak.cut + 1 < length and (shortest := search(leak.cut + 1, suspect=leak.cut)):
                    leak, clean = shortest, shortest.cut
                while leak.length - clean > 1:
                    middle = (clean + leak.length) // 2
                    shorter = search(middle, suspect=leak.cut)
                    leak, clean = (shorter, clean) if shorter else (leak, middle)
                return _explain(target, leak, training, in_float64)
            clean = length
    modes = "in evaluation and training mode" if in_training else "in evaluation mode"
    return CheckResult(True, f"lets no input move an earlier output, at lengths up to {lengths[-1]:,}, {modes}")


def _first_leak(rows: Rows, cuts: Sequence[int]) -> _Leak | None:
    """Each row tries another cut. A suspect is confirmed on new inputs, cut alike in all rows, which may be mixed."""
    target, length = rows.target, rows.length
    future = torch.arange(length) >= torch.tensor(cuts)[:, None]
    moves = torch.cat([change.abs().amax(dim=2) for change in rows.changes(future)]).cpu()
    shares = moves.masked_fill(future, 0).amax(dim=1)
    # Among those that moved alike, the earliest gives the smallest evidence.
    order = shares.clamp(max=_NEARLY_THE_WORST * shares.max()).argsort(descending=True, stable=True).tolist()
    for index in dict.fromkeys([*order[: _CONFIRMED - 1], int(shares.argmax())]):
        if shares[index] > target.floor and (found := _moves(target, length, cuts[index], length, rows.training)):
            return _Leak(length, cuts[index], found)
    return None


def _moves(target: CheckTarget, length: int, start: int, end: int, training: bool) -> Movement | None:
    """Whether the inputs from `start` to `end` move any output before them."""
    x = target.random_inputs(rows_at_once(length, _CONFIRMING_ROWS), length, seed=2)
    return moved(target, x, (ALL, slice(start, end)), (ALL, slice(start)), training)


def _explain(target: CheckTarget, leak: _Leak, training: bool, in_float64: bool) -> CheckResult:
    def moves(which: CheckTarget, start: int, end: int) -> Movement | None:
        probe = partial(_moves, length=leak.length, start=start, end=end, training=training)
        return (which.finely(probe) if in_float64 and leak.length <= _LONGEST_IN_FLOAT64 else None) or probe(which)

    changed = [leak.cut, leak.length - 1]
    for single in dict.fromkeys(changed):
        if found := moves(target, single, single + 1):
            leak, changed = replace(leak, cut=single, movement=found), [single, single]
            break
    causes = []
    if training:
        causes.append("Evaluation mode does not: suspect batch normalisation, or a mask that training leaves out.")
    if target.rebuild and not moves(target.rebuild(0), leak.cut, leak.length):
        causes.append("It appears once training has begun: suspect a gate or a weight that only starts at zero.")
    if in_float64 and not _carries_gradient(target, leak, training):
        causes.append("No gradient flows through it: suspect detach, no_grad, argmax or sorting.")
    if leak.movement.share < COARSE:
        causes.append("It is faint, but more than rounding: suspect a finite mask, or a maximum over all positions.")
    if leak.length > 3 and in_float64:
        causes.append("A shorter input shows nothing: suspect an FFT that wraps round, or the borders of chunks.")
    usual = "Pad convolutions on the left only and FFTs to twice the length, mask attention, and do not pool over time."
    first, last = changed
    which = f"input {first}" if first == last else f"inputs {first} to {last}"
    return CheckResult(
        False,
        f"sees the future{' in training mode' if training else ''}: at length {leak.length:,}, changing {which} moves "
        f"output {leak.movement.position} by {leak.movement.size:.2g}",
        " ".join(causes) or usual,
        {"length": leak.length, "inputs": changed, "output": leak.movement.position, "change": leak.movement.size}
        | {"training": training},
    )


def _carries_gradient(target: CheckTarget, leak: _Leak, training: bool) -> bool:
    x = target.random_inputs(2, leak.length).requires_grad_()
    try:
        with torch.enable_grad():
            past = target.track(x, training=training)[:, : leak.cut]
            if not past.requires_grad:
                return False
            (gradient,) = torch.autograd.grad(past, x, torch.randn_like(past), materialize_grads=True)
    except RuntimeError:  # cuDNN's recurrent layers have no backward pass in evaluation mode
        return True
    return bool(gradient[:, leak.cut :].any())
