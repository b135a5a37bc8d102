"""The head for tokens: a softmax whose weights may be the embedding's, adaptive for large vocabularies.

With cutoffs (Grave et al. 2017, arXiv:1609.04309), the first softmax chooses between the frequent tokens and a
few clusters of rarer ones, and a cluster's own softmax is computed only for the targets that lie in it. Ids must
fall in frequency. Departure: clusters keep the full width, so that they too can be tied.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from jaxtyping import Float, Int64
from torch import Tensor, nn

from seqarena.core.model import Head
from seqarena.nn.kernels.cross_entropy import MOST_LOGITS, linear_cross_entropy
from seqarena.nn.kernels.linear import linear
from seqarena.utils.transfer import on_host, to_device

Hidden = Float[Tensor, "target width"]
Layer = tuple[Float[Tensor, "size width"], Float[Tensor, " size"]]


class TokenHead(Head):
    is_large = True

    def __init__(self, width: int, size: int, cutoffs: Sequence[int], tied: nn.Parameter | None) -> None:
        super().__init__()
        self.weight = nn.Linear(width, size, bias=False).weight if tied is None else tied
        inner = self.weight.shape[1]
        self.projection = nn.Linear(width, inner) if inner != width else nn.Identity()
        self.bias = nn.Parameter(torch.zeros(size))
        self.bounds = list(pairwise([0, *(cutoff for cutoff in cutoffs if cutoff < size), size]))
        self.clusters = nn.Linear(inner, len(self.bounds) - 1) if len(self.bounds) > 1 else None

    def _layers(self) -> list[Layer]:
        """The first softmax, with one extra output for each cluster, and then the clusters' own."""
        if self.clusters is None:
            return [(self.weight, self.bias)]
        sizes = [end - start for start, end in self.bounds]
        (weight, bias), *tails = zip(self.weight.split(sizes), self.bias.split(sizes), strict=True)
        return [(torch.cat([weight, self.clusters.weight]), torch.cat([bias, self.clusters.bias])), *tails]

    def forward(self, hidden: Hidden) -> Float[Tensor, "target size"]:
        hidden = self.projection(hidden)
        first, *tails = (linear(hidden, *layer).log_softmax(-1) for layer in self._layers())
        frequent = self.bounds[0][1]
        return torch.cat([first[:, :frequent], *(t + first[:, frequent + i, None] for i, t in enumerate(tails))], 1)

    def loss(self, hidden: Hidden, targets: Int64[Tensor, " target"]) -> Float[Tensor, " target"]:
        hidden = self.projection(hidden)
        first, *tails = self._layers()
        if not tails:
            return linear_cross_entropy(hidden, *first, targets)
        choices, loss = targets, hidden.new_zeros(len(targets), dtype=self.weight.dtype)
        known = on_host(targets)
        for cluster, (layer, (start, end)) in enumerate(zip(tails, self.bounds[1:], strict=True)):
            rows = to_device(((known >= start) & (known < end)).nonzero()[:, 0].numpy(), targets.device)
            choices = choices.index_fill(0, rows, self.bounds[0][1] + cluster)
            within = linear_cross_entropy(hidden.index_select(0, rows), *layer, targets[rows] - start)
            loss = loss.index_add(0, rows, within)
        return loss + linear_cross_entropy(hidden, *first, choices)

    def answer(self, hidden: Hidden) -> Int64[Tensor, " target"]:
        rows = max(1, MOST_LOGITS // len(self.weight))
        return torch.cat([self(chunk).argmax(-1) for chunk in hidden.split(rows)])
