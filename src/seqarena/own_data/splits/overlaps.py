"""Finds the sequences that are windows of a longer series, in whatever order they come."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Int64, Shaped
from numpy import ndarray

from seqarena.own_data.splits.stretch_hashes import of_steps, of_stretches
from seqarena.tasks.base import spread_over
from seqarena.utils.rolling_hash import INVERSE, Hashes, changes_up_to, powers

Each = Int64[ndarray, " sequence"]

_FEWEST = 10  # sequences
_LINKED = 0.1  # the share of sequences that must go on from another
_BEYOND_CHANCE = 2  # steps
_OPENING, _PROBES = 8, 200


@dataclass(frozen=True)
class OverlappingWindows:
    chains: Each
    """Those that are connected by overlaps have the same number."""
    starts: Each
    """On one line, on which chains lie apart."""
    ends: Each

    def take(self, places: Int64[ndarray, " place"]) -> "OverlappingWindows":
        return OverlappingWindows(self.chains[places], self.starts[places], self.ends[places])

    def overlapping(self, some: Bool[ndarray, " sequence"]) -> Bool[ndarray, " sequence"]:
        order = np.flatnonzero(some)[np.argsort(self.starts[some])]
        reach = np.r_[-1, np.maximum.accumulate(self.ends[order])]
        return reach[np.searchsorted(self.starts[order], self.ends)] > self.starts


def find_windows(values: Shaped[ndarray, "step ..."], lengths: Each) -> OverlappingWindows | None:
    """The sequences must all be different."""
    if len(lengths) < _FEWEST or not _may_overlap(values, lengths):
        return None
    steps, starts = of_steps(values), np.cumsum(lengths) - lengths
    successors, shared = _longest_overlaps(steps, steps, lengths)
    # Bits or rounded numbers overlap by chance, and then as far with a sequence that is read backwards.
    backwards = steps[np.repeat(2 * starts + lengths - 1, lengths) - np.arange(len(steps))]
    by_chance = np.quantile(_longest_overlaps(steps, backwards, lengths)[1], 0.99)
    linked = np.flatnonzero(shared > by_chance + _BEYOND_CHANCE * (by_chance > 0))
    if len(np.unique(successors[linked])) < max(3, _LINKED * len(lengths)):
        return None
    return _laid_out(linked, successors[linked], (lengths - shared)[linked], lengths)


def _may_overlap(values: Shaped[ndarray, "step ..."], lengths: Each) -> bool:
    """A cheap look first: whether some sequences hold the opening of another."""
    span, starts = min(_OPENING, int(np.median(lengths)) // 2 + 1), np.cumsum(lengths) - lengths
    steps = of_steps(values[(starts[lengths >= span, None] + np.arange(span)).ravel()])
    varied = (steps.reshape(-1, span) != steps[::span, None]).any(axis=1)
    openings = of_stretches(steps, 0, span)[span - 1 :: span][varied]
    probes = spread_over(len(lengths), min(len(lengths), _PROBES))
    later = np.concatenate([values[starts[probe] + 1 :][: lengths[probe] - 1] for probe in probes])
    return bool(np.isin(of_stretches(of_steps(later), 0, span), openings).sum() >= _LINKED / 2 * len(probes))


def _longest_overlaps(steps: Hashes, others: Hashes, lengths: Each) -> tuple[Each, Each]:
    """For each sequence of `steps`: the one of `others` that begins with the most of its end, and how many steps."""
    owners, ends = np.repeat(np.arange(len(lengths)), lengths), np.repeat(np.cumsum(lengths), lengths)
    places = np.arange(len(steps))
    offsets = places - (ends - lengths[owners])
    rising, inverses = (each[offsets] for each in powers(lengths.max()))
    sums, other_sums = (np.cumsum(np.r_[np.uint64(0), each * rising]) for each in (steps, others))
    beginnings = (other_sums[places + 1] - other_sums[places - offsets]) * INVERSE
    changes = changes_up_to(steps)
    tails = np.flatnonzero((offsets > 0) & (changes[ends - 1] > changes))  # padding is no overlap
    endings, order = (sums[ends[tails]] - sums[tails]) * inverses[tails], np.argsort(beginnings)
    found = order[np.searchsorted(beginnings[order], endings).clip(max=len(order) - 1)]
    matches = (beginnings[found] == endings) & (owners[found] != owners[tails])
    linked, longest = np.unique(owners[tails[matches]], return_index=True)
    successors, shared = np.zeros((2, len(lengths)), np.int64)
    successors[linked], shared[linked] = owners[found[matches][longest]], (ends - places)[tails[matches][longest]]
    return successors, shared


def _laid_out(linked: Each, successors: Each, shifts: Each, lengths: Each) -> OverlappingWindows:
    from scipy.sparse import coo_matrix, csgraph  # slow to import, and seldom needed

    count = len(lengths)
    # A series that repeats itself would link its windows in a circle.
    tree = csgraph.minimum_spanning_tree(coo_matrix((shifts, (linked, successors)), shape=(count, count))).tocoo()
    last, distances = np.arange(count), np.zeros(count, np.int64)
    last[tree.row], distances[tree.row] = tree.col, tree.data
    for _ in range(count.bit_length()):
        last, distances = last[last], distances + distances[last]
    starts = (last + 1) * (distances.max() + lengths.max()) - distances
    return OverlappingWindows(last, starts, starts + lengths)
