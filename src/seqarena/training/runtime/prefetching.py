"""Makes the next step's batches while a GPU works on this one's."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from seqarena.core.batch import Batch
from seqarena.core.task import BatchRequest


class Prefetcher:
    def __init__(self, make: Callable[[BatchRequest], Sequence[Batch]]) -> None:
        self._make, self._thread = make, ThreadPoolExecutor(1)
        self._ahead: dict[BatchRequest, Future[Sequence[Batch]]] = {}

    def __call__(self, request: BatchRequest) -> Sequence[Batch]:
        """A guess that turns out wrong, as when a curriculum moves on, is thrown away."""
        wanted = self._ahead.get(request) or self._thread.submit(self._make, request)
        following = replace(request, step=request.step + 1)
        self._ahead = {following: self._thread.submit(self._make, following)}
        return wanted.result()
