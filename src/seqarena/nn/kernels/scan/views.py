"""From PyTorch's sizes and strides to indices, so that no kind of view needs code of its own.

A node is a tensor's storage, contiguous, with axes of its own. A dimension of a view may span several of them, as after
`flatten`, and then becomes several loop axes. So heads and examples stay apart through any reshaping.
"""

import math
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

from seqarena.nn.kernels.scan.graph import Index, Node, Place, Term, read, whole


class View(NamedTuple):
    node: Node | None
    """None for a tensor that has one number everywhere."""
    offset: int
    dimensions: list[tuple[Hashable, int, int]]
    """The label, size and stride of each. Dimensions with the same label run together, as in `einsum`."""


class Aligned(NamedTuple):
    sizes: dict[int, int]
    axes: dict[Hashable, list[int]]
    """The loop axes of each label, the slowest first."""
    places: list[Place]


def strides_of(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def align(views: Sequence[View]) -> Aligned | None:
    """None if some index would not be linear: a slice may begin or end inside one of the axes that it spans."""
    cuts: dict[Hashable, set[int]] = {}
    for node, _, dimensions in views:
        for label, size, stride in dimensions:
            inside = (
                [each // stride for each in strides_of(node.shape) if each % stride == 0] if node and stride else []
            )
            cuts.setdefault(label, {1}).update([size], (each for each in inside if size % each == 0))
    sizes, axes, steps = dict[int, int](), dict[Hashable, list[int]](), dict[int, int]()
    for label, own in cuts.items():
        axes[label] = []
        for larger, smaller in pairwise(sorted(own, reverse=True)):
            if larger % smaller:
                return None
            axes[label].append(axis := len(sizes))
            sizes[axis], steps[axis] = larger // smaller, smaller
    places = []
    for node, offset, dimensions in views:
        strides = [
            (axis, steps[axis] * stride) for label, size, stride in dimensions if size > 1 for axis in axes[label]
        ]
        if (place := _locate(node.shape, offset, strides, sizes) if node else ()) is None:
            return None
        places.append(place)
    return Aligned(sizes, axes, places)


def _locate(shape: Sequence[int], offset: int, strides: list[tuple[int, int]], sizes: dict[int, int]) -> Place | None:
    place = []
    for size, own in zip(shape, strides_of(shape), strict=True):
        index = Index.total(((Index.of(axis), stride // own) for axis, stride in strides), offset // own)
        if index.start + sum(step * (sizes[axis] - 1) for axis, step in index.steps) >= size:
            return None
        place.append(index)
        offset, strides = offset % own, [(axis, stride % own) for axis, stride in strides]
    return tuple(place)


def merged(node: Node, kept: int) -> Node:
    """A copy in which all but the first `kept` axes are one."""
    if len(node.shape) <= kept + 1:
        return node
    axes, rest = whole(node.shape), node.shape[kept:]
    target = (*axes[:kept], Index.total(zip(axes[kept:], strides_of(rest), strict=True)))
    return Node(
        (*node.shape[:kept], math.prod(rest)), [Term(dict(enumerate(node.shape)), target, read(node))], line=node.line
    )
