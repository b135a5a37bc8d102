"""A term as plain data for the code generator: loop sizes, addresses, and a list of instructions."""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from seqarena.nn.kernels.fused.elementary import LANES
from seqarena.nn.kernels.scan.graph import Index, Node, Place, Term, Value


class Argument(NamedTuple):
    """Memory that a kernel is given, such as input 2, or its `scratch`."""

    role: str
    number: int = 0
    order: tuple[int, ...] = ()
    """A constant is copied with its axes in this order,"""
    padding: int = 0
    """and so many more numbers on the last."""


class Pointer(NamedTuple):
    argument: Argument
    offset: int = 0
    clock: str = ""
    """What it moves on with: the `step`, the `chunk`, or the step within the chunk, which is `this` or the `next`."""
    head_step: int = 0
    """How far it moves from one tile of heads to the next."""


class Buffer(NamedTuple):
    """Where a node lies."""

    pointer: Pointer
    strides: tuple[int, ...]
    row_axis: int | None = None
    """The axis of the examples, if its stride is known only at run time."""


class Access(NamedTuple):
    """The same by loop axes."""

    pointer: int
    offset: int
    strides: tuple[int, ...]
    row_axis: int | None

    def moves_with(self, axis: int) -> bool:
        return bool(self.strides[axis]) or axis == self.row_axis


class Result(NamedTuple):
    out: Access
    """The loop axes that it does not move with are summed over."""
    value: int
    """A place among the instructions."""
    combine: str
    adds: bool
    """To what `out` holds."""


class Statement(NamedTuple):
    sizes: tuple[int, ...]
    """Vectors lie along the last loop axis."""
    instructions: tuple[tuple[Any, ...], ...]
    """`number` and its value, `load` or `position` and an access, or a function and its operands' places here."""
    results: tuple[Result, ...]
    over_chunk: bool
    """Whether it also sums over the steps of a chunk."""


class Call(NamedTuple):
    statement: Statement
    pointers: tuple[Pointer, ...]


Locate = Callable[[Node, int | None], Buffer]
"""A node's buffer, with that axis last if it is a constant, which can be copied."""


class Expanded:
    """A term with the formulas of `inlined` nodes written out, and nothing twice."""

    def __init__(self, term: Term, inlined: Collection[Node]) -> None:
        self.term, self._inlined = term, inlined
        self._places: dict[Any, int] = {}
        self.instructions: list[tuple[Any, ...]] = []
        self._value = self._add(term.value)
        self.reads: list[tuple[Node, Place]] = [each[1:] for each in self.instructions if each[0] == "read"]

    def _add(self, value: Value) -> int:
        key: tuple[Any, ...] = (value.op, *(map(self._add, value.operands) if value.operands else value.arguments))
        if key not in self._places:
            if value.op == "read" and (node := key[1]) in self._inlined:
                self._places[key] = self._add(node.formula.at(dict(enumerate(key[2]))))
            else:
                self._places[key] = len(self.instructions)
                self.instructions.append(key)
        return self._places[key]

    def call(
        self, out: Buffer, locate: Locate, combine: str = "add", adds: bool = False, over_chunk: bool = False
    ) -> Call:
        sizes = {axis: size for axis, size in self.term.sizes.items() if size > 1} or {-1: 1}
        along = min(reversed(sizes), key=lambda axis: self._cost(axis, out, locate))
        located = {each: (locate(each[0], _axis_indexed_by(along, each[1])), each[1]) for each in self.reads}
        located[None] = out, self.term.target  # type: ignore[index]
        flat = {key: _flat(*each) for key, each in located.items()}
        flat |= {each[1]: each[1] for each in self.instructions if each[0] == "position"}
        rows = {
            key: None if each.row_axis is None else place[each.row_axis].axis for key, (each, place) in located.items()
        }
        steps = [dict(each.steps) for each in flat.values()]
        axes = sorted(set(sizes) - {along}, key=lambda axis: (-max(each.get(axis, 0) for each in steps), axis))
        while axes and {axes[-1], along}.isdisjoint(rows.values()) and all(
            each.get(axes[-1], 0) == each.get(along, 0) * sizes[along] for each in steps
        ):  # fmt: skip
            sizes[along] *= sizes[axes.pop()]
        axes.append(along)
        pointers = list(dict.fromkeys(buffer.pointer for buffer, _ in located.values()))

        def access(key: Any) -> Access:
            pointer, row = pointers.index(located[key][0].pointer) if key in located else -1, rows.get(key)
            strides = tuple(dict(flat[key].steps).get(axis, 0) for axis in axes)
            return Access(pointer, flat[key].start, strides, axes.index(row) if row in axes else None)

        def located_instruction(op: str, *operands: Any) -> tuple[Any, ...]:
            if op == "read":
                return "load", access(operands)
            return (op, access(operands[0])) if op == "position" else (op, *operands)

        instructions = tuple(located_instruction(*each) for each in self.instructions)
        results = (Result(access(None), self._value, combine, adds),)
        return Call(Statement(tuple(sizes[axis] for axis in axes), instructions, results, over_chunk), tuple(pointers))

    def _cost(self, axis: int, out: Buffer, locate: Locate) -> float:
        """Roughly, in instructions, with vectors along that axis."""
        size = self.term.sizes.get(axis, 1)

        def is_scattered(buffer: Buffer, place: Place) -> bool:
            crosses_rows = buffer.row_axis is not None and place[buffer.row_axis].axis == axis
            return crosses_rows or dict(_flat(buffer, place).steps).get(axis, 0) not in (0, 1)

        gathers = sum(is_scattered(locate(node, _axis_indexed_by(axis, place)), place) for node, place in self.reads)
        cost = len(self.instructions) + 2 * min(size, LANES) * gathers
        kept = {each for index in self.term.target for each, _ in index.steps}
        cost *= 1 if axis in kept else 2  # sums across lanes share fewer loads
        by_element = 3 * (axis not in kept or is_scattered(out, self.term.target))
        results = math.prod(self.term.sizes[each] for each in kept)
        return cost * self.term.work / size * math.ceil(size / LANES) + by_element * results


def _axis_indexed_by(axis: int, place: Place) -> int | None:
    return next((i for i, index in enumerate(place) if (axis, 1) in index.steps), None)


def _flat(buffer: Buffer, place: Place) -> Index:
    return Index.total(
        pair for axis, pair in enumerate(zip(place, buffer.strides, strict=True)) if axis != buffer.row_axis
    )
