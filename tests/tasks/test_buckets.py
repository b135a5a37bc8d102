import numpy as np
import pytest

from seqarena.core.task import BatchRequest
from seqarena.tasks.buckets import bucketed, padded_length


@pytest.mark.parametrize(("size", "batch_size"), [(1003, 4), (5, 8), (128, 2)])
def test_a_bucketed_epoch_holds_every_example_once(size, batch_size):
    lengths, steps = np.random.default_rng(0).integers(1, 4000, size), -(-size // batch_size)

    def epoch(seed, number):
        draws = (BatchRequest(seed, number * steps + step, batch_size) for step in range(steps))
        return np.concatenate([bucketed(draw, size, lengths.__getitem__) for draw in draws]).tolist()

    assert sorted(epoch(0, 0)) == sorted(epoch(0, 1)) == list(range(size))
    assert epoch(0, 1) == epoch(0, 1)
    assert size < 10 or epoch(1, 0) != epoch(0, 0) != epoch(0, 1)


def test_buckets_waste_little_on_few_sizes_and_come_in_no_order():
    lengths = np.random.default_rng(0).integers(200, 4097, 4096)
    batches = [lengths[bucketed(BatchRequest(0, step, 16), 4096, lengths.__getitem__)] for step in range(256)]
    sizes = [padded_length(int(batch.max())) for batch in batches]
    assert lengths.sum() / (16 * sum(sizes)) > 0.88
    assert len(set(sizes)) <= 18
    assert abs(np.corrcoef(sizes[:64], range(64))[0, 1]) < 0.4
    assert all(length <= padded_length(length) <= max(length + 15, 1.25 * length) for length in range(1, 5000))
