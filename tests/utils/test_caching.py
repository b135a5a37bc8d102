import weakref

import numpy as np

from seqarena.utils.caching import cached_method


class Filled:
    def __init__(self, value):
        self.value = value

    @cached_method
    def row(self, length):
        return np.full(length, self.value)


def test_results_are_kept_by_argument_and_instance_and_freed_with_it():
    ones, twos = Filled(1), Filled(2)
    assert ones.row(2) is ones.row(2)
    assert [row.tolist() for row in (ones.row(2), ones.row(1), twos.row(2))] == [[1, 1], [1], [2, 2]]
    kept = weakref.ref(ones.row(2))
    del ones
    assert kept() is None
