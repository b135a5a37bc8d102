"""Rows that are padded on the right."""

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

Sequences = Float[Tensor, "batch length width"]
Lengths = Int64[Tensor, " batch"] | None


def real_positions(lengths: Int64[Tensor, " batch"], length: int) -> Bool[Tensor, "batch length"]:
    return torch.arange(length, device=lengths.device) < lengths[:, None]


def zero_padding(x: Sequences, lengths: Lengths) -> Sequences:
    return x if lengths is None else x * real_positions(lengths, x.shape[1])[..., None].to(x.dtype)


def reverse(x: Sequences, lengths: Lengths) -> Sequences:
    """Turn each row round, leaving its padding at the end."""
    if lengths is None:
        return x.flip(1)
    sources = (lengths[:, None] - 1 - torch.arange(x.shape[1], device=x.device)) % x.shape[1]
    return x.gather(1, sources[..., None].expand_as(x))


def mean_over_positions(x: Sequences, lengths: Lengths) -> Float[Tensor, "batch width"]:
    if lengths is None:
        return x.mean(dim=1)
    weights = real_positions(lengths, x.shape[1]).to(x.dtype) / lengths[:, None]
    return (weights[:, None] @ x).squeeze(1)


def mean_of_ends(x: Sequences, lengths: Lengths) -> Float[Tensor, "batch width"]:
    last = x[:, -1] if lengths is None else x[torch.arange(len(x), device=x.device), lengths - 1]
    return (x[:, 0] + last) / 2
