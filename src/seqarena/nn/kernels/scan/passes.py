"""Gives a step's kernels their memory, and shares their tiles among the threads."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from seqarena.nn.kernels.operation import Call
from seqarena.nn.kernels.scan.compiled import Compiled, Loaded
from seqarena.nn.kernels.scan.statements import Argument
from seqarena.nn.kernels.threads import share_out

_SHORTEST_CHUNK = 8
_GROUPS = (
    8  # each adds up its own gradients of the weights, so a result is the same on any number of threads up to this
)
_LEAST_SHARED = 2**18  # operations; below this, waking a thread costs more than it saves


def aligned(run: Callable[..., Any], compiled: Compiled, *tensors: Tensor) -> Any:
    compiled.check(tensors)
    return run(compiled, *tensors)


def forward(call: Call, compiled: Compiled, *tensors: Tensor) -> tuple[Tensor, ...]:
    memory, schedule = _Memory(compiled, tensors), compiled.schedule
    outputs = [memory.new("output", i, (memory.length, *shape[1:])) for i, (shape, _) in enumerate(compiled.outputs)]
    lasts = [memory.new("last", i, each.shape[1:]) for i, each in enumerate(tensors[compiled.states])]
    for i, each in enumerate(tensors[compiled.states]):
        memory.give("state", i, each)
    sizes = (memory.length, schedule.saved.size), (-(-memory.length // memory.chunk), schedule.checkpoint.size)
    call.kept = [tensors[0].new_empty(memory.tiles, *each) for each in sizes]
    memory.run(compiled.forward, call.kept)
    return (*outputs, *lasts)


def backward(call: Call, *incoming: Tensor) -> list[Tensor | None]:
    compiled, *tensors = call.arguments
    memory, graph, gradients = _Memory(compiled, tensors), compiled.graph, list[Tensor | None]()
    if not compiled.schedule.gradients:
        return []
    for i, each in enumerate(incoming[: len(graph.outputs)]):
        memory.give("d_output", i, each, is_zero_beyond=True)
    for i, (node, each) in enumerate(zip(graph.states, incoming[len(graph.outputs) :], strict=True)):
        memory.give("d_last", i, each, is_zero_beyond=True)
        gradients.append(memory.new("d_state", i, each.shape[1:]) if node in compiled.schedule.active else None)
    for i, (node, each) in enumerate(zip(graph.inputs, tensors[compiled.inputs], strict=True)):
        gradients.append(memory.new("d_input", i, each.shape[1:]) if node in compiled.schedule.gradients else None)
    totals = memory.run(compiled.backward, call.kept)
    return [None, *gradients, *map(totals.get, range(len(graph.constants)))]


class _Memory:
    """The table of one call. The last tile of examples is filled up with copies, whose gradients are zero."""

    def __init__(self, compiled: Compiled, tensors: Sequence[Tensor]) -> None:
        self._compiled, self._constants, self._held = compiled, tensors[compiled.constants], list[Tensor]()
        self._like, self._spare = tensors[0], -compiled.batch % compiled.rows.size
        self.length = tensors[compiled.inputs.start].shape[1]
        self.chunk = min(self.length, max(_SHORTEST_CHUNK, math.isqrt(self.length)))
        self.tiles = (compiled.batch + self._spare) // compiled.rows.size * compiled.heads.tiles
        self._entries: dict[tuple[str, int], Any] = {}
        for i, each in enumerate(tensors[compiled.inputs]):
            self.give("input", i, each)

    def give(self, role: str, number: int, tensor: Tensor, is_zero_beyond: bool = False) -> None:
        """Examples and steps may lie at any strides."""
        outer = 2 if role.endswith("put") else 1
        if self._spare:
            tensor = self._filled_up(torch.zeros_like(tensor[-1:]) if is_zero_beyond else tensor[-1:], tensor)
        if not (tensor.is_contiguous() or tensor[(0,) * outer].is_contiguous()) or tensor.is_neg():
            tensor = tensor.resolve_neg().contiguous()
        self._held.append(tensor)
        self._entries[role, number] = tensor.data_ptr(), tensor.stride(0), tensor.stride(outer - 1), 0, 0

    def new(self, role: str, number: int, shape: Sequence[int]) -> Tensor:
        tensor = self._like.new_empty((self._compiled.batch + self._spare, *shape))
        self._entries[role, number] = tensor.data_ptr(), tensor.stride(0), math.prod(shape[1:]), 0, 0
        return tensor[: -self._spare] if self._spare else tensor

    def _filled_up(self, row: Tensor, tensor: Tensor) -> Tensor:
        return torch.cat([tensor, row.expand(self._spare, *row.shape[1:])])

    def run(self, loaded: Loaded, kept: Sequence[Tensor]) -> dict[int, Tensor]:
        """Returns the gradients of the constants, if the kernel has any."""
        threads = (
            min(self.tiles, torch.get_num_threads())
            if self.tiles * self.length * self._compiled.work > _LEAST_SHARED
            else 1
        )
        has_totals = any(each.role == "d_constant" for each in loaded.arguments)
        groups = min(self.tiles, max(threads, _GROUPS)) if has_totals else self.tiles
        for role, each in zip(("saved", "checkpoints"), kept, strict=True):
            self._entries[role, 0] = each.data_ptr(), 0, each.shape[2], each.shape[1] * each.shape[2], 0
        table, totals = [self.length, self.chunk, self.tiles, groups], {}
        for argument in loaded.arguments:
            if argument.role == "constant":
                self._held.append(packed := self._packed(argument))
                table += packed.data_ptr(), packed.stride(0) if self._by_example(argument) else 0, 0, 0, 0
            elif argument.role == "d_constant":
                totals[argument] = each = self._like.new_zeros(groups, *self._packed_shape(argument))
                table += each.data_ptr(), each.stride(1) if self._by_example(argument) else 0, 0, 0, each.stride(0)
            else:
                table += self._entries[argument.role, argument.number]
        numbers, kernel = np.array(table, np.int64), loaded.kernel
        scratch = self._like.new_empty(threads, kernel.scratch + (self.chunk + 1) * kernel.slot)
        bounds = [-(-(groups * thread // threads) * self.tiles // groups) for thread in range(threads + 1)]
        address, room = numbers.__array_interface__["data"][0], 4 * scratch.shape[1]
        share_out(
            loaded.function, [(address, *bounds[i : i + 2], scratch.data_ptr() + i * room) for i in range(threads)]
        )
        return {argument.number: self._unpacked(argument, each.sum(0)) for argument, each in totals.items()}

    def _by_example(self, argument: Argument) -> bool:
        return self._compiled.graph.constants[argument.number] in self._compiled.rows.axes

    def _packed_shape(self, argument: Argument) -> list[int]:
        sizes = [size for size in self._constants[argument.number].shape if size != 1]
        shape = [sizes[axis] for axis in argument.order] or [1]
        shape[0] += self._spare * self._by_example(argument)
        shape[-1] += argument.padding
        return shape

    def _packed(self, argument: Argument) -> Tensor:
        tensor = self._constants[argument.number].resolve_neg()
        if tensor.ndim > 1:
            tensor = tensor.squeeze().permute(argument.order)
        if self._spare and self._by_example(argument):
            tensor = self._filled_up(tensor[-1:], tensor)
        return (functional.pad(tensor, (0, argument.padding)) if argument.padding else tensor).contiguous()

    def _unpacked(self, argument: Argument, total: Tensor) -> Tensor:
        total = total[: self._compiled.batch] if self._spare and self._by_example(argument) else total
        total = total[..., : -argument.padding] if argument.padding else total
        if list(argument.order) != sorted(argument.order):
            total = total.movedim(tuple(range(total.ndim)), argument.order)
        return total.reshape(self._constants[argument.number].shape)
