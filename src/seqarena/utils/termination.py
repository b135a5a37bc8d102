"""Lets Ctrl-C and SIGTERM end a command that is inside one long operation, where no handler of Python's can run."""

import os
import signal
import sys
import threading

INTERRUPTED = 130

_PATIENCE = 5.0  # seconds


def exit_when_unresponsive(patience: float = _PATIENCE) -> None:
    """Files are written atomically, so only the progress since the last checkpoint is lost. Not on Windows."""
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
