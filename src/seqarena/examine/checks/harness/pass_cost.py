"""Roughly what a forward pass costs, in multiplications. It is counted and not timed, so that findings repeat."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from seqarena.examine.checks.harness.target import CheckTarget

_PER_ELEMENT = 48  # writing a number to memory takes as long as this many in a matrix product
_PER_PAIR = 128  # at least, in fused attention, whose softmax costs the same at any width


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


def work_of_a_row(target: CheckTarget, length: int) -> float:
    x, counter = target.random_inputs(2, length), _Counter()
    try:
        with counter:
            target(x)
    except Exception:  # no layer has to allow being watched
        counter.attentions = 1
    weights = sum(weight.numel() for weight in target.module.parameters())
    pairs = counter.attentions * length**2 * max(_PER_PAIR, target.shape[0])
    return length * weights + pairs + _PER_ELEMENT * max(counter.elements, x.numel()) / len(x)
