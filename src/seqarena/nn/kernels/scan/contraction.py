"""A sum of products, one group of axes at a time. With a column a and a row b, `S @ (a @ b)` costs `(S @ a) @ b`."""

import math
from collections.abc import Sequence
from functools import reduce

from seqarena.nn.kernels.scan.graph import Index, Node, Term, Value, number, read
from seqarena.nn.kernels.scan.refusal import Line


def contract(factors: Sequence[Value], sizes: dict[int, int], kept: Sequence[int], line: Line | None) -> Node:
    """The product of the factors, summed over all axes but those `kept`."""

    def summed(group: Sequence[Value], axes: set[int], staying: Sequence[int]) -> Node:
        product = reduce(Value.__mul__, sorted(group, key=lambda each: work(_axes_of(each))), number(1))
        term = Term({axis: sizes[axis] for axis in sorted(axes)}, tuple(map(Index.of, staying)), product)
        return Node(tuple(sizes[axis] for axis in staying), [term], line=line)

    def work(axes: set[int]) -> int:
        return math.prod(sizes[axis] for axis in axes)

    def reach(axis: int) -> set[int]:
        return {axis}.union(*(_axes_of(each) for each in factors if axis in _axes_of(each)))

    left = set(sizes) - set(kept)
    factors = [part for each in factors for part in _factors_of(each, len(factors) == 1)] if left else factors
    while left:
        axis = min(sorted(left), key=lambda axis: work(reach(axis)))
        axes, others = reach(axis), [each for each in factors if axis not in _axes_of(each)]
        gone = (axes & left).difference(*map(_axes_of, others))
        staying = [each for each in (*sorted(left), *kept) if each in axes - gone]
        node = summed([each for each in factors if axis in _axes_of(each)], axes, staying)
        if not others and left == gone and staying == list(kept):
            return node
        factors, left = [*others, read(node, tuple(map(Index.of, staying)))], left - gone
    return summed(factors, set(kept), kept)


def _axes_of(factor: Value) -> set[int]:
    return {axis for _, place in factor.reads() for index in place for axis, _ in index.steps}


def _factors_of(factor: Value, of_any_product: bool) -> Sequence[Value]:
    """Those of an outer product."""
    if factor.op != "read":
        return [factor]
    node, place = factor.arguments
    if (formula := node.formula) is None or formula.op != "mul" or any(each.op != "read" for each in formula.operands):
        return [factor]
    if not of_any_product and any(len(_axes_of(each)) == len(node.shape) for each in formula.operands):
        return [factor]
    return formula.at(dict(enumerate(place))).operands
