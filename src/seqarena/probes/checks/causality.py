"""Whether any output depends on a later input. Outputs are compared, so a leak needs no gradient to be found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch

from seqarena.probes.checks.dependence import ALL, Movement, moved
from seqarena.probes.checks.finding import Finding
from seqarena.probes.checks.subject import COARSE, Subject, finite

_LONGEST_IN_FLOAT64 = 512
_POSITIONS_AT_ONCE = 8192
_CONFIRMING_ROWS = 8


@dataclass(frozen=True)
class _Leak:
    length: int
    cut: int
    """The first input that was changed."""
    movement: Movement


def check_causality(
    subject: Subject,
    lengths: Sequence[int],
    *,
    every_cut_to: int = 0,
    in_training: bool = False,
    in_float64: bool = True,
) -> Finding:
    """`lengths` rise. Up to `every_cut_to`, the future is tried from every position, and beyond it from a few."""
    for training in (False, True)[: 1 + in_training]:
        search, clean = partial(_search, subject, training, every_cut_to, in_float64), 1
        for length in lengths:
            if leak := search(length):
                while leak.length - clean > 1:  # for the smallest evidence
                    middle = (clean + leak.length) // 2
                    shorter = search(middle)
                    leak, clean = (shorter, clean) if shorter else (leak, middle)
                return _explain(subject, leak, training, in_float64)
            clean = length
    modes = "in evaluation and training mode" if in_training else "in evaluation mode"
    return Finding(True, f"lets no input move an earlier output, at lengths up to {lengths[-1]:,}, {modes}")


def _search(subject: Subject, training: bool, every_cut_to: int, in_float64: bool, length: int) -> _Leak | None:
    last = length == subject.longest
    if length < 2 or not (last or subject.takes(length, training=training)):
        return None
    usual = {1, 2, length // 3, length // 2, length - 1, *(2**power for power in range(4, length.bit_length()))}
    few = sorted(cut for cut in usual if 0 < cut < length)
    cuts = range(1, length) if length <= every_cut_to else few
    if not in_float64 or length > _LONGEST_IN_FLOAT64:
        return _first_leak(subject, length, cuts, training)
    leak = subject.finely(lambda form: _first_leak(form, length, cuts, training))
    # A layer may choose another kernel by the type of its input.
    return leak or (_first_leak(subject, length, few, training) if last else None)


def _first_leak(subject: Subject, length: int, cuts: Sequence[int], training: bool) -> _Leak | None:
    """Each row tries another cut. A suspect is confirmed on new inputs, cut alike in all rows, which may be mixed."""
    rows = min(max(2, len(cuts)), _rows(length, 32))
    x, other = subject.draw(rows, length), subject.draw(rows, length, seed=1)
    before, positions = finite(subject(x, training=training)), torch.arange(length, device=subject.device)
    for start in range(0, len(cuts), rows):
        own = [cuts[min(start + row, len(cuts) - 1)] for row in range(rows)]
        past = (positions < torch.tensor(own, device=subject.device)[:, None])[..., None]
        after = finite(subject(torch.where(past, x, other), training=training))
        worst, row = ((after - before).abs() * past).amax(dim=(1, 2)).max(dim=0)
        cut = own[int(row)]
        if worst > subject.floor * before.abs().max() and (found := _moves(subject, length, cut, length, training)):
            return _Leak(length, cut, found)
    return None


def _rows(length: int, most: int) -> int:
    return max(2, min(most, _POSITIONS_AT_ONCE // length))


def _moves(subject: Subject, length: int, start: int, end: int, training: bool) -> Movement | None:
    """Whether the inputs from `start` to `end` move any output before them."""
    x = subject.draw(_rows(length, _CONFIRMING_ROWS), length, seed=2)
    return moved(subject, x, (ALL, slice(start, end)), (ALL, slice(start)), training)


def _explain(subject: Subject, leak: _Leak, training: bool, in_float64: bool) -> Finding:
    def moves(which: Subject, start: int, end: int) -> Movement | None:
        probe = partial(_moves, length=leak.length, start=start, end=end, training=training)
        return (which.finely(probe) if in_float64 and leak.length <= _LONGEST_IN_FLOAT64 else None) or probe(which)

    changed = [leak.cut, leak.length - 1]
    for single in dict.fromkeys(changed):
        if found := moves(subject, single, single + 1):
            leak, changed = replace(leak, cut=single, movement=found), [single, single]
            break
    causes = []
    if training:
        causes.append("Evaluation mode does not: suspect batch normalisation, or a mask that training leaves out.")
    if subject.rebuild and not moves(subject.rebuild(0), leak.cut, leak.length):
        causes.append("It appears once training has begun: suspect a gate or a weight that only starts at zero.")
    if in_float64 and not _carries_gradient(subject, leak, training):
        causes.append("No gradient flows through it: suspect detach, no_grad, argmax or sorting.")
    if leak.movement.share < COARSE:
        causes.append("It is faint, but more than rounding: suspect a finite mask, or a maximum over all positions.")
    if leak.length > 3 and in_float64:
        causes.append("A shorter input shows nothing: suspect an FFT that wraps round, or the borders of chunks.")
    usual = "Pad convolutions on the left only and FFTs to twice the length, mask attention, and do not pool over time."
    first, last = changed
    which = f"input {first}" if first == last else f"inputs {first} to {last}"
    return Finding(
        False,
        f"sees the future{' in training mode' if training else ''}: at length {leak.length:,}, changing {which} moves "
        f"output {leak.movement.position} by {leak.movement.size:.2g}",
        " ".join(causes) or usual,
        {"length": leak.length, "inputs": changed, "output": leak.movement.position, "change": leak.movement.size}
        | {"training": training},
    )


def _carries_gradient(subject: Subject, leak: _Leak, training: bool) -> bool:
    x = subject.draw(2, leak.length).requires_grad_()
    try:
        with torch.enable_grad():
            past = subject.track(x, training=training)[:, : leak.cut]
            if not past.requires_grad:
                return False
            (gradient,) = torch.autograd.grad(past, x, torch.randn_like(past), materialize_grads=True)
    except RuntimeError:  # cuDNN's recurrent layers have no backward pass in evaluation mode
        return True
    return bool(gradient[:, leak.cut :].any())
