"""Ends work that has stopped making progress, such as a user's layer in an endless loop."""

import faulthandler
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import TextIO

DEFAULT_TIMEOUT = 600.0

_GRACE = 10.0  # seconds


class Stalled(TimeoutError):
    pass


def about_hang(timeout: float) -> str:
    return f"nothing advanced for {timeout:g} s; raise --timeout if a step takes that long"


@dataclass
class Watchdog:
    timeout: float = DEFAULT_TIMEOUT
    hang_log: TextIO | None = None
    """In a worker. A hang in compiled code, which no signal's handler interrupts, is logged and ends the process."""
    _armed: bool = False
    _last: float = 0.0

    def beat(self) -> None:
        """Something has advanced."""
        if self._armed and time.monotonic() - self._last > self.timeout / 20:
            self._last = time.monotonic()
            signal.setitimer(signal.ITIMER_REAL, self.timeout * 1.05)
            if self.hang_log:
                faulthandler.dump_traceback_later(self.timeout * 1.05 + _GRACE, exit=True, file=self.hang_log)

    @contextmanager
    def watching(self, wanted: bool) -> Iterator[None]:
        """Raise `Stalled` wherever the block is once it has not beaten for `timeout`. Windows has no such timer."""
        on_main_thread = threading.current_thread() is threading.main_thread()
        if not (wanted and on_main_thread and hasattr(signal, "setitimer")) or self._armed:
            yield
            return

        def stalled(number: int, frame: FrameType | None) -> None:
            raise Stalled(about_hang(self.timeout))

        handler, (timer, _) = signal.signal(signal.SIGALRM, stalled), signal.getitimer(signal.ITIMER_REAL)
        self._armed, self._last = True, -float("inf")
        try:
            self.beat()
            yield
        finally:
            self._armed = False
            signal.setitimer(signal.ITIMER_REAL, timer)
            signal.signal(signal.SIGALRM, handler)
            if self.hang_log:
                faulthandler.cancel_dump_traceback_later()


WATCHDOG = Watchdog()
