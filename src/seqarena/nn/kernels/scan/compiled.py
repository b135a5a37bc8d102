"""A recorded step, for tensors of certain shapes, with its kernels."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from seqarena.nn.kernels.scan import machine_code
from seqarena.nn.kernels.scan.graph import in_order
from seqarena.nn.kernels.scan.lowering import lower
from seqarena.nn.kernels.scan.refusal import Line
from seqarena.nn.kernels.scan.schedule import Kernel, Schedule
from seqarena.nn.kernels.scan.statements import Argument
from seqarena.nn.kernels.scan.tape import Step
from seqarena.nn.kernels.scan.tiling import cut_into_tiles
from seqarena.nn.kernels.shapes import ShapeError
from seqarena.utils.clock import off_the_clock


class Leaf(NamedTuple):
    """A state, an input at one step, or a constant."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    needs_grad: bool


class Loaded:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.function = kernel, machine_code.load(kernel)
        self.arguments: list[Argument] = machine_code.arguments_of(kernel)


class Compiled:
    """Its tensors are the states, the inputs and the constants, in this order and all as float32."""

    def __init__(self, step: Step, lines: Sequence[Line], leaves: Sequence[Leaf], states: int, inputs: int) -> None:
        self.step, self.leaves, self.batch = step, leaves, leaves[states].shape[0]
        self.states, self.inputs, self.constants = (
            slice(states),
            slice(states, states + inputs),
            slice(states + inputs, None),
        )
        kinds = [(each.shape, each.dtype) for each in leaves]
        self.graph, self.outputs = lower(step, lines, kinds[self.states], kinds[self.inputs], kinds[self.constants])
        self.rows, self.heads = cut_into_tiles(self.graph, self.batch)
        self.schedule = Schedule(self.graph, self.rows, self.heads, [each.needs_grad for each in leaves])
        self.has_gradient = [each in self.schedule.active for each in self.graph.results]
        self.work = sum(term.work for node in in_order(self.graph.results) for term in node.terms)
        self.forward = Loaded(self.schedule.forward())

    @cached_property
    def backward(self) -> Loaded:
        with off_the_clock():
            return Loaded(self.schedule.backward())

    def check(self, tensors: Sequence[Tensor]) -> None:
        wanted = [each.shape for each in self.leaves]
        length = tensors[self.inputs.start].shape[1:2]
        wanted[self.inputs] = [(shape[0], *length, *shape[1:]) for shape in wanted[self.inputs]]
        if (found := [each.shape for each in tensors]) != wanted or tensors[0].dtype != torch.float32:
            raise ShapeError(
                f"scan: the step was compiled for float32 of the shapes {wanted}, not {list(map(tuple, found))}"
            )

    def loop(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        """The outputs and the last states by PyTorch, from the record: the step itself may since have changed."""
        own = [
            each if leaf.dtype == torch.float32 else each.to(leaf.dtype)
            for each, leaf in zip(tensors, self.leaves, strict=True)
        ]
        states, outputs = own[self.states], []
        for at_t in zip(*(each.unbind(1) for each in own[self.inputs]), strict=True):
            results = self.step.replay([*states, *at_t], own[self.constants])
            outputs.append(results[: len(self.outputs)])
            states = results[len(self.outputs) :]
        results = [*(torch.stack(each, dim=1) for each in zip(*outputs, strict=True)), *states]
        return tuple(each if each.is_floating_point() else each.float() for each in results)
