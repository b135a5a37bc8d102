"""A layer's state, which is any tree of tensors, as the tensors by row that training carries, splits and saves."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import TreeSpec, tree_flatten, tree_unflatten  # torch has no public pytree

from seqarena.core.model import State


@dataclass(frozen=True)
class _Leaf:
    axis: int | None
    """Where its rows are; None for what all rows share, such as a position."""
    kind: type[Any]
    is_complex: bool


@dataclass(frozen=True)
class StateLayout:
    tree: TreeSpec
    leaves: list[_Leaf | None]

    @classmethod
    def of(cls, two_rows: Any, three_rows: Any) -> "StateLayout":
        """From the states of two batches that differ only in size. A `TypeError` says what is no tensor."""
        (first, tree), (second, _) = tree_flatten(two_rows), tree_flatten(three_rows)
        return cls(tree, [_leaf(*pair) for pair in zip(first, second, strict=True)])

    def __deepcopy__(self, memo: object) -> "StateLayout":
        return self  # it never changes, and copying a TreeSpec brings a warning of torch's

    def flatten(self, state: Any, like: Tensor) -> State:
        parts = []
        for leaf, value in zip(self.leaves, tree_flatten(state)[0], strict=True):
            if leaf is not None:
                part = torch.as_tensor(value, device=like.device)
                part = part.expand(len(like), *part.shape) if leaf.axis is None else part.movedim(leaf.axis, 0)
                parts.append(torch.view_as_real(part) if leaf.is_complex else part)
        return tuple(parts)

    def unflatten(self, parts: State) -> Any:
        remaining = iter(parts)

        def restored(leaf: _Leaf) -> Any:
            part = next(remaining).clone(memory_format=torch.contiguous_format)  # a layer may write into its state
            part = torch.view_as_complex(part) if leaf.is_complex else part
            if leaf.axis is not None:
                return part.movedim(0, leaf.axis).contiguous()
            return part[0] if issubclass(leaf.kind, Tensor) else leaf.kind(part[0].item())

        return tree_unflatten([leaf and restored(leaf) for leaf in self.leaves], self.tree)


def _leaf(of_two: Any, of_three: Any) -> _Leaf | None:
    if of_two is None:
        return None
    if isinstance(of_two, int | float):
        return _Leaf(None, type(of_two), False)
    if not isinstance(of_two, Tensor):
        raise TypeError(f"its state holds a {type(of_two).__name__}, where only tensors and numbers can be carried")
    sizes = enumerate(zip(of_two.shape, of_three.shape, strict=True))
    varying = {axis: (two, three) for axis, (two, three) in sizes if two != three}
    if [*varying.values()] not in ([], [(2, 3)]):
        raise TypeError(f"its state holds a tensor of shape {tuple(of_two.shape)}, in which 2 rows have no axis")
    return _Leaf(min(varying, default=None), Tensor, of_two.is_complex())
