"""A batch in parts, for several processes or for accumulating gradients."""

from dataclasses import dataclass, replace

import numpy as np

from seqarena.core.batch import Batch


@dataclass(frozen=True)
class Shard:
    batch: Batch
    share: float
    """Of the whole batch's rows."""
    real: bool
    """False for a stand-in, whose loss must count for nothing: a process without a target still has to take part."""


def bounds(size: int, index: int, parts: int) -> tuple[int, int]:
    return size * index // parts, size * (index + 1) // parts


def shard(batch: Batch, index: int, parts: int) -> Shard:
    """Padding stays as it is, and a pair's two rows stay together."""
    if parts == 1:
        return Shard(batch, 1.0, True)
    examples = batch.examples
    start, end = bounds(examples, index, parts)
    if start == end:
        return _stand_in(_examples(batch, 0, 1), batch)
    part = _examples(batch, start, end)
    return Shard(part, (end - start) / examples, True) if len(part.targets) else _stand_in(part, batch)


def _examples(batch: Batch, start: int, end: int) -> Batch:
    if batch.scored is None:
        each = len(batch.inputs) // len(batch.targets)
        return batch.take(slice(start * each, end * each), slice(start, end))
    return batch.take(slice(start, end), slice(*np.searchsorted(batch.places[0], [start, end])))


def _stand_in(part: Batch, whole: Batch) -> Shard:
    if not len(part.targets):
        assert part.scored is not None
        scored = np.arange(part.scored.size).reshape(part.scored.shape) == 0
        part = replace(part, scored=scored, targets=whole.targets[:1], facts={}, ids=None)
    return Shard(part, 0.0, False)
