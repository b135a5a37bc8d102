"""Batches of examples of similar length, so that little of the work goes into padding."""

from collections.abc import Callable, Iterator

import numpy as np
from jaxtyping import Int64
from numpy import ndarray

from seqarena.core.task import BatchRequest
from seqarena.tasks.base import Indices, epoch_order

LengthsOf = Callable[[Indices], Int64[ndarray, " batch"]]

_POOL_BATCHES = 64
_SIZES_PER_DOUBLING = 4
_SMALLEST_STRIDE = 16


def padded_length(length: int) -> int:
    """Round up to one of four sizes a doubling: a new size in every batch would fragment the allocator's memory."""
    stride = max(_SMALLEST_STRIDE, (1 << (length - 1).bit_length()) // (2 * _SIZES_PER_DOUBLING))
    return -(-length // stride) * stride


def bucketed(request: BatchRequest, size: int, lengths_of: LengthsOf) -> Indices:
    """A step's examples. An epoch holds each example once, so one of its batches may be short.

    The shuffled epoch is cut into pools. Each pool is sorted by length and cut into batches, which are shuffled.
    """
    epoch, step = divmod(request.step, -(-size // request.size))
    pool, place = divmod(step, _POOL_BATCHES)
    span = _POOL_BATCHES * request.size
    members = epoch_order(request.seed, epoch, size)[pool * span : (pool + 1) * span]
    ranked = members[np.argsort(lengths_of(members), kind="stable")]
    # The seed ends in 1 because NumPy ignores trailing zeros, which would repeat the epoch's own stream.
    chosen = np.random.default_rng([request.seed, epoch, pool, 1]).permutation(-(-len(members) // request.size))[place]
    return ranked[chosen * request.size : (chosen + 1) * request.size]


def longest_first(examples: Indices, batch_size: int, lengths_of: LengthsOf) -> Iterator[Indices]:
    """The longest lead, so that the later batches fit in the memory that they free."""
    ranked = examples[np.argsort(-lengths_of(examples), kind="stable")]
    return (ranked[start : start + batch_size] for start in range(0, len(ranked), batch_size))
