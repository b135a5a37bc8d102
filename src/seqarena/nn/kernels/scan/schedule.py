"""The two kernels of a step as lists of statements, with a place in memory for all that is stored.

Time goes in chunks. The forward pass keeps the state at the start of each, and results of sums that are no larger than
a few inputs. The backward pass takes the chunks from the last. It runs one again, leaving what each step needs in a
*slot*, and then goes back through it. The gradient of a matrix of weights is one product for the whole chunk.
"""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from seqarena.nn.kernels.scan.gradients import differentiate, varying
from seqarena.nn.kernels.scan.graph import Graph, Node, in_order
from seqarena.nn.kernels.scan.inlining import inlined_among
from seqarena.nn.kernels.scan.statements import Argument, Buffer, Call, Pointer
from seqarena.nn.kernels.scan.storage import LINE, Region, Storage, copies, padding
from seqarena.nn.kernels.scan.tiling import Cut
from seqarena.nn.kernels.scan.views import strides_of

_LARGEST_FETCHED = 256  # numbers; the processor sees longer runs coming by itself
_SAVED_FOR_EACH_STREAMED = 4


class Stream(NamedTuple):
    """What a step reads or writes of an input or an output. It is fetched into the cache a chunk ahead."""

    pointer: Pointer
    lines: tuple[int, ...]
    rows: int


class Kernel(NamedTuple):
    """For each tile: `start`; for each chunk `chunk_start`, its steps `up` and then `down`, and `chunk_end`; `end`."""

    is_backward: bool
    start: list[Call]
    chunk_start: list[Call]
    up: list[Call]
    down: list[Call]
    chunk_end: list[Call]
    end: list[Call]
    streams: list[Stream]
    rows: int
    head_tiles: int
    scratch: int
    slot: int


class Schedule:
    def __init__(self, graph: Graph, rows: Cut, heads: Cut, wanted: Sequence[bool]) -> None:
        """`wanted` says which leaves need a gradient."""
        self.graph, self.rows, self.heads = graph, rows, heads
        self.active = varying(graph, wanted)
        self.incoming = {node: Node(node.shape) for node in graph.results if node in self.active}
        self.gradients = differentiate(graph, self.active, self.incoming)
        self.saved, self.checkpoint = Region("saved", "step"), Region("checkpoints", "chunk")
        self._given = self._streams("input", graph.inputs, "step")
        self._given |= {node: self.saved.take(node) for node in self._worth_saving()}
        self._checkpoints = {node: self.checkpoint.take(node) for node in graph.states if self.gradients}

    def _worth_saving(self) -> Iterable[Node]:
        graph, needed = self.graph, set(in_order([*self.gradients.values(), *self.graph.next_states]))
        room = _SAVED_FOR_EACH_STREAMED * sum(each.size for each in (*graph.inputs, *graph.outputs))
        largest = room // 2
        sums = [each for each in in_order(graph.results) if each in needed and each not in graph.results]
        for node in sorted(sums, key=lambda each: -_work(each) / each.size) if self.gradients else ():
            if _work(node) > 2 * node.size and node.size <= min(room, largest):
                room -= node.size
                yield node

    def forward(self) -> Kernel:
        graph, scratch = self.graph, Region("scratch")
        homes = {node: scratch.take(node) for node in graph.states}
        nodes = in_order(graph.results)
        step = Storage(self.constant, inlined_among(nodes, graph.results), self._given | homes)
        step.buffers |= self._streams("output", graph.outputs, "step")
        up = step.statements(nodes, scratch, dict(zip(graph.next_states, graph.states, strict=True)))
        start = copies(self._streams("state", graph.states), homes)
        end, keep = copies(homes, self._streams("last", graph.states)), copies(homes, self._checkpoints)
        return Kernel(
            False, start, keep, up, [], [], end, self._fetched(step), self.rows.size, self.heads.tiles, scratch.size, 0
        )

    def backward(self) -> Kernel:
        graph, scratch, slot = self.graph, Region("scratch"), Region("slots", "this")
        carried = {state: self.incoming[after] for state, after in zip(graph.states, graph.next_states, strict=True)
                   if after in self.incoming}  # fmt: skip
        states = [each for each in graph.states if each in self.active]
        carried |= {state: Node(state.shape) for state in states if state not in carried}
        earlier = {state: self.gradients.get(state) or Node.of(state.shape, 0) for state in states}
        homes = {state: scratch.take(state) for state in states}
        first_slot = {state: slot.take(state) for state in graph.states}
        buffers = self._given | first_slot | {carried[state]: homes[state] for state in states}
        for state, after in zip(graph.states, graph.next_states, strict=True):
            buffers[after] = first_slot[state]._replace(pointer=first_slot[state].pointer._replace(clock="next"))
        for source, of, role in ((graph.outputs, self.incoming, "d_output"), (graph.inputs, self.gradients, "d_input")):
            buffers |= {of[node]: buffer for node, buffer in self._streams(role, source, "step").items() if node in of}
        totals = {self.gradients[node]: self.constant(node, None, "d_constant")
                  for node in graph.constants if node in self.gradients}  # fmt: skip
        buffers |= totals
        roots = [*(self.gradients[each] for each in graph.inputs if each in self.gradients), *totals, *earlier.values()]
        nodes = in_order([*graph.next_states, *roots], self._given)
        step = Storage(self.constant, inlined_among(nodes, {*graph.next_states, *roots}), buffers)
        chunk_end = step.defer(totals, {*carried.values(), *earlier.values()}, slot)
        ahead = set(in_order(graph.results))
        again, back = [each for each in nodes if each in ahead], [each for each in nodes if each not in ahead]
        for node in step.read_by(back):
            if node in ahead and node not in step.buffers:
                step.buffers[node] = slot.take(node)
        up = step.statements(again, scratch, {})
        down = step.statements(back, scratch, {earlier[state]: carried[state] for state in states}, totals)
        start = copies(self._streams("d_last", graph.states), homes)
        end, restore = copies(homes, self._streams("d_state", graph.states)), copies(self._checkpoints, first_slot)
        size = slot.size + padding(slot.size)
        return Kernel(
            True,
            start,
            restore,
            up,
            down,
            chunk_end,
            end,
            self._fetched(step),
            self.rows.size,
            self.heads.tiles,
            scratch.size,
            size,
        )

    def _fetched(self, step: Storage) -> list[Stream]:
        streams = []
        for node, (pointer, strides, row_axis) in step.buffers.items():
            if pointer.clock == "step" and node.size <= _LARGEST_FETCHED:
                axes = [
                    range(0, size * stride, stride)
                    for axis, (size, stride) in enumerate(zip(node.shape, strides, strict=True))
                    if axis != row_axis
                ]
                lines = sorted({sum(each) // LINE * LINE for each in product(*axes)})
                streams.append(Stream(pointer, tuple(lines), 1 if row_axis is None else self.rows.size))
        return streams

    def _streams(self, role: str, nodes: Sequence[Node], clock: str = "") -> dict[Node, Buffer]:
        return {node: self._laid_out(node, Argument(role, number), range(len(node.shape)), clock)
                for number, node in enumerate(nodes)}  # fmt: skip

    def constant(self, node: Node, last: int | None, role: str = "constant") -> Buffer:
        rank, row_axis = len(node.shape), self.rows.axes.get(node)
        order = tuple(sorted(range(rank), key=lambda axis: (axis != row_axis, axis == last)))
        is_matrix = rank > 1 and order[-1] not in (row_axis, self.heads.axes.get(node))
        spare = padding(node.shape[order[-1]]) if is_matrix else 0
        argument = Argument(role, self.graph.constants.index(node), order, spare)
        return self._laid_out(node, argument, order, "")

    def _laid_out(self, node: Node, argument: Argument, order: Sequence[int], clock: str) -> Buffer:
        head_axis = self.heads.axes.get(node)
        sizes = [node.shape[axis] * (self.heads.tiles if axis == head_axis else 1) for axis in order]
        by_axis = dict(
            zip(order, strides_of([*sizes[:-1], *(each + argument.padding for each in sizes[-1:])]), strict=True)
        )
        pointer = Pointer(argument, 0, clock, 0 if head_axis is None else by_axis[head_axis] * self.heads.size)
        return Buffer(pointer, tuple(by_axis[axis] for axis in range(len(order))), self.rows.axes.get(node))


def _work(node: Node) -> int:
    return sum(term.work for term in node.terms)
