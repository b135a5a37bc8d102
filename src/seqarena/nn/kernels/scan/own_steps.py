"""Our own recurrences, whose passes are compiled from a step. It is known to be pure, and so is recorded only once."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from seqarena.nn.kernels.fused.dispatch import unfused
from seqarena.nn.kernels.operation import Arguments, Operation, Outputs
from seqarena.nn.kernels.scan.kernel_cache import PASSES, compiled_for, kinds_of, remembered, run_compiled
from seqarena.nn.kernels.scan.tape import Tape


class ScannedOperation(Operation[Arguments, Outputs]):
    """`by_steps` takes the twin's arguments, and calls `scan_own`."""

    def __init__(self, name: str, twin: Callable[Arguments, Outputs], by_steps: Callable[Arguments, Outputs]) -> None:
        super().__init__(name, twin, PASSES)
        self._by_steps = by_steps

    def __call__(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Outputs:
        self.shapes.check(*arguments, **keywords)
        return (self._by_steps if self.can_serve(*arguments) else self.twin)(*arguments, **keywords)


def scan_own(
    step: Callable[..., Sequence[Tensor]], states: Sequence[Tensor], inputs: Sequence[Tensor],
    weights: Sequence[Tensor] = (), options: tuple[Any, ...] = (),
) -> tuple[Tensor, ...]:  # fmt: skip
    """`step(*options, *weights, *states, *inputs_at_t)` returns its outputs and then its states, and so does this.

    It may use a weight only together with a state or an input, as whatever else it computes is never computed again.
    """
    kinds = kinds_of([*states, *inputs, *weights], len(states), len(inputs))
    if (found := remembered.get(key := (step, options, kinds))) is None:
        with torch.no_grad(), unfused():
            given, own = ([each.detach() for each in part] for part in ([*states, *(x[:, 0] for x in inputs)], weights))
            with (tape := Tape(given, set(map(id, own)), own)):
                results = step(*options, *own, *given)
        recorded, numbers = tape.finish(results), tape.constants[len(own) :]
        assert not any(each.ndim for each in numbers)
        found = remembered[key] = (
            compiled_for(recorded, tape, kinds + kinds_of(numbers, 0, 0), len(states), len(inputs)),
            numbers,
        )
    return run_compiled(found[0], *states, *inputs, *weights, *found[1])
