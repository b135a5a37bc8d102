"""What the distance between Pathfinder's discs says of the label. With short curves that is a great deal."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from jaxtyping import Float, Int64
from numpy import ndarray

from seqarena.core.batch import Batch, Scored
from seqarena.papers.sgconv.lra.generators.pathfinder import GeneratedPathfinder

Distances = Float[ndarray, " example"]
Labels = Int64[ndarray, " example"]

_FITTED_ON = 4096
_RANGES = (1, 2, 4, 8, 16, 32, 64)


@dataclass(frozen=True)
class DistanceRule:
    """The labels' shares in each range of distance. One threshold would miss that joined discs lie in a band."""

    edges: Float[ndarray, " edge"]
    shares: Float[ndarray, "range 2"]

    @classmethod
    def fitted(cls, distances: Distances, labels: Labels, ranges: int) -> "DistanceRule":
        edges, counts = np.quantile(distances, np.arange(1, ranges) / ranges), np.ones((ranges, 2))
        np.add.at(counts, (edges.searchsorted(distances), labels), 1)
        return cls(edges, counts / counts.sum(axis=1, keepdims=True))

    def loss(self, distances: Distances, labels: Labels) -> Float[ndarray, " example"]:
        return -np.log(self.shares[self.edges.searchsorted(distances), labels])

    def scores(self, batch: Batch) -> Scored:
        distances = batch.facts["distance"]
        answers = self.shares.argmax(axis=1)[self.edges.searchsorted(distances)]
        return Scored(batch, self.loss(distances, batch.targets), answers)


@lru_cache(maxsize=4)
def distance_rule(side: int, dashes: int) -> DistanceRule:
    """Fitted on the first curves of training, with the number of ranges that does best on a held-out half."""
    source, first = GeneratedPathfinder("train", _FITTED_ON, side, dashes, distractors=0), np.arange(_FITTED_ON)
    distances, labels = source.distances(first), np.array([scene.label for scene in source.items(first)])

    def held_out_loss(ranges: int) -> float:
        rule = DistanceRule.fitted(distances[::2], labels[::2], ranges)
        return float(rule.loss(distances[1::2], labels[1::2]).mean())

    return DistanceRule.fitted(distances, labels, min(_RANGES, key=held_out_loss))
