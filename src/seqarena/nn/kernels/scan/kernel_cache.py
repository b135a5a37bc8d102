"""The steps that this process has compiled, and the operation that runs them."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from seqarena.nn.kernels.operation import Operation
from seqarena.nn.kernels.scan.refusal import CannotCompile
from seqarena.nn.kernels.scan.tape import Step, Tape
from seqarena.utils.clock import off_the_clock

if TYPE_CHECKING:
    from seqarena.nn.kernels.scan.compiled import Compiled

Kinds = tuple[tuple[tuple[int, ...], torch.dtype, bool], ...]

PASSES = "seqarena.nn.kernels.scan.passes"
_MOST_REMEMBERED, _MOST_VARIANTS = 1024, 64
remembered: dict[Any, Any] = {}
_variants: Counter[Any] = Counter()


def kinds_of(tensors: Sequence[Tensor], states: int, inputs: int) -> Kinds:
    """Each one's shape at one step, its type, and whether it needs a gradient. The inputs follow the states."""
    shapes: list[tuple[int, ...]] = [tuple(each.shape) for each in tensors]
    shapes[states : states + inputs] = [shape[:1] + shape[2:] for shape in shapes[states : states + inputs]]
    has_gradients = torch.is_grad_enabled()
    return tuple(
        [(shape, each.dtype, has_gradients and each.requires_grad) for shape, each in zip(shapes, tensors, strict=True)]
    )


def compiled_for(step: Step, tape: Tape, kinds: Kinds, states: int, inputs: int) -> "Compiled":
    if (compiled := remembered.get(key := (step, kinds, states, inputs, torch.get_default_dtype()))) is None:
        _variants[family := (tuple(tape.lines), kinds)] += 1
        if _variants[family] > _MOST_VARIANTS:
            raise CannotCompile(f"has been compiled for {_MOST_VARIANTS} values of a number. Give that as a tensor")
        with off_the_clock():
            from seqarena.nn.kernels.scan.compiled import Compiled, Leaf  # LLVM takes a while to import

            try:
                compiled = Compiled(step, tape, [Leaf(*each) for each in kinds], states, inputs)
            except CannotCompile as refusal:
                # The same operations may stand on other lines too.
                compiled = refusal.reason, tape.lines.index(refusal.line) if refusal.line in tape.lines else None
        if len(remembered) >= _MOST_REMEMBERED:
            remembered.clear()
            _variants.clear()
        remembered[key] = compiled
    if isinstance(compiled, tuple):
        reason, call = compiled
        raise CannotCompile(reason, None if call is None else tape.lines[call])
    return compiled


def _loop(compiled: "Compiled", *tensors: Tensor) -> tuple[Tensor, ...]:
    return compiled.loop(*tensors)


run_compiled = Operation("scan", _loop, PASSES)
