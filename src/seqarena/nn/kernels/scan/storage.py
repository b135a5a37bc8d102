"""Gives the nodes of one step their places in memory, as few as can be, and turns their terms into statements."""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import reduce

import numpy as np

from seqarena.nn.kernels.scan.fusion import fused
from seqarena.nn.kernels.scan.graph import Index, Node, Term, read
from seqarena.nn.kernels.scan.statements import Argument, Buffer, Call, Expanded, Locate, Pointer
from seqarena.nn.kernels.scan.views import strides_of

LINE = 16
"""Numbers in a line of the cache."""


def padding(size: int) -> int:
    """Long rows start on a line of the cache, and do not all compete for the same few of its sets."""
    spare = -size % LINE if size > 3 * LINE else 0
    return spare if (size + spare) % 256 else spare + LINE


class Region:
    """Contiguous nodes, one after another."""

    def __init__(self, role: str, clock: str = "") -> None:
        self.role, self.clock, self.size = role, clock, 0

    def take(self, node: Node) -> Buffer:
        pointer = Pointer(Argument(self.role), self.size, self.clock)
        shape = [*node.shape[:-1], node.shape[-1] + padding(node.shape[-1])] if len(node.shape) > 1 else node.shape
        self.size += math.ceil(math.prod(shape) / LINE) * LINE
        return Buffer(pointer, tuple(strides_of(shape)))


class Storage:
    def __init__(self, locate_constant: Locate, inlined: set[Node], buffers: dict[Node, Buffer]) -> None:
        self._locate_constant, self._inlined, self.buffers = locate_constant, inlined, buffers
        self._terms: dict[Node, list[Expanded]] = {}

    def terms(self, node: Node) -> list[Expanded]:
        if node not in self._terms:
            self._terms[node] = [] if node in self._inlined else [Expanded(each, self._inlined) for each in node.terms]
        return self._terms[node]

    def read_by(self, nodes: Iterable[Node]) -> dict[Node, Node]:
        """The stored nodes that these read, each with its last reader."""
        return {operand: node for node in nodes for term in self.terms(node) for operand, _ in term.reads}

    def defer(self, totals: Collection[Node], overwritten: Collection[Node], slot: Region) -> list[Call]:
        """Takes the products of matrices out of the steps, and gives their factors slots."""
        calls = []
        for node in totals:
            for term in list(self.terms(node)):
                factors = dict.fromkeys(each for each, _ in term.reads)
                if all(each not in overwritten and 2 * each.size <= term.term.work for each in factors):
                    self.terms(node).remove(term)
                    self.buffers |= {
                        each: slot.take(each) for each in factors if each.terms and each not in self.buffers
                    }
                    calls.append(term.call(self.buffers[node], self._locate, adds=True, over_chunk=True))
        return calls

    def statements(
        self, nodes: Sequence[Node], scratch: Region, follows: dict[Node, Node], totals: Collection[Node] = ()
    ) -> list[Call]:
        """A node in `follows` ends up where the other lies, as the next state does. `totals` are added to."""
        nodes, calls = [each for each in nodes if each not in self._inlined], []
        homes = {node: self.buffers[other] for node, other in follows.items()}
        self._place(nodes, scratch, follows, homes)
        for node in nodes:
            terms, out = self.terms(node), self.buffers[node]
            adds = None if node in totals else _which_add(node)
            if adds is None and node not in totals:
                calls.append(Expanded(Node.of(node.shape, 0).terms[0], ()).call(out, self._locate))
            for term, own in zip(terms, adds or [True] * len(terms), strict=True):
                calls.append(term.call(out, self._locate, node.combine, own))
        return fused(calls) + copies(
            {node: self.buffers[node] for node in homes if self.buffers[node] != homes[node]}, homes
        )

    def _place(self, nodes: list[Node], scratch: Region, follows: dict[Node, Node], homes: dict[Node, Buffer]) -> None:
        """Where it can, a node overwrites one that is no longer needed, so that a large state stays in the cache."""
        turns = {node: turn for turn, node in enumerate(nodes)}
        last_use = {node: turns[reader] for node, reader in self.read_by(nodes).items()}
        last_use |= dict.fromkeys(follows, len(nodes))
        tenants = {self.buffers[each]: each for each in follows.values()}
        for turn, node in enumerate(nodes):
            if node in self.buffers:
                continue
            alike = {buffer: each for buffer, each in tenants.items() if each.shape == node.shape}
            unused = [buffer for buffer, each in alike.items() if last_use.get(each, -1) < turn]
            in_place = [
                buffer for buffer, each in alike.items() if last_use.get(each) == turn and self._keeps_place(node, each)
            ]
            elsewhere = [each for each in (*in_place, *unused) if each not in homes.values()]
            best = [each for each in (*in_place, *unused) if each == homes[node]] if node in homes else in_place
            self.buffers[node] = next(iter([*best, *elsewhere]), None) or scratch.take(node)
            tenants[self.buffers[node]] = node

    def _keeps_place(self, node: Node, operand: Node) -> bool:
        """Whether each of its elements needs only the same element of the operand."""
        places = (place for each, place in self.terms(node)[0].reads if each is operand)
        return bool(node.formula) and all(place == node.terms[0].target for place in places)

    def _locate(self, node: Node, last: int | None) -> Buffer:
        return self.buffers[node] if node in self.buffers else self._locate_constant(node, last)


def copies(sources: dict[Node, Buffer], targets: dict[Node, Buffer]) -> list[Call]:
    terms = {node: Expanded(Node.of(node.shape, read(node)).terms[0], ()) for node in sources if node in targets}
    return [term.call(targets[node], lambda node, last: sources[node]) for node, term in terms.items()]


def _which_add(node: Node) -> list[bool] | None:
    """Which terms add to what earlier ones wrote. None if the node must be cleared first."""
    if node.terms[0].is_elementwise(node.shape):
        return [place > 0 for place in range(len(node.terms))]
    is_written, adds = np.zeros(node.size, bool), []
    for term in node.terms:
        places = _places(term, node)
        adds.append(bool(is_written[places].all()))
        if not adds[-1] and (is_written[places].any() or len(np.unique(places)) < len(places)):
            return None
        is_written[places] = True
    return adds if is_written.all() else None


def _places(term: Term, node: Node) -> np.ndarray:
    flat = Index.total(zip(term.target, strides_of(node.shape), strict=True))
    ranges = (step * np.arange(term.sizes[axis]) for axis, step in flat.steps)
    return reduce(np.add.outer, ranges, np.array(flat.start)).ravel()
