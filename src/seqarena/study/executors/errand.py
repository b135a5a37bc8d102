"""What a worker is sent. It answers through files in a shared folder, so every executor is heard the same way."""

import os
import signal
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel

from seqarena.training.runtime.devices import choose_device, computing_on
from seqarena.utils import console
from seqarena.utils.allocator import keep_large_blocks
from seqarena.utils.errors import CheckFailed, InputError, SeqarenaError
from seqarena.utils.files import write_text
from seqarena.utils.watchdog import WATCHDOG

OPEN = "open"
"""A file in the shared folder. Its removal asks every worker to save and stop."""

ERRORS = (CheckFailed, InputError, SeqarenaError)

_SECONDS_BETWEEN_REPORTS = 1.0


class Answer(BaseModel):
    value: Any = None
    messages: list[str] = []
    error: tuple[int, str] | None = None
    """Its place in `ERRORS`, and its message."""
    stopped: bool = False
    lost: str = ""
    """Why no worker answered."""
    hung: bool = False


@dataclass
class Errand:
    work: Callable[[torch.device], Any]
    title: str
    answer_file: Path

    # What a worker takes over from the command.
    device: str | None
    timeout: float
    directory: Path
    paths: Sequence[str]
    variables: Mapping[str, str]

    _next_report: float = 0.0

    @property
    def progress_file(self) -> Path:
        return self.answer_file.with_suffix(".progress")

    @property
    def hang_log(self) -> Path:
        """It stays empty, unless the watchdog ends the worker."""
        return self.answer_file.with_suffix(".hang")

    def __call__(self) -> None:
        if not (folder := self.answer_file.parent).is_dir():
            raise FileNotFoundError(f"it cannot see {folder.parent}; give --out a folder that all nodes share")
        keep_large_blocks()
        os.environ.update(self.variables)
        with suppress(OSError):
            os.chdir(self.directory)
        sys.path += [path for path in self.paths if path not in sys.path]
        WATCHDOG.timeout = self.timeout
        if signal.getsignal(signal.SIGINT) != signal.default_int_handler:  # a batch job starts with it ignored
            signal.signal(signal.SIGINT, signal.default_int_handler)
        answer = Answer()
        try:
            with (
                self.hang_log.open("w", encoding="utf-8") as WATCHDOG.hang_log,
                console.relayed(answer.messages.append, self._report),
                redirect_stdout(sys.stderr),
                computing_on(device := choose_device(self.device)),
            ):
                answer.value = self.work(device)
        except SeqarenaError as error:
            answer.error = [isinstance(error, kind) for kind in ERRORS].index(True), str(error)
        except KeyboardInterrupt:
            answer.stopped = True
        write_text(self.answer_file, answer.model_dump_json())

    def _report(self, bar: console.Bar) -> None:
        if time.monotonic() < self._next_report:
            return
        self._next_report = time.monotonic() + _SECONDS_BETWEEN_REPORTS
        if not self.answer_file.with_name(OPEN).exists():
            self._next_report = float("inf")
            signal.raise_signal(signal.SIGINT)
        elif bar.description == self.title and bar.total:
            with suppress(OSError):
                self.progress_file.write_text(str(bar.done / bar.total))

    def share_done(self) -> float:
        with suppress(OSError, ValueError):
            return float(self.progress_file.read_text())
        return 0.0
