"""Attention over a sliding window, in time and memory that grow in proportion to the length."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from seqarena.nn.kernels.attention import fused_attention
from seqarena.nn.kernels.padding import Lengths, real_positions

HeadSequences = Float[Tensor, "batch head length size"]

_SMALLEST_BLOCK = 32  # queries; smaller blocks leave the kernels idle


def windowed_attention(
    q: HeadSequences, k: HeadSequences, v: HeadSequences, window: int | None, causal: bool, lengths: Lengths = None
) -> HeadSequences:
    """A query sees the keys that are less than `window` away. If there are more keys, the queries are the last."""
    batch, queries, keys = len(q), q.shape[2], k.shape[2]
    lengths = None if causal else lengths  # padding is on the right, where a causal layer never looks
    window = min(window or keys, keys)
    if window == keys and queries in (1, keys):
        mask = None if lengths is None else real_positions(lengths, keys)[:, None, None]
        return fused_attention(q, k, v, mask, causal and queries > 1)
    # Each block of queries is given only the stretch of keys that any of them can see.
    size = min(queries, max(window, _SMALLEST_BLOCK))
    blocks, past = -(-queries // size), keys - queries
    behind, ahead = (past, 0) if blocks == 1 else (window - 1, 0 if causal else window - 1)
    spare, span = blocks * size - queries, behind + size + ahead

    def in_blocks(x: Tensor, before: int, after: int, held: int) -> Float[Tensor, "batch*block head held size"]:
        stretches = functional.pad(x, (0, 0, before, after)).unfold(2, held, size)
        return stretches.permute(0, 2, 1, 4, 3).flatten(0, 1).contiguous()

    places = torch.arange(span, device=q.device) - behind
    distance = torch.arange(size, device=q.device)[:, None] - places
    sources = past + size * torch.arange(blocks, device=q.device)[:, None, None] + places
    is_real = (sources >= 0) & (sources < (keys if lengths is None else lengths[:, None, None, None]))
    is_near = (distance.abs() < window) & ((distance >= 0) | (not causal))
    mask = (is_near & is_real) | (distance == 0)  # even padding sees itself, or its softmax would be of nothing
    k, v = (in_blocks(each, behind - past, spare + ahead, span) for each in (k, v))
    mask = mask.expand(batch, blocks, size, span).reshape(-1, 1, size, span)
    mixed = fused_attention(in_blocks(q, 0, spare, size), k, v, mask)
    return mixed.unflatten(0, (batch, blocks)).transpose(1, 2).flatten(2, 3)[:, :, :queries]
