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

    rows: int
    head_tiles: int
    scratch: int
    streams: list[Stream]
    start: list[Call]
    chunk_start: list[Call]
    up: list[Call]
    end: list[Call]
    is_backward: bool = False
    down: Sequence[Call] = ()
    chunk_end: Sequence[Call] = ()
    slot: int = 0


class Schedule:
    def __init__(self, graph: Graph, rows: Cut, heads: Cut, wanted: Sequence[bool]) -> None:
        """`wanted` says which leaves need a gradient."""
        self.graph, self.rows, self.heads = graph, rows, heads
        self.active = varying(graph, wanted)
        self.saved, self.checkpoint = Region("saved", "step"), Region("checkpoints", "chunk")
        self._given, self._checkpoints = self._streams("input", graph.inputs, "step"), {}
        if gradients := differentiate(graph, self.active, graph.results).of_leaves:
            self._given |= {node: self.saved.take(node) for node in self._worth_saving(gradients.values())}
            self._checkpoints = {node: self.checkpoint.take(node) for node in graph.states}

    def _worth_saving(self, gradients: Iterable[Node]) -> Iterable[Node]:
        graph, needed = self.graph, set(in_order([*gradients, *self.graph.next_states]))
        room = _SAVED_FOR_EACH_STREAMED * sum(each.size for each in (*graph.inputs, *graph.outputs))
        sums = [each for each in in_order(graph.results) if each in needed and each not in graph.results]
        sums = [
            each for each in sums if each.combine == "add" and _work(each) > 2 * each.size and 2 * each.size <= room
        ]
        for node in sorted(sums, key=lambda each: -_work(each) / each.size):
            if node.size <= room:
                room -= node.size
                yield node

    def forward(self) -> Kernel:
        graph, scratch = self.graph, Region("scratch")
        homes, nodes = {node: scratch.take(node) for node in graph.states}, in_order(graph.results)
        buffers = self._given | homes | self._streams("output", graph.outputs, "step")
        step = Storage(self.constant, inlined_among(nodes, graph.results), buffers)
        up = step.statements(nodes, scratch, dict(zip(graph.next_states, graph.states, strict=True)))
        return Kernel(
            self.rows.size, self.heads.tiles, scratch.size, self._fetched(step),
            start=copies(self._streams("state", graph.states), homes), chunk_start=copies(homes, self._checkpoints),
            up=up, end=copies(homes, self._streams("last", graph.states)),
        )  # fmt: skip

    def backward(self, used: Iterable[Node]) -> Kernel:
        """For a loss that depends on these results."""
        graph, scratch, slot = self.graph, Region("scratch"), Region("slots", "this")
        incoming, gradients = differentiate(graph, self.active, used)
        first_slot = {state: slot.take(state) for state in graph.states}
        buffers, homes, follows = self._given | first_slot, {}, {}
        for state, after in zip(graph.states, graph.next_states, strict=True):
            buffers[after] = first_slot[state]._replace(pointer=first_slot[state].pointer._replace(clock="next"))
            if state in gradients or after in incoming:
                carried = incoming.get(after) or Node(state.shape)
                buffers[carried] = homes[state] = scratch.take(state)
                follows[gradients.get(state) or Node.of(state.shape, 0)] = carried
        for source, of, role in ((graph.outputs, incoming, "d_output"), (graph.inputs, gradients, "d_input")):
            buffers |= {of[node]: buffer for node, buffer in self._streams(role, source, "step").items() if node in of}
        totals = {
            gradients[each]: self.constant(each, None, "d_constant") for each in graph.constants if each in gradients
        }
        roots = [
            *graph.next_states,
            *(gradients[each] for each in graph.inputs if each in gradients),
            *totals,
            *follows,
        ]
        nodes, ahead = in_order(roots, self._given), set(in_order(graph.results))
        step = Storage(self.constant, inlined_among(nodes, roots), buffers | totals)
        chunk_end = step.defer(totals, {*follows, *follows.values()}, slot)
        again, back = [each for each in nodes if each in ahead], [each for each in nodes if each not in ahead]
        step.buffers |= {
            each: slot.take(each) for each in step.read_by(back) if each in ahead and each not in step.buffers
        }
        up, down = step.statements(again, scratch, {}), step.statements(back, scratch, follows, totals)
        reached = {state: home for state, home in homes.items() if state in gradients}
        return Kernel(
            self.rows.size, self.heads.tiles, scratch.size, self._fetched(step), is_backward=True,
            start=copies(self._streams("d_last", graph.states), homes), up=up, down=down, chunk_end=chunk_end,
            chunk_start=copies(self._checkpoints, first_slot),
            end=copies(reached, self._streams("d_state", graph.states)), slot=slot.size + padding(slot.size),
        )  # fmt: skip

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
