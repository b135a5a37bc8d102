"""The tokens that need recall (after Arora et al. 2023, arXiv:2312.04927).

Such a token ends a pair that came earlier in its window, and that training has too seldom for a model to learn it.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int, Int64
from numpy import ndarray

from seqarena.core.batch import Batch
from seqarena.utils.hashing import fingerprint

RARE = 120_000
"""A pair is rare if training has it at most once in so many tokens."""

_MOST_COUNTED, _BLOCK = 100 * RARE, 12_000
_latest: dict[str, Int64[ndarray, " pair"]] = {}  # every model and seed of a comparison asks


def common_pairs(ids: Int[ndarray, " token"], size: int) -> Int64[ndarray, " pair"]:
    """Those that are not rare, as first × size + second, sorted. A long text is sampled evenly, in blocks."""
    if len(ids) <= _MOST_COUNTED:
        blocks = [ids[start : start + _BLOCK + 1] for start in range(0, len(ids), _BLOCK)]
    else:
        starts = np.linspace(0, len(ids) - _BLOCK - 1, _MOST_COUNTED // _BLOCK).astype(np.int64)
        blocks = [ids[start : start + _BLOCK + 1] for start in starts]
    if (key := fingerprint(f"{size} {RARE}", *blocks)) not in _latest:
        _latest.clear()
        _latest[key] = _common_in(blocks, size)
    return _latest[key]


def _common_in(blocks: Sequence[Int[ndarray, " _token"]], size: int) -> Int64[ndarray, " pair"]:
    dtype = np.uint32 if size <= 1 << 16 else np.int64
    pairs = np.concatenate([block[:-1].astype(dtype) * size + block[1:].astype(dtype) for block in blocks])
    pairs.sort()
    most = len(pairs) // RARE
    # A pair that comes more often than that fills a stretch of the sorted pairs in which one of these lies.
    candidates = np.unique(pairs[:: most + 1])
    counts = np.searchsorted(pairs, candidates, "right") - np.searchsorted(pairs, candidates)
    return candidates[counts > most].astype(np.int64)


def need_recall(windows: Batch, common: Int64[ndarray, " pair"], size: int) -> Bool[ndarray, " target"]:
    following, length = np.roll(windows.inputs, -1, axis=1), windows.inputs.shape[1]
    following[windows.scored] = windows.targets
    pairs, positions = np.divmod(np.sort((windows.inputs * size + following) * length + np.arange(length)), length)
    repeated = pairs[:, 1:] == pairs[:, :-1]
    found = np.zeros(windows.inputs.shape, bool)
    found[np.nonzero(repeated)[0], positions[:, 1:][repeated]] = ~np.isin(pairs[:, 1:][repeated], common)
    return found[windows.scored]
