"""Which nodes are stored, and which are computed again wherever they are read."""

from collections import Counter
from collections.abc import Collection, Sequence

from seqarena.nn.kernels.scan.graph import Node

# In cycles for a vector, roughly. Every other function is a polynomial.
_COSTS = {"add": 0.5, "sub": 0.5, "mul": 0.5, "neg": 0.25, "div": 5, "sqrt": 8, "detach": 0, "number": 0, "read": 0}
_COSTS |= dict.fromkeys(("where", "lt", "le", "eq", "ne", "abs", "sign", "max", "position", "load"), 1)
_OF_POLYNOMIAL, _OF_STORING, _LARGEST = 15, 3, 120


def is_polynomial(op: str) -> bool:
    return op not in _COSTS


def inlined_among(nodes: Sequence[Node], stored: Collection[Node]) -> set[Node]:
    """The nodes come in order. Those in `stored` must be."""
    formulas = {node: formula for node in nodes if (formula := node.formula) and node not in stored}
    copies = {node for node, formula in formulas.items() if formula.op == "read"}
    reads: Counter[Node] = Counter()
    for node in reversed(nodes):
        for term in node.terms:
            for operand, _ in term.value.reads():
                reads[operand] += reads[node] if node in copies else term.work
    costs: dict[Node, float] = {}
    for node, formula in formulas.items():
        cost = sum(_COSTS.get(each.op, _OF_POLYNOMIAL) for each in set(formula.parts()))
        cost += sum(costs.get(each, 1 if each.size >= node.size else 0.25) for each, _ in formula.reads())
        if node in copies or (cost <= _LARGEST and max(0.25, cost - 1) * (reads[node] / node.size - 1) <= _OF_STORING):
            costs[node] = cost
    return set(costs)
