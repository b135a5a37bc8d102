"""Ends work that has stopped making progress, such as a user's layer in an endless loop."""

import faulthandler
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

DEFAULT_TIMEOUT = 600.0

_GRACE = 10.0  # seconds


class Stalled(TimeoutError):
    pass


@dataclass
class Watchdog:
    timeout: float = DEFAULT_TIMEOUT
    may_exit: bool = False
    """In a worker: end the whole process if the hang is in compiled code, which no signal's handler interrupts."""
    _armed: bool = False
    _last: float = 0.0

    def beat(self) -> None:
        """Something has advanced."""
        if self._armed and time.monotonic() - self._last > self.timeout / 20:
            self._last = time.monotonic()
            signal.setitimer(signal.ITIMER_REAL, self.timeout * 1.05)
            if self.may_exit and sys.__stderr__ is not None:
                faulthandler.dump_traceback_later(self.timeout * 1.05 + _GRACE, exit=True, file=sys.__stderr__)

    @contextmanager
    def watching(self, wanted: bool) -> Iterator[None]:
        """Raise `Stalled` wherever the block is once it has not beaten for `timeout`. Windows has no such timer."""
        on_main_thread = threading.current_thread() is threading.main_thread()
        if not (wanted and on_main_thread and hasattr(signal, "setitimer")) or self._armed:
            yield
            return

        def stalled(number: int, frame: FrameType | None) -> None:
            raise Stalled(f"nothing advanced for {self.timeout:g} s; raise --timeout if a step takes that long")

        handler, (timer, _) = signal.signal(signal.SIGALRM, stalled), signal.getitimer(signal.ITIMER_REAL)
        self._armed, self._last = True, -float("inf")
        try:
            self.beat()
            yield
        finally:
            self._armed = False
            signal.setitimer(signal.ITIMER_REAL, timer)
            signal.signal(signal.SIGALRM, handler)
            if self.may_exit:
                faulthandler.cancel_dump_traceback_later()


WATCHDOG = Watchdog()
