"""`seqarena.nn.scan`: a loop over time, as a kernel wherever that is sure to give what the loop gives."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from jaxtyping import Shaped
from torch import Tensor
from torch._compile import _disable_dynamo
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten  # torch 2.9 has no public pytree

from seqarena.nn.kernels.fused.dispatch import can_fuse, may_leave_torch, unfused
from seqarena.nn.kernels.scan.kernel_cache import compiled_for, kinds_of, run_compiled
from seqarena.nn.kernels.scan.refusal import CannotCompile, Line, current_line
from seqarena.nn.kernels.scan.surroundings import Surroundings
from seqarena.nn.kernels.scan.tape import Tape
from seqarena.nn.kernels.shapes import ShapeError
from seqarena.nn.kernels.watching import refusal_is_heard, state_watcher

StepFunction = Callable[..., tuple[Any, Any]]
Inputs = Shaped[Tensor, "batch length ..."]

_SHORTEST = 4  # steps; recording one costs about as much as running two
_said: set[tuple[Line, str]] = set()


class ScanWarning(UserWarning):
    """A step runs as a plain loop."""


class _MaySettle(CannotCompile):
    """What only the first step may do, such as giving a state its full shape."""


def scan(step: StepFunction, state: Any, *inputs: Inputs) -> tuple[Any, Any]:
    """The outputs of `output, state = step(state, *inputs_at_t)` for every t, stacked on axis 1, and the last state.

    The inputs are (batch, length, ...). The state and the output are each a tensor or a tuple of them, batch first.
    On a CPU the step is compiled, and the tensors and modules that it closes over get their gradients. A step that
    cannot be compiled runs as the plain loop, with one `ScanWarning` that names the line.
    """
    if watcher := state_watcher():
        return watcher(partial(scan, step), state, *inputs)
    length = _length(inputs)
    if torch.compiler.is_dynamo_compiling() and inputs[0].is_cpu and _may_break_the_graph():
        return _outside_the_graph(step, state, *inputs)
    outputs: list[Any] = []
    if not length:
        output = _called(step, state, [each.new_zeros(len(each), *each.shape[2:]) for each in inputs])[0]
        return tree_map(lambda each: None if each is None else each[:, None][:, :0], output), state
    while may_leave_torch() and inputs[0].is_cpu and inputs[0].numel() and length - len(outputs) >= _SHORTEST:
        rest = [each[:, len(outputs) :] for each in inputs] if outputs else inputs
        recorded = _Recorded(step, state, rest)
        try:
            later, last = recorded.repeat()
        except CannotCompile as refusal:
            outputs.append(recorded.output)
            state = recorded.next_state
            if isinstance(refusal, _MaySettle) and len(outputs) == 1:
                continue
            _say(refusal, step)
            break
        return tree_map(_put_before, later, *outputs) if outputs else later, last
    for at_t in list(zip(*(each.unbind(1) for each in inputs), strict=True))[len(outputs) :]:
        output, state = _called(step, state, at_t)
        outputs.append(output)
    return _stacked(*outputs) if isinstance(outputs[0], Tensor) else tree_map(_stacked, *outputs), state


_outside_the_graph = _disable_dynamo(scan)  # unlike `torch.compiler.disable`, it imports nothing yet


def _may_break_the_graph() -> bool:
    """`torch.compile` would otherwise unroll the loop, which takes minutes and runs more slowly than our kernel."""
    from torch._dynamo.symbolic_convert import InstructionTranslator

    translator = InstructionTranslator.current_tx()
    return not (translator.one_graph or translator.export)


vars(_may_break_the_graph)["_dynamo_marked_constant"] = True  # as by `assume_constant_result`, again without the import


def _length(inputs: Sequence[Any]) -> int:
    if not inputs or not all(isinstance(each, Tensor) and each.ndim > 1 for each in inputs):
        found = [tuple(each.shape) if isinstance(each, Tensor) else type(each).__name__ for each in inputs]
        raise ShapeError(
            f"scan(step, state, *inputs) needs one or more inputs of shape (batch, length, ...), not {found}"
        )
    if any(each.shape[1] != inputs[0].shape[1] for each in inputs):
        raise ShapeError(
            f"scan's inputs have the shapes {[tuple(each.shape) for each in inputs]}, and need the same length on "
            "axis 1. Let the step close over whatever does not change with time"
        )
    return inputs[0].shape[1]


def _called(step: StepFunction, state: Any, at_t: Sequence[Tensor]) -> tuple[Any, Any]:
    result = step(state, *at_t)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError("scan's step must return a pair, (output, state). If the output is the state, return it twice")
    return result[0], result[1]


def _stacked(*steps: Any) -> Tensor | None:
    return None if steps[0] is None else torch.stack(steps, dim=min(1, steps[0].ndim))


def _put_before(later: Tensor, first: Tensor) -> Tensor:
    return later if later is None else torch.cat([first[:, None], later], dim=1)


class _Recorded:
    """The first step that remains, which really runs. If no kernel can repeat it, the loop goes on from there."""

    def __init__(self, step: StepFunction, state: Any, inputs: Sequence[Tensor]) -> None:
        self._inputs, (self._parts, self._structure) = inputs, _flattened(state)
        self._surroundings = Surroundings(step, *[each for each in self._parts if not isinstance(each, Tensor)])
        # Each gets a name of its own, as in later steps, even if it is given twice or the step closes over it.
        parts = [each.view_as(each) if isinstance(each, Tensor) else each for each in self._parts]
        at_t = [each.select(1, 0) for each in inputs]
        self._given = [*(each for each in parts if isinstance(each, Tensor)), *at_t]
        self._tape = Tape(self._given, self._surroundings.tensors)
        with unfused(), self._tape:
            self.output, self.next_state = _called(step, _unflattened(parts, self._structure), at_t)

    def repeat(self) -> tuple[Any, Any]:
        """All outputs, with that of this step, and the last state."""
        (outputs, structure), (ends, end_structure) = _flattened(self.output), _flattened(self.next_state)
        states, results = _tensors(self._parts), _tensors([*outputs, *ends])
        step, batch = self._tape.finish(results), len(self._inputs[0])
        if self._surroundings.have_changed():
            raise _MaySettle("changes something outside it, such as a counter, a list or a random generator")
        if end_structure != self._structure or not all(map(_are_alike, self._parts, ends)):
            raise _MaySettle(
                "returns a state of another form than it was given. Keep shapes fixed, and a counter in a tensor"
            )
        if any(each.shape[:1] != (batch,) for each in (*self._given, *results)) or not results:
            raise CannotCompile("has a state, an input or an output without the batch as its first axis")
        if not all(isinstance(each, Tensor | None) for each in outputs):
            raise CannotCompile("has an output that is no tensor")
        leaves, counts = [*states, *self._inputs, *self._tape.constants], (len(states), len(self._inputs))
        tensors = list(map(_as_float32, leaves))
        if not can_fuse(*tensors):
            raise CannotCompile("has a tensor that is empty, of a subclass, or not on the CPU")
        compiled = compiled_for(step, self._tape, kinds_of(leaves, *counts), *counts)
        # A buffer of states may be overwritten before the backward pass, which needs only their shapes.
        tensors[: len(states)] = [each if each.requires_grad else each.clone() for each in tensors[: len(states)]]
        found = iter(map(_restored, run_compiled(compiled, *tensors), results, compiled.has_gradient))
        outputs, ends = ([next(found) if isinstance(each, Tensor) else each for each in own] for own in (outputs, ends))
        return _unflattened(outputs, structure), _unflattened(ends, end_structure)


def _flattened(tree: Any) -> tuple[list[Any], Any]:
    """The two usual forms skip PyTorch's function, which would take a tenth of a small call."""
    if isinstance(tree, Tensor):
        return [tree], Tensor
    if type(tree) is tuple and all(isinstance(each, Tensor) for each in tree):
        return list(tree), len(tree)
    return tree_flatten(tree)


def _unflattened(parts: list[Any], structure: Any) -> Any:
    if structure is Tensor:
        return parts[0]
    return tuple(parts) if isinstance(structure, int) else tree_unflatten(parts, structure)


def _tensors(parts: Sequence[Any]) -> list[Tensor]:
    return [each for each in parts if isinstance(each, Tensor)]


def _restored(result: Tensor, like: Tensor, has_gradient: bool) -> Tensor:
    if like.dtype != torch.float32:
        return result.to(like.dtype)
    return result if has_gradient else result.detach()


def _are_alike(before: Any, after: Any) -> bool:
    if isinstance(before, Tensor) and isinstance(after, Tensor):
        return before.shape == after.shape and before.dtype == after.dtype
    return before is after


def _as_float32(tensor: Tensor) -> Tensor:
    """Truth values, and whole numbers where that is exact."""
    if tensor.dtype == torch.float32:
        return tensor.clone() if tensor.is_inference() and torch.is_grad_enabled() else tensor
    if tensor.is_floating_point() or tensor.is_complex():
        raise CannotCompile(f"computes in {str(tensor.dtype).removeprefix('torch.')}, and only float32 is compiled")
    if (converted := tensor.float()).numel() and tensor.dtype != torch.bool and converted.abs().max() >= 2**23:
        raise CannotCompile("has whole numbers of 2²³ or more")
    return converted


def _say(refusal: CannotCompile, step: StepFunction) -> None:
    code = getattr(step, "__code__", None)
    line = refusal.line or ((code.co_filename, code.co_firstlineno) if code else current_line())
    if not refusal_is_heard((line[0], line[1], refusal.reason)) and (line, refusal.reason) not in _said:
        _said.add((line, refusal.reason))
        warnings.warn_explicit(
            f"scan runs as a plain loop, which is slow, because its step {refusal.reason}.", ScanWarning, *line
        )
