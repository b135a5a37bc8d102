"""Attention that keeps PyTorch's fused kernels at any size of head."""

from collections.abc import Iterator
from contextlib import contextmanager

from jaxtyping import Float, Shaped
from torch import Tensor
from torch.nn import functional

_MULTIPLE = 8  # at other sizes, CUDA falls back on a kernel that stores length × length scores for every head
_tallies: list[list[int]] = []


def fused_attention(
    query: Float[Tensor, "batch head length size"],
    key: Float[Tensor, "batch head keys size"],
    value: Float[Tensor, "batch head keys value_size"],
    mask: Shaped[Tensor, "#batch #head #length keys"] | None = None,
    causal: bool = False,
) -> Float[Tensor, "batch head length value_size"]:
    """`scaled_dot_product_attention` on heads that are padded with zeros, which change no score."""
    size, value_size = query.shape[-1], value.shape[-1]
    padded = -(-max(size, value_size) // _MULTIPLE) * _MULTIPLE
    for tally in _tallies:
        tally.append(2 * query.shape[:-1].numel() * key.shape[-2] * (2 * padded - size - value_size))
    query, key, value = (
        each if each.shape[-1] == padded else functional.pad(each, (0, padded - each.shape[-1]))
        for each in (query, key, value)
    )
    mixed = functional.scaled_dot_product_attention(query, key, value, mask, is_causal=causal, scale=size**-0.5)
    return mixed if value_size == padded else mixed[..., :value_size]


@contextmanager
def flops_on_padding() -> Iterator[list[int]]:
    """Those of each call in the block. They are no part of a model's cost."""
    _tallies.append(tally := list[int]())
    try:
        yield tally
    finally:
        _tallies.pop()
