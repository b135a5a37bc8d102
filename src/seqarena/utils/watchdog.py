"""Ends work that has stopped making progress, such as a user's layer in an endless loop."""

import _thread
import faulthandler
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import TextIO

DEFAULT_TIMEOUT = 600.0

_GRACE = 10.0  # seconds

Handler = Callable[[int, FrameType | None], None]


class Stalled(TimeoutError):
    pass


def about_hang(timeout: float) -> str:
    return f"nothing advanced for {timeout:g} s; raise --timeout if a step takes that long"


@dataclass
class Watchdog:
    timeout: float = DEFAULT_TIMEOUT
    hang_log: TextIO | None = None
    """In a worker. A hang in compiled code, which no signal's handler interrupts, is logged and ends the process."""
    _restart: Callable[[float], object] | None = None
    """Sets the timer, while something is being watched."""
    _last: float = 0.0

    def beat(self) -> None:
        """Something has advanced."""
        if self._restart and time.monotonic() - self._last > self.timeout / 20:
            self._last = time.monotonic()
            self._restart(self.timeout * 1.05)
            if self.hang_log:
                faulthandler.dump_traceback_later(self.timeout * 1.05 + _GRACE, exit=True, file=self.hang_log)

    @contextmanager
    def watching(self, wanted: bool) -> Iterator[None]:
        """Raise `Stalled` wherever the block is once it has not beaten for `timeout`."""
        on_main_thread = threading.current_thread() is threading.main_thread()
        if not (wanted and on_main_thread) or self._restart:
            yield
            return

        def stalled(number: int, frame: FrameType | None) -> None:
            raise Stalled(about_hang(self.timeout))

        with _alarm(stalled) if hasattr(signal, "setitimer") else _alarm_on_windows(stalled) as restart:
            self._restart, self._last = restart, -float("inf")
            try:
                self.beat()
                yield
            finally:
                self._restart = None
                if self.hang_log:
                    faulthandler.cancel_dump_traceback_later()


@contextmanager
def _alarm(handler: Handler) -> Iterator[Callable[[float], object]]:
    """Yield a function that has `handler` called in so many seconds, unless it is itself called again first."""
    before, (timer, _) = signal.signal(signal.SIGALRM, handler), signal.getitimer(signal.ITIMER_REAL)
    try:
        yield lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)
    finally:
        signal.setitimer(signal.ITIMER_REAL, timer)
        signal.signal(signal.SIGALRM, before)


@contextmanager
def _alarm_on_windows(handler: Handler) -> Iterator[Callable[[float], object]]:
    """Windows has no SIGALRM, so a thread keeps the time and borrows the signal of Ctrl-Break."""
    number, timers = signal.Signals["SIGBREAK"], list[threading.Timer]()

    def cancel() -> None:
        while timers:
            timers[0].cancel()
            timers.pop().join()

    def restart(seconds: float) -> None:
        cancel()
        timers.append(threading.Timer(seconds, _thread.interrupt_main, [number]))
        timers[0].start()

    before = signal.signal(number, handler)
    try:
        yield restart
    finally:
        cancel()
        signal.signal(number, before)


WATCHDOG = Watchdog()
