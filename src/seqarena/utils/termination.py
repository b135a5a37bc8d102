"""Ctrl-C and SIGTERM: honoured between two steps, or else by ending the process."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from seqarena.utils.errors import Interrupted

INTERRUPTED = 130

_PATIENCE = 5.0  # seconds


@contextmanager
def deferred_interrupts() -> Iterator[Callable[[], bool]]:
    """Yield a function that says whether a signal has come. It stops the block at its end, and a second at once."""
    received: list[int] = []

    def remember(number: int, _: FrameType | None) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    previous = {number: signal.signal(number, remember) for number in numbers}
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received:
        raise Interrupted


def exit_when_unresponsive(patience: float = _PATIENCE) -> None:
    """Ends a command that is inside one long operation, where no handler of Python's can run. Not on Windows.

    Files are written atomically, so only the progress since the last checkpoint is lost.
    """
    if not hasattr(signal, "SIGURG"):
        return
    answered, (reading, writing) = threading.Event(), os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    signal.signal(signal.SIGURG, lambda number, frame: answered.set())  # a signal that has no other use here
    main_thread = threading.get_ident()

    def watch() -> None:
        while received := os.read(reading, 1):
            if received[0] in (signal.SIGINT, signal.SIGTERM):
                answered.clear()
                signal.pthread_kill(main_thread, signal.SIGURG)
                if not answered.wait(patience):
                    print("Stopped inside a long operation. The same command resumes.", file=sys.stderr, flush=True)
                    os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()
