"""The ways to cut a stream of targets into batches. Each scores every target exactly once."""

from collections.abc import Iterable, Iterator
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
        cut = _padded(starts, np.clip(bounds[1:] - starts, 0, self.stride))
        return replace(cut, continues=np.full(lanes, index > 0 and not afresh))


@dataclass(frozen=True)
class Documents:
    """Stretches of a stream that are each read alone, and batched with others of about their length."""

    starts: Int64[ndarray, " document"]
    stops: Int64[ndarray, " document"]

    @classmethod
    def within(cls, ends: Int64[ndarray, " end"], spans: Iterable[tuple[int, int]]) -> "Documents":
        """What `spans` hold of the documents that have these `ends`."""
        edges = [np.r_[start, ends[(start < ends) & (ends < stop)], stop] for start, stop in spans]
        starts, stops = np.concatenate([each[:-1] for each in edges]), np.concatenate([each[1:] for each in edges])
        order = np.argsort(starts - stops, kind="stable")
        return cls(starts[order], stops[order])

    def in_windows(self, window: int, stride: int, batch_size: int) -> Iterator[Cut]:
        """Those of each document are as `Windows` has them."""
        sizes = self.stops - self.starts
        counts = 1 + np.maximum(0, -(-(sizes - window) // stride))
        firsts = np.cumsum(counts) - counts
        for rows in in_order(int(counts.sum()), batch_size, None):
            owners = np.searchsorted(firsts, rows, "right") - 1
            ends, lengths = window + (rows - firsts[owners]) * stride, np.minimum(window, sizes[owners])
            stops, fresh = np.minimum(ends, sizes[owners]), np.where(ends > window, ends - stride, 0)
            cut = _padded(self.starts[owners] + stops - lengths, lengths)
            yield replace(cut, scored=cut.scored & (cut.places >= (self.starts[owners] + fresh)[:, None]))

    def in_lanes(self, lanes: int, stride: int) -> Iterator[Cut]:
        """All lanes start afresh together, since a state that is emptied in one row need not be an empty one."""
        for rows in in_order(len(self.starts), lanes, None):
            starts, stops = self.starts[rows], self.stops[rows]
            for done in range(0, int((stops - starts).max()), stride):
                cut = _padded(starts + done, np.clip(stops - starts - done, 0, stride))
                yield replace(cut, continues=np.full(len(rows), done > 0))


def _padded(starts: Int64[ndarray, " batch"], lengths: Int64[ndarray, " batch"]) -> Cut:
    offsets = np.arange(lengths.max())
    scored = offsets < lengths[:, None]
    return Cut(np.where(scored, starts[:, None] + offsets, 0), scored, None if scored.all() else lengths)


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

    def spans(self) -> list[tuple[int, int]]:
        bounds, gaps = self._layout()
        return list(zip((bounds[:-1] + gaps).tolist(), (bounds[1:] + gaps).tolist(), strict=True))

    def in_windows(self, window: int, stride: int, batch_size: int) -> Iterator[Cut]:
        for start, stop in self.spans():
            windows = Windows(stop - start, window, stride)
            for cut in map(windows.cut, in_order(len(windows), batch_size, None)):
                yield replace(cut, places=cut.places + start)
