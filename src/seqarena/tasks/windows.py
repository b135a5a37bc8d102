"""Two ways to cut a stream of targets into batches. Each scores every target exactly once."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Int64
from numpy import ndarray


@dataclass(frozen=True)
class Cut:
    places: Int64[ndarray, "batch length"]
    """Each position's target, as an index into the stream. Its input is the symbol before that."""
    scored: Bool[ndarray, "batch length"]
    lengths: Int64[ndarray, " batch"] | None = None
    continues: Bool[ndarray, " batch"] | None = None


@dataclass(frozen=True)
class Windows:
    """Overlapping windows, each scoring what the one before has not.

    With 9 targets, a window of 4 and a stride of 2, they cover 0–3, 2–5, 4–7 and 5–8, and score 0–3, 4–5, 6–7 and 8.
    """

    targets: int
    window: int
    stride: int

    def __len__(self) -> int:
        return 1 + max(0, -(-(self.targets - self.window) // self.stride))

    def cut(self, indices: Int64[ndarray, " batch"]) -> Cut:
        ends = self.window + indices * self.stride
        fresh = np.where(indices > 0, ends - self.stride, 0)
        length = min(self.window, self.targets)
        places = np.minimum(ends, self.targets)[:, None] + np.arange(-length, 0)
        return Cut(places, places >= fresh[:, None])


@dataclass(frozen=True)
class Lanes:
    """Contiguous lanes, read side by side in pieces of `stride`, for a model that carries its state."""

    targets: int
    lanes: int
    stride: int

    def __len__(self) -> int:
        return -(-self.targets // (self.lanes * self.stride))

    def cut(self, index: int) -> Cut:
        lanes = min(self.lanes, self.targets)
        bounds = np.arange(lanes + 1) * self.targets // lanes
        starts = bounds[:-1] + index * self.stride
        lengths = np.clip(bounds[1:] - starts, 0, self.stride)
        offsets = np.arange(lengths.max())
        scored = offsets < lengths[:, None]
        places = np.where(scored, starts[:, None] + offsets, 0)
        return Cut(places, scored, None if scored.all() else lengths, np.full(lanes, index > 0))


def probe(targets: Int64[ndarray, " batch"], context: int) -> Cut:
    """Each of `targets` with exactly `context` symbols before it."""
    places = targets[:, None] + np.arange(1 - context, 1)
    return Cut(places, places == targets[:, None])
