"""Runs a module in float64 throughout, even one that casts to float32 inside, so that rounding hides nothing."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

M = TypeVar("M", bound=nn.Module)

_TYPES = {
    **dict.fromkeys((torch.float32, torch.float16, torch.bfloat16), torch.float64),
    torch.complex64: torch.complex128,
}
_CASTS: dict[Callable[..., Any], Callable[..., Any]] = {
    **dict.fromkeys((Tensor.float, Tensor.half, Tensor.bfloat16), Tensor.double),
    Tensor.cfloat: Tensor.cdouble,  # type: ignore[attr-defined]
}


def _widened(argument: Any) -> Any:
    return _TYPES.get(argument, argument) if isinstance(argument, torch.dtype) else argument


class _WideCasts(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        named = {name: _widened(value) for name, value in (kwargs or {}).items()}
        return _CASTS.get(function, function)(*map(_widened, args), **named)


@contextmanager
def in_float64() -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with _WideCasts():
            yield
    finally:
        torch.set_default_dtype(before)


def float64_copy(module: M) -> M:
    """Unlike `double`, it also widens complex tensors and those that are plain attributes."""
    twin = copy.deepcopy(module)
    for part in twin.modules():
        for tensor in (*part.parameters(recurse=False), *part.buffers(recurse=False), *vars(part).values()):
            if isinstance(tensor, Tensor):
                tensor.data = tensor.data.to(_widened(tensor.dtype))
    return twin
