"""Hashes of a user's sequences, their steps and stretches of those, by which what occurs twice is found."""

import numpy as np
from jaxtyping import Bool, Int64, Shaped
from numpy import ndarray

from seqarena.own_data.splits.splitting import TEST, VALID, Parts
from seqarena.utils.hashing import fingerprint
from seqarena.utils.rolling_hash import ODD, Hashes, changes_up_to

STRETCH = 32  # steps that must be equal to count as a duplicate


def of_sequences(
    values: Shaped[ndarray, "step ..."], lengths: Int64[ndarray, " sequence"]
) -> Shaped[ndarray, " sequence"]:
    return np.array([fingerprint(sequence) for sequence in np.split(values, np.cumsum(lengths)[:-1])])


def of_steps(values: Shaped[ndarray, "step ..."]) -> Hashes:
    hashes = np.full(len(values), ODD)
    for channel in values.reshape(len(values), -1).T:
        bits = (channel.astype(np.float64) + 0.0).view(np.uint64)
        hashes = (hashes ^ bits ^ (bits >> np.uint64(32))) * ODD
        hashes ^= hashes >> np.uint64(29)
    return hashes


def of_stretches(steps: Hashes, first: Int64[ndarray, " step"] | int, length: int = STRETCH) -> Hashes:
    """Of the steps up to each. `first` is the first step of each one's series."""
    hashes, places = np.zeros_like(steps), np.arange(len(steps))
    for back in range(length):
        hashes = hashes * ODD + steps[np.maximum(places - back, first)]
    return hashes


def copied_steps(steps: Hashes, lengths: Int64[ndarray, " series"], parts: Parts) -> Bool[ndarray, " step"]:
    """The held-out steps within a stretch that an earlier split has too.

    A stretch that seldom changes, such as a run of zeros, recurs by nature and is no copy.
    """
    places, first = np.arange(len(steps)), np.repeat(np.cumsum(lengths) - lengths, lengths)
    span = np.minimum(STRETCH, np.repeat(lengths, lengths))
    starts, changes, hashes = np.maximum(places - span + 1, first), changes_up_to(steps), of_stretches(steps, first)
    telling = (places - starts + 1 == span) & (2 * (changes - changes[starts]) > span)
    copied = np.zeros(len(steps), bool)
    for part in (VALID, TEST):
        ends = np.flatnonzero(telling & (parts == part))
        ends = ends[np.isin(hashes[ends], hashes[telling & (parts < part) & (parts >= 0)])]
        edges = np.bincount(starts[ends], minlength=len(steps) + 1) - np.bincount(ends + 1, minlength=len(steps) + 1)
        copied |= (np.cumsum(edges)[:-1] > 0) & (parts == part)
    return copied
