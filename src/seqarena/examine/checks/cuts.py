"""Chooses the cuts at which a leak is looked for. A cut is the first input that counts as the future.

To prove a cut sound takes a row of its own, so all of them cost the square of the length. Where that is too much, rows
are shared: each has single inputs replaced far apart, like the teeth of a comb. An honest layer's outputs then change
at a tooth and after it, whereas a leak makes them jump before it. The teeth with the sharpest jumps are combed again,
further apart, until each can have its own row. Gradients would need as many rows, and miss a leak that has none.
"""

from collections.abc import Callable
from typing import Any

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from seqarena.examine.checks.harness.rows import Rows
from seqarena.examine.checks.harness.target import CheckTarget
from seqarena.examine.faults import succeeds
from seqarena.examine.measures.work import rough_flops

WORK = 5e10
"""The most multiplications that giving every cut its own row may take: about two seconds of one core."""

_ALWAYS_AFFORDABLE = 128  # cuts
_FEWEST_COMBS = 16
_SHARE_FOR_COMBS = 1 / 12  # of the rows that the work allows, in the first round; more would add little
_KEPT = 16  # one tooth in so many is combed again
_BACKGROUND = 4  # positions before a jump that it is compared with
_ROUNDING = 1e-5  # of a typical change
_PER_ELEMENT = 48  # writing a number to memory takes as long as this many in a matrix product
_PER_PAIR = 128  # at least, in fused attention, whose softmax costs the same at any width


def usual_cuts(length: int) -> list[int]:
    """Enough for a leak at every position. The largest power of two is also a border of all the common chunks."""
    usual = {1, length // 3, 2 ** ((length - 1).bit_length() - 1), length - 1}
    return sorted(cut for cut in usual if 0 < cut < length)


def suspect_cuts(rows: Rows, work: float) -> list[int]:
    """Every cut if `work` allows, and otherwise those that look worst when all are combed."""
    cuts = torch.arange(1, rows.length)
    if len(cuts) <= _ALWAYS_AFFORDABLE or len(cuts) <= (affordable := work / _work_of_a_row(rows.target, rows.length)):
        return cuts.tolist()
    combs = max(_FEWEST_COMBS, int(affordable * _SHARE_FOR_COMBS))
    finalists = combs // 2
    worst: list[int] = []  # of each round, since a leak from far ahead may show under another tooth than its own
    while len(cuts) > finalists:
        ranked = _ranked(rows, cuts.sort().values, combs)
        worst.append(int(ranked[0]))
        cuts, combs = ranked[: max(finalists, len(cuts) // _KEPT)], finalists
    return sorted([*dict.fromkeys([*worst, *cuts.tolist()])][:finalists])


def _ranked(rows: Rows, cuts: Int64[Tensor, " cut"], combs: int) -> Int64[Tensor, " cut"]:
    """The worst first. `cuts` rise, and are dealt to the combs in turn."""
    comb = torch.arange(len(cuts)) % combs
    teeth: Bool[Tensor, "combs length"] = torch.zeros(combs, rows.length, dtype=torch.bool)
    teeth[comb, cuts] = True
    jumps = torch.cat([_jumps(change) for change in rows.changes(teeth)]).cpu()
    # Of the outputs since the tooth before, those that are clear of its own jump.
    since = torch.cat([cuts.new_zeros(combs), cuts[:-combs] + 2])
    spans = zip(comb.tolist(), since.tolist(), cuts.tolist(), strict=True)
    anywhere = torch.stack([jumps[own, min(start, cut - 1) : cut].max() for own, start, cut in spans])
    # Ranked apart, since the largest of many honest jumps would drown a faint one at the likeliest place.
    places = [scores.argsort(descending=True, stable=True).argsort() for scores in (jumps[comb, cuts - 1], anywhere)]
    return cuts[torch.minimum(places[0], 2 * places[1] + 1).argsort(stable=True)]


def _jumps(change: Float[Tensor, "rows length width"]) -> Float[Tensor, "rows length"]:
    """How much more the change differs from that one position earlier than it did just before."""
    steps = (change / change.abs().max().clamp(min=1e-30)).diff(dim=1, prepend=torch.zeros_like(change[:, :1]))
    energy = steps.float().square().mean(dim=2)
    before = functional.pad(energy, (_BACKGROUND, -1)).unfold(1, _BACKGROUND, 1).mean(dim=2)
    return energy / (before + _ROUNDING**2 * energy.mean()).clamp(min=1e-30)


class _Counter(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.elements = self.attentions = 0

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        self.attentions += "attention" in getattr(function, "__name__", "")
        for each in result if isinstance(result, tuple) else (result,):
            if isinstance(each, Tensor) and each._base is None:  # a view is free
                self.elements += each.numel()
        return result


def _work_of_a_row(target: CheckTarget, length: int) -> float:
    """Its time, in multiplications. `count_work` would take hundreds of times as long as a recurrent layer's pass."""
    x, counter = target.random_inputs(2, length), _Counter()
    with counter:
        if not succeeds(lambda: target(x)):  # no layer has to allow being watched
            counter.attentions = 1
    weights = sum(weight.numel() for weight in target.module.parameters())
    pairs = counter.attentions * length**2 * max(_PER_PAIR, target.shape[0])
    return rough_flops(weights, length) / 2 + pairs + _PER_ELEMENT * max(counter.elements, x.numel()) / len(x)
