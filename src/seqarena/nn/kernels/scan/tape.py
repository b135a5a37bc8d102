"""A record of the PyTorch calls of one step, which is made on every call of `scan` and is the key to its kernels.

Calls that depend on neither the state nor the inputs are left out: their results, like weights, are the *constants*.
So whatever a step computes from its weights alone is computed once, by PyTorch.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from seqarena.nn.kernels.scan.refusal import CannotCompile, Line, current_line

_PLAIN = {int, bool, str, type(None), type(...), torch.dtype, torch.device, torch.memory_format, torch.layout, np.bool_}
_QUESTIONS = {
    "shape", "size", "dim", "ndim", "ndimension", "numel", "__len__", "dtype", "device", "layout", "is_cpu", "is_cuda",
    "is_floating_point", "is_complex", "is_nested", "is_sparse", "result_type", "__hash__",
}  # fmt: skip
_FACTORIES = {"zeros", "ones", "empty", "full"}  # recorded if the batch comes first, as a step may write into those
_ARITHMETIC = {"add", "sub", "mul", "div", "add_", "sub_", "mul_", "div_", "__rsub__", "__rdiv__"}
_HIDDEN_EFFECTS = {"as_strided", "requires_grad_", "detach_", "grad", "set_", "__set__"}


class Step(NamedTuple):
    """Tensors are numbered as they appear: from 0 up the state, inputs and results; from −1 down the constants."""

    calls: tuple[tuple[Callable[..., Any], Any, tuple[int, ...]], ...]
    """Each function, its arguments with holes for tensors, and the tensors' numbers."""
    results: tuple[int, ...]
    """The outputs, and then the next state."""

    def replay(
        self,
        given: Sequence[Tensor],
        constants: Sequence[Tensor],
        before: Callable[[int, list[Tensor]], None] | None = None,
    ) -> list[Tensor]:
        values = list(given)

        def tensors(numbers: tuple[int, ...]) -> Iterator[Tensor]:
            return iter([values[number] if number >= 0 else constants[~number] for number in numbers])

        for place, (function, frozen, numbers) in enumerate(self.calls):
            if before:
                before(place, values)
            own = tensors(numbers)
            arguments, keywords = (_thawed(each, own) for each in frozen)
            values += _tensors_in(function(*arguments, **dict(keywords)))
        return list(tensors(self.results))


class Tape(TorchFunctionMode):
    """The step runs as it would without it. `known` has the ids of the tensors that were there before."""

    def __init__(self, given: Sequence[Tensor], known: set[int], constants: Sequence[Tensor] = ()) -> None:
        super().__init__()
        self.constants = list(constants)
        self.lines: list[Line] = []
        self._calls: list[Any] = []
        self._numbers = {id(each): number for number, each in enumerate(given)}
        self._constant_numbers = {id(each): ~place for place, each in enumerate(constants)}
        self.values, self._known, self._made = list(given), known, list[Tensor]()  # held, so that no id comes twice
        self.given, self._has_gradients = len(given), torch.is_grad_enabled()
        self._outer: list[Tensor] = []
        self._refusal: CannotCompile | None = None

    def finish(self, results: Sequence[Tensor]) -> Step:
        if self._refusal:
            raise self._refusal
        return Step(tuple(self._calls), tuple(map(self._number, results)))

    def require_complete(self, step: Step) -> None:
        """TorchScript or an extension may change a tensor in place, and leave no trace in the record."""
        with torch.no_grad():
            again = step.replay(self.values[: self.given], self.constants)
        for each, number in zip(again, step.results, strict=True):
            if number >= 0 and not torch.allclose(each, self.values[number], rtol=1e-3, atol=1e-4, equal_nan=True):
                raise CannotCompile("changes a tensor unseen by PyTorch's own functions, as TorchScript can")

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords, name = keywords or {}, function.__name__
        if name == "__get__":
            name = function.__self__.__name__
        if not self._refusal and torch._C._are_functorch_transforms_active():
            self._refusal = CannotCompile("uses torch.func. Write the gradient out, or broadcast", current_line())
        if self._refusal or name in _QUESTIONS:
            return function(*arguments, **keywords)
        tensors: list[Tensor] = []
        try:
            own = self._lifted(*arguments) if name in _ARITHMETIC and len(arguments) == 2 else arguments
            frozen = _frozen(own, tensors), _frozen(tuple(keywords.items()), tensors) if keywords else (tuple,)
        except CannotCompile as refusal:
            self._refusal = CannotCompile(refusal.reason, current_line())
            return function(*arguments, **keywords)
        varies = not self._numbers.keys().isdisjoint(map(id, tensors))
        generator = None if varies else torch.get_rng_state()
        result = function(*arguments, **keywords)
        try:
            if generator is None or (name in _FACTORIES and result.shape[:1] == self.values[0].shape[:1]):
                self._record(function, name, frozen, tensors, result)
            elif not torch.equal(generator, torch.get_rng_state()):
                raise CannotCompile("draws random numbers")
            else:
                self._leave_out(name, keywords, tensors, result)
        except CannotCompile as refusal:
            self._refusal = CannotCompile(refusal.reason, current_line())
        return result

    def _lifted(self, x: Any, y: Any) -> tuple[Any, Any]:
        """A factor or a term becomes a constant, so that one which follows a schedule needs no further compiling."""
        if isinstance(y, float) and getattr(x, "dtype", None) is torch.float32:
            return x, self._made_here(torch.scalar_tensor(y, dtype=torch.float32, device="cpu"))
        return x, y

    def _record(self, function: Any, name: str, frozen: Any, tensors: list[Tensor], result: Any) -> None:
        results = _tensors_in(result)
        if name in _HIDDEN_EFFECTS:
            raise CannotCompile("sets an attribute of a tensor" if name == "__set__" else f"uses {name}")
        if not results and name != "__setitem__":
            raise CannotCompile(f"hands a tensor's values to Python ({name}). For a branch, use torch.where")
        if torch.is_grad_enabled() != self._has_gradients:
            raise CannotCompile("switches gradients off or on, as an autograd.Function does. Use detach()")
        if torch.is_autocast_enabled("cpu"):
            raise CannotCompile("runs under autocast")
        self._calls.append((function, frozen, tuple(map(self._number, tensors))))
        self.lines.append(current_line())
        for each in results:
            self._numbers[id(each)] = len(self.values)
            self.values.append(each)

    def _leave_out(self, name: str, keywords: dict[str, Any], tensors: list[Tensor], result: Any) -> None:
        in_place = (name.endswith("_") and not name.endswith("__")) or name.startswith("__i") or keywords.get("inplace")
        for each in tensors:
            self._require_known(each)
        self._outer += (each for each in tensors if not any(each is made for made in self._made))
        if tensors and ("out" in keywords or (result is None and name != "__setitem__")):
            raise CannotCompile(f"changes a tensor from outside it ({name})")
        is_changed = tensors and (name == "__setitem__" or (in_place and result is tensors[0]))
        if is_changed and storage_of(tensors[0]) in map(storage_of, self._outer + self.constants):
            raise CannotCompile("changes a tensor from outside it")
        for each in _tensors_in(result):
            self._made_here(each)

    def _made_here(self, tensor: Tensor) -> Tensor:
        self._known.add(id(tensor))
        self._made.append(tensor)
        return tensor

    def _number(self, tensor: Tensor) -> int:
        number = self._numbers.get(id(tensor), self._constant_numbers.get(id(tensor)))
        if number is None:
            self._require_known(tensor)
            number = self._constant_numbers[id(tensor)] = ~len(self.constants)
            self.constants.append(tensor)
        return number

    def _require_known(self, tensor: Tensor) -> None:
        if id(tensor) not in self._known:
            raise CannotCompile("uses a tensor that was made unseen, as by TorchScript, an extension or torch.func")


def storage_of(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata


def _tensors_in(result: Any) -> Sequence[Tensor]:
    if isinstance(result, Tensor):
        return (result,)
    return result if isinstance(result, tuple | list) and all(isinstance(each, Tensor) for each in result) else ()


def _frozen(items: Sequence[Any], tensors: list[Tensor]) -> tuple[Any, ...]:
    """Hashable, and equal only for the same types and values. Tensors leave a hole, and go into the list."""
    frozen: list[Any] = [list if isinstance(items, list) else tuple]
    for each in items:
        if (kind := type(each)) in _PLAIN:
            frozen.append((kind, each))
        elif isinstance(each, Tensor):
            frozen.append(None)
            tensors.append(each)
        elif isinstance(each, tuple | list):
            frozen.append(_frozen(each, tensors))
        elif kind is slice:
            frozen.append((slice, _frozen((each.start, each.stop, each.step), tensors)))
        elif isinstance(each, float | int | np.number):
            frozen.append((float, float(each).hex()) if isinstance(each, float | np.floating) else (kind, each))
        else:
            raise CannotCompile(
                "draws random numbers" if kind is torch.Generator else f"passes PyTorch a {kind.__name__}"
            )
    return tuple(frozen)


def _thawed(frozen: Any, tensors: Iterator[Tensor]) -> Any:
    if frozen is None:
        return next(tensors)
    kind, *parts = frozen
    if kind in (tuple, list):
        return kind(_thawed(each, tensors) for each in parts)
    return (
        slice(*_thawed(parts[0], tensors)) if kind is slice else float.fromhex(parts[0]) if kind is float else parts[0]
    )
