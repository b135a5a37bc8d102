"""Rows that are padded on the right."""

from collections.abc import Callable

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor, nn

from seqarena.utils.transfer import on_host

Sequences = Float[Tensor, "batch length width"]
Lengths = Int64[Tensor, " batch"] | None
Mixer = Callable[[Tensor], Tensor]


def real_positions(lengths: Int64[Tensor, " batch"], length: int) -> Bool[Tensor, "batch length"]:
    return torch.arange(length, device=lengths.device) < lengths[:, None]


def zero_padding(x: Sequences, lengths: Lengths) -> Sequences:
    return x if lengths is None else x * real_positions(lengths, x.shape[1])[..., None].to(x.dtype)


def reverse(x: Sequences, lengths: Lengths, time_axis: int = 1) -> Sequences:
    """Turn each row round, leaving its padding at the end."""
    if lengths is None:
        return x.flip(time_axis)
    sources = (lengths[:, None] - 1 - torch.arange(x.shape[time_axis], device=x.device)) % x.shape[time_axis]
    return x.gather(time_axis, sources.movedim(1, time_axis)[..., None].expand_as(x))


def both_directions(
    forwards: Mixer, backwards: Mixer, x: Sequences, lengths: Lengths, time_axis: int = 1
) -> Float[Tensor, "batch length 2*width"]:
    """The outputs of two functions that only look back, side by side. The second reads each row from its end."""
    return torch.cat([forwards(x), reverse(backwards(reverse(x, lengths, time_axis)), lengths, time_axis)], dim=2)


def mean_over_positions(x: Sequences, lengths: Lengths) -> Float[Tensor, "batch width"]:
    if lengths is None:
        return x.mean(dim=1)
    weights = real_positions(lengths, x.shape[1]).to(x.dtype) / lengths[:, None]
    return (weights[:, None] @ x).squeeze(1)


def last_position(x: Sequences, lengths: Lengths) -> Float[Tensor, "batch width"]:
    return x[:, -1] if lengths is None else x[torch.arange(len(x), device=x.device), lengths - 1]


def mean_of_ends(x: Sequences, lengths: Lengths) -> Float[Tensor, "batch width"]:
    return (last_position(x, lengths) + x[:, 0]) / 2


def each_length(function: Mixer, x: Sequences, lengths: Lengths) -> Float[Tensor, "batch length _out"]:
    """Apply a function that knows nothing of padding to the rows of each length, without it."""
    if lengths is None:
        return function(x)
    groups: dict[int, list[int]] = {}
    for row, length in enumerate(on_host(lengths).tolist()):
        groups.setdefault(length, []).append(row)
    rows, outputs = x.unbind(), dict[int, Tensor]()  # indexing would give each row a gradient as large as the batch
    for length, members in groups.items():
        y = function(torch.stack([rows[row][:length] for row in members]))
        outputs.update(zip(members, nn.functional.pad(y, (0, 0, 0, x.shape[1] - length)), strict=True))
    return torch.stack([outputs[row] for row in range(len(x))])
