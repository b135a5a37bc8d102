"""Whether stepping with a state gives the outputs of the parallel form."""

from itertools import accumulate, cycle, takewhile

from seqarena.examine.checks.harness.dependence import RANDOM, difference, tolerance
from seqarena.examine.checks.harness.target import CheckTarget, LayerTarget, finite
from seqarena.examine.checks.harness.warmed_model import users_layers
from seqarena.examine.checks.result import CheckResult
from seqarena.examine.faults import succeeds
from seqarena.models.user_layers.calling import declares_our_step, step_signature

_SINGLE_STEPS = 40
_PIECES = (7, 1, 32, 2, 64)


def check_stepping(target: CheckTarget, longest: int) -> CheckResult:
    if foreign := _foreign_step(target):
        return CheckResult(
            None,
            f"has a step{foreign} of another kind, which is not used. seqarena calls step(x, state=None), where x is "
            "(batch, length, width), for the outputs and the next state",
            evidence={"signature": f"step{foreign}"},
        )
    if not target.steps:
        return CheckResult(None, "has no step(x, state)")
    if target.varies(seed=1):
        return RANDOM
    length = target.usable_length(longest)
    cuts = list(takewhile(lambda cut: cut < length, accumulate(cycle(_PIECES))))
    for how, borders in (("one position", list(range(1, min(length, _SINGLE_STEPS)))), ("several positions", cuts)):
        if found := target.finely(lambda form: _stepping_differs(form, length, borders)):  # noqa: B023
            position, size = found
            return CheckResult(
                False,
                f"steps to other outputs than it gives in parallel: fed {how} at a time, output {position} is the "
                f"first to differ, by {size:.2g}",
                "step(x, state) takes the next one or more positions and None at the start, and returns their outputs "
                "and the next state. Look for a state that is too short, or for positions that start again from 0.",
                {"position": position, "change": size},
            )
    detail = f"steps to the outputs of its parallel form, singly and in pieces, over {length:,} positions"
    return CheckResult(True, detail)


def _foreign_step(target: CheckTarget) -> str | None:
    """The arguments of a user's `step` that was written for another caller."""
    for bare in users_layers(target.module, target.device):
        layer = bare.module.layer
        if (signature := step_signature(layer)) is None:
            continue
        # A crash of one that has our signature is a fault, unless it merely takes one position at a time.
        if not (bare.steps and (_takes(bare, 3) or (declares_our_step(layer) and not _takes(bare, 1)))):
            return f"({', '.join(signature.parameters)})"
    return None


def _takes(layer: LayerTarget, positions: int) -> bool:
    return succeeds(lambda: layer.step_through([layer.random_inputs(2, min(positions, layer.longest))]))


def _stepping_differs(target: CheckTarget, length: int, borders: list[int]) -> tuple[int, float] | None:
    x = target.random_inputs(2, length)
    whole, stepped = target(x), target.step_through(x.tensor_split(borders, dim=1))
    if not difference(target, whole, stepped):
        return None
    errors = (finite(stepped) - finite(whole)).abs().amax(dim=(0, 2))
    first = int((errors > tolerance(target) * finite(whole).abs().max()).int().argmax())
    return first, errors[first].item()
