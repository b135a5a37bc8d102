"""Cuts a step down to a *tile*, which runs through time alone: a few examples, and a few heads if they never meet."""

from dataclasses import dataclass

from seqarena.nn.kernels.fused.elementary import LANES
from seqarena.nn.kernels.scan.graph import Graph, Node, Term, in_order
from seqarena.nn.kernels.scan.refusal import CannotCompile

_SMALLEST_STATE = 256  # numbers; with fewer, the processor waits for each result in turn
_WEIGHTS_IN_CACHE = 2**15


@dataclass
class Cut:
    axes: dict[Node, int]
    """Which axis of each node it is. Weights that all share have none."""
    size: int = 1
    """Of a tile."""
    tiles: int = 1


def cut_into_tiles(graph: Graph, batch: int) -> tuple[Cut, Cut]:
    """Resizes the graph, and returns how its examples and its heads are cut."""
    nodes, first = in_order(graph.results), (graph.states or graph.inputs)[0]
    streams = [*graph.states, *graph.inputs, *graph.results]
    rows = Cut(_independent(graph, nodes, dict.fromkeys(streams, 0)) if batch > 1 else {})
    if weights := _multiplied_weights(graph, nodes, rows):
        rows.size = _rows_in_tile(batch, weights)
    _resize(graph, nodes, rows)
    if len(first.shape) <= (axis := int(batch > 1)):
        return rows, Cut({})
    try:
        heads = Cut(_independent(graph, nodes, {first: axis}), count := first.shape[axis])
    except CannotCompile:
        return rows, Cut({})
    if any(each not in heads.axes for each in streams):
        return rows, Cut({})
    state = sum(each.size for each in graph.states or graph.inputs)
    sizes = (size for size in range(1, count) if count % size == 0 and state * size >= _SMALLEST_STATE * count)
    heads.size = next(sizes, count)
    heads.tiles = count // heads.size
    _resize(graph, nodes, heads)
    return rows, heads


def _rows_in_tile(batch: int, weights: int) -> int:
    """The rows of a tile share each load of a weight. Two threads should have work, and few rows be wasted."""
    sizes = (8, 4) if weights > _WEIGHTS_IN_CACHE and LANES > 8 else (4,)
    fitting = (size for size in sizes if batch >= 2 * size and 8 * (-batch % size) <= batch)
    return next(fitting, 2 if batch > 3 else batch)


def _multiplied_weights(graph: Graph, nodes: list[Node], rows: Cut) -> int:
    sums = [term for node in nodes for term in node.terms if term.work > node.size]
    weights = {each for term in sums for each, _ in term.value.reads() if each in graph.constants}
    return sum(each.size for each in weights if each not in rows.axes and len(each.shape) > 1)


def _loop_axes(node: Node, term: Term, axes: dict[Node, int]) -> set[int | None]:
    """Those that index the given axes. None stands for an index that is more than a loop axis."""
    return {place[axes[each]].axis for each, place in [(node, term.target), *term.value.reads()] if each in axes}


def _independent(graph: Graph, nodes: list[Node], axes: dict[Node, int]) -> dict[Node, int]:
    """Follows an axis through the graph. No term may sum over it, take a part of it, or pair it with another."""
    size, known = next(node.shape[axis] for node, axis in axes.items() if node.shape), -1
    for node, axis in axes.items():
        if node.shape[axis : axis + 1] != (size,):
            raise _mixes(node)
    while known < len(axes):
        known = len(axes)
        for state, after in zip(graph.states, graph.next_states, strict=True):
            for one, other in ((state, after), (after, state)):
                if one in axes and axes.setdefault(other, axes[one]) != axes[one]:
                    raise _mixes(after)
        for node in nodes:
            for term in node.terms:
                _follow(node, term, axes, size)
    return axes


def _follow(node: Node, term: Term, axes: dict[Node, int], size: int) -> None:
    if not (found := _loop_axes(node, term, axes)):
        return
    axis = found.pop()
    positions = [each.arguments[0] for each in term.value.parts() if each.op == "position"]
    if found or axis is None or term.sizes[axis] != size or any(axis in dict(each.steps) for each in positions):
        raise _mixes(node)
    for each, place in [(node, term.target), *term.value.reads()]:
        using = [i for i, index in enumerate(place) if axis in dict(index.steps)]
        if using or each is node:
            if len(using) != 1 or place[using[0]].axis is None or each.shape[using[0]] != size:
                raise _mixes(node)
            axes.setdefault(each, using[0])


def _mixes(node: Node) -> CannotCompile:
    return CannotCompile("mixes the examples of a batch, or does not keep them on the first axis", node.line)


def _resize(graph: Graph, nodes: list[Node], cut: Cut) -> None:
    for node in nodes:
        for place, term in enumerate(node.terms):
            resized = {axis: cut.size for axis in _loop_axes(node, term, cut.axes) if axis is not None}
            node.terms[place] = term._replace(sizes=term.sizes | resized)
    for node, axis in cut.axes.items():
        node.shape = (*node.shape[:axis], cut.size, *node.shape[axis + 1 :])
