"""What a step computes. Every tensor is a *node*, and a node is a sum of *terms* of the one form

    for each value of the loop axes:   node[target] += value

where the indices are linear in the loop axes. That covers elementwise operations, sums, products of matrices, slices
and concatenations, and a term's gradient is again such terms.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

from seqarena.nn.kernels.scan.refusal import Line


class Index(NamedTuple):
    """start + Σ step · axis."""

    start: int = 0
    steps: tuple[tuple[int, int], ...] = ()
    """Pairs of a loop axis and its step."""

    @classmethod
    def of(cls, axis: int) -> "Index":
        return cls(0, ((axis, 1),))

    @classmethod
    def total(cls, parts: Iterable[tuple["Index", int]], start: int = 0) -> "Index":
        """Of indices, each with a factor."""
        steps: dict[int, int] = {}
        for index, factor in parts:
            start += factor * index.start
            for axis, step in index.steps:
                steps[axis] = steps.get(axis, 0) + factor * step
        return cls(start, tuple(sorted(pair for pair in steps.items() if pair[1])))

    @property
    def axis(self) -> int | None:
        """The loop axis that it is, if it is no more."""
        return self.steps[0][0] if self.steps and self == Index.of(self.steps[0][0]) else None

    def at(self, axes: Mapping[int, "Index"]) -> "Index":
        return Index.total(((axes[axis], step) for axis, step in self.steps), self.start)


Place = tuple[Index, ...]


def _binary(op: str, swapped: bool = False) -> Callable[["Value", Any], "Value"]:
    return lambda self, other: apply(op, other, self) if swapped else apply(op, self, other)


@dataclass(frozen=True)
class Value:
    """A `number`, a `position` (an index as a number), a `read` of a node at a place, or a function of values."""

    op: str
    arguments: tuple[Any, ...]

    __add__, __sub__, __mul__, __truediv__ = _binary("add"), _binary("sub"), _binary("mul"), _binary("div")
    __radd__, __rsub__ = _binary("add", True), _binary("sub", True)
    __rmul__, __rtruediv__ = _binary("mul", True), _binary("div", True)
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("lt", True), _binary("le", True)

    def __neg__(self) -> "Value":
        return apply("neg", self)

    @property
    def operands(self) -> tuple["Value", ...]:
        return () if self.op in ("number", "position", "read") else self.arguments

    def parts(self) -> Iterator["Value"]:
        yield self
        for each in self.operands:
            yield from each.parts()

    def reads(self) -> list[tuple["Node", Place]]:
        return list(dict.fromkeys(each.arguments for each in self.parts() if each.op == "read"))

    def at(self, axes: Mapping[int, Index]) -> "Value":
        """With an index in place of each loop axis."""
        if self.op == "read":
            return read(self.arguments[0], tuple(each.at(axes) for each in self.arguments[1]))
        if self.op == "position":
            return Value("position", (self.arguments[0].at(axes),))
        return Value(self.op, tuple(each.at(axes) for each in self.operands)) if self.operands else self


def number(value: Any) -> Value:
    return value if isinstance(value, Value) else Value("number", (float(value),))


def apply(op: str, *operands: Any) -> Value:
    values = tuple(map(number, operands))
    if op == "mul" and number(1) in values:
        return values[values[0] == number(1)]
    return Value(op, values)


def where(condition: Any, then: Any, otherwise: Any) -> Value:
    return apply("where", condition, then, otherwise)


def read(node: "Node", place: Place | None = None) -> Value:
    """Without a place, loop axis i is the node's axis i."""
    return Value("read", (node, whole(node.shape) if place is None else place))


def whole(shape: Sequence[int]) -> Place:
    return tuple(map(Index.of, range(len(shape))))


class Term(NamedTuple):
    sizes: dict[int, int]
    """Of the loop axes."""
    target: Place
    value: Value

    @property
    def work(self) -> int:
        return math.prod(self.sizes.values())

    def is_elementwise(self, shape: Sequence[int]) -> bool:
        """Whether it gives each element of a node of that shape exactly one value."""
        return len(self.sizes) == len(shape) and self.sizes == {
            index.axis: size for index, size in zip(self.target, shape, strict=True)
        }


@dataclass(eq=False)
class Node:
    """Without terms it is given from outside. Elements that no term reaches are zero."""

    shape: tuple[int, ...]
    terms: list[Term] = field(default_factory=list, repr=False)
    combine: str = "add"
    """Or `max`, for a node with one term."""
    line: Line | None = None

    def __post_init__(self) -> None:
        """Elementwise terms become one, which comes first and has the node's own axes."""
        plain = [each for each in self.terms if each.is_elementwise(self.shape)]
        if plain:
            values = [each.value.at({index.steps[0][0]: Index.of(i) for i, index in enumerate(each.target)})
                      for each in plain]  # fmt: skip
            others = [each for each in self.terms if not each.is_elementwise(self.shape)]
            self.terms = [Term(dict(enumerate(self.shape)), whole(self.shape), reduce(Value.__add__, values)), *others]

    @classmethod
    def of(cls, shape: Sequence[int], value: Any, line: Line | None = None) -> "Node":
        return cls(tuple(shape), [Term(dict(enumerate(shape)), whole(shape), number(value))], line=line)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def formula(self) -> Value | None:
        """Of a node that is elementwise."""
        return self.terms[0].value if len(self.terms) == 1 and self.terms[0].is_elementwise(self.shape) else None

    @property
    def operands(self) -> list["Node"]:
        return list(dict.fromkeys(node for term in self.terms for node, _ in term.value.reads()))


def in_order(roots: Iterable[Node], given: Iterable[Node] = ()) -> list[Node]:
    """The roots and all that they need, each after its operands. What the `given` need is left out, as they are."""
    order, seen = [], set(given)
    pending = [(each, False) for each in reversed(list(roots))]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            order.append(node)
        elif node not in seen and node.terms:
            seen.add(node)
            pending += [(node, True), *((each, False) for each in reversed(node.operands))]
    return order


@dataclass
class Graph:
    states: list[Node]
    inputs: list[Node]
    constants: list[Node]
    outputs: list[Node]
    next_states: list[Node]

    @property
    def leaves(self) -> list[Node]:
        return [*self.states, *self.inputs, *self.constants]

    @property
    def results(self) -> list[Node]:
        return [*self.outputs, *self.next_states]
