"""A linear map to logits and their cross-entropy, as one operation that never holds all the logits."""

import torch
from jaxtyping import Float, Int64
from torch import Tensor
from torch.nn import functional

from seqarena.nn.kernels.linear import linear
from seqarena.nn.kernels.operation import Operation

Hidden = Float[Tensor, "target width"]
Weight = Float[Tensor, "size width"]
Bias = Float[Tensor, " size"]
Targets = Int64[Tensor, " target"]
Losses = Float[Tensor, " target"]

MOST_LOGITS = 2**24  # at one time
_MOST_WEIGHTS = 2**21  # the loops read them all for each few targets, so they must stay in a cache


def linear_cross_entropy(hidden: Hidden, weight: Weight, bias: Bias, targets: Targets) -> Losses:
    plain = weight.numel() > _MOST_WEIGHTS or torch.is_autocast_enabled("cpu")
    return (_plain if plain else _fused)(hidden, weight, bias, targets)


def _plain(hidden: Hidden, weight: Weight, bias: Bias, targets: Targets) -> Losses:
    rows = max(1, MOST_LOGITS // len(weight))
    chunks = zip(hidden.split(rows), targets.split(rows), strict=True)
    return torch.cat([functional.cross_entropy(linear(h, weight, bias), t, reduction="none") for h, t in chunks])


_fused = Operation("linear_cross_entropy", _plain, "seqarena.nn.kernels.fused.cross_entropy")
