"""Activation checkpointing: a model's blocks are run again in the backward pass, instead of being remembered."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from torch import nn
from torch.utils.checkpoint import checkpoint

_CONTAINERS = (nn.ModuleList, nn.Sequential)


def residual_blocks(module: nn.Module) -> list[nn.Module]:
    """The outermost members of lists that are themselves made of layers."""
    blocks = []
    for child in module.children():
        is_block = (
            isinstance(module, _CONTAINERS)
            and not isinstance(child, _CONTAINERS)
            and any(True for _ in child.children())
        )
        blocks += [child] if is_block and type(child).forward is not nn.Module.forward else residual_blocks(child)
    return blocks


@contextmanager
def checkpointing(blocks: Sequence[nn.Module]) -> Iterator[None]:
    """The methods are shadowed, since a wrapping module would rename the weights of a user's or a hub model."""
    wrapped = [(block, name) for block in blocks for name in ("forward", "step") if hasattr(type(block), name)]
    for block, name in wrapped:
        vars(block)[name] = partial(checkpoint, getattr(block, name), use_reentrant=False)
    try:
        yield
    finally:
        for block, name in wrapped:
            del vars(block)[name]
