"""Two ways to cut a stream of targets into batches. Each scores every target exactly once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Int64
from numpy import ndarray

from seqarena.tasks.base import in_order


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

    def cut(self, index: int, afresh: bool = False) -> Cut:
        lanes = min(self.lanes, self.targets)
        bounds = np.arange(lanes + 1) * self.targets // lanes
        starts = bounds[:-1] + index * self.stride
        lengths = np.clip(bounds[1:] - starts, 0, self.stride)
        offsets = np.arange(lengths.max())
        scored = offsets < lengths[:, None]
        places = np.where(scored, starts[:, None] + offsets, 0)
        return Cut(places, scored, None if scored.all() else lengths, np.full(lanes, index > 0 and not afresh))


def starts_afresh(step: int) -> bool:
    """Whether training empties the state: after 64 steps, then after 32, 16 and so on, and round again.

    Scoring starts from an empty state. A layer that does not forget, trained on lanes that start once an epoch, comes
    to depend on what has gathered in its state, and scores far worse than it trains.
    """
    return (-step % 128).bit_count() <= 1


@dataclass(frozen=True)
class Stretches:
    """A sample of `targets` of a stream's `length`, in `count` stretches that are spread evenly over it."""

    length: int
    targets: int
    count: int

    def _layout(self) -> tuple[Int64[ndarray, " bound"], Int64[ndarray, " stretch"]]:
        """Where the stretches would begin and end without gaps, and the gaps before each."""
        count = min(self.count, self.targets)
        gaps = (2 * np.arange(count) + 1) * (self.length - self.targets) // (2 * count)
        return np.arange(count + 1) * self.targets // count, gaps

    def in_lanes(self, stride: int) -> Iterator[Cut]:
        lanes, (_, gaps) = Lanes(self.targets, self.count, stride), self._layout()
        for cut in map(lanes.cut, range(len(lanes))):
            yield replace(cut, places=cut.places + gaps[:, None])

    def in_windows(self, window: int, stride: int, batch_size: int) -> Iterator[Cut]:
        bounds, gaps = self._layout()
        for start, size in zip(bounds[:-1] + gaps, np.diff(bounds).tolist(), strict=True):
            windows = Windows(size, window, stride)
            for cut in map(windows.cut, in_order(len(windows), batch_size, None)):
                yield replace(cut, places=cut.places + start)
