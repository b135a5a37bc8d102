"""Advances the runs of one process, and keeps those that pause alive while there is room."""

from seqarena.runs.folder import RunFolder, StoredRun
from seqarena.runs.outcome import has_failed, outcome
from seqarena.study.run import Run
from seqarena.utils.console import warn

MOST_BYTES = 2**28
"""For all paused trials together. One that does not fit goes on from its checkpoint, to the same numbers."""

_BYTES_BESIDE_THE_STATE = 2**22  # the modules, and what a layer caches
_ATTEMPTS_OF_A_TRIAL = 3


class LiveRuns:
    def __init__(self) -> None:
        self._paused: dict[tuple[RunFolder, str], tuple[Run, int]] = {}

    def advance(self, run: Run, until: float) -> StoredRun:
        """A trial that fails is tried again, since the search cannot do without it. A hang would take too long."""
        if not run.record.setup.is_trial:
            self.release()  # the searches are over
            return run.advance(until)
        run, _ = self._paused.pop(key := (run.folder, run.title), (run, 0))
        for left in reversed(range(_ATTEMPTS_OF_A_TRIAL)):
            stored = run.advance(until)
            if not (left and has_failed(stored.record, until)) or stored.record.hung:
                break
            warn(f"{run.title}: {outcome(stored.record)}. Trying again.")
            self.release()  # it may have lacked their memory
        if run.is_live:
            # The checkpoint holds all that training changes, and every process reads the same size from it.
            size = run.dist.on_main(lambda: run.folder.checkpoint.stat().st_size) + _BYTES_BESIDE_THE_STATE
            if size + sum(other for _, other in self._paused.values()) <= MOST_BYTES:
                self._paused[key] = run, size
        return stored

    def release(self) -> None:
        self._paused.clear()
