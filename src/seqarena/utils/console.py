"""Notes, warnings and progress. All go to standard error, so that standard output can be JSON."""

import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

from seqarena.utils import torchrun
from seqarena.utils.watchdog import WATCHDOG

Block = TypeVar("Block", bound=Sized)

_SECONDS_BETWEEN_LOG_LINES = 30.0
_WARNING = "Warning: "
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True, quiet=torchrun.rank() > 0)
_display = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(bar_width=24),
    TaskProgressColumn(),
    TimeRemainingColumn(),
    TextColumn("left  {task.fields[status]}", markup=False),
    console=_console,
    transient=True,
    refresh_per_second=2,
    redirect_stdout=False,
)


_relays: list[tuple[Callable[[str], None], Callable[["Bar"], None]]] = []


@contextmanager
def relayed(on_message: Callable[[str], None], on_progress: Callable[["Bar"], None]) -> Iterator[None]:
    """In a worker: show nothing, and pass everything on."""
    _relays.append((on_message, on_progress))
    try:
        yield
    finally:
        _relays.pop()


_transcripts: list[dict[str, list[str]]] = []


@contextmanager
def transcribed() -> Iterator[dict[str, list[str]]]:
    """The notes and warnings that are shown meanwhile, each once, for a document that must carry them."""
    _transcripts.append({"notes": [], "warnings": []})
    try:
        yield _transcripts[-1]
    finally:
        _transcripts.pop()


def note(message: str, style: str | None = None) -> None:
    kind, text = "warnings" if message.startswith(_WARNING) else "notes", message.removeprefix(_WARNING)
    for said in (each[kind] for each in _transcripts):
        said += [text] * (text not in said)
    if _relays:
        _relays[-1][0](message)
    else:
        _console.print(message, style=style)


def warn(message: str) -> None:
    note(f"{_WARNING}{message}", "yellow")


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


@dataclass
class Bar:
    """A progress bar in a terminal or notebook, and an occasional line in a log."""

    description: str
    total: float | None
    done: float
    task: TaskID | None
    status: str = ""
    _advanced: float = 0.0
    _started: float = field(default_factory=time.monotonic)
    _logged: float = field(default_factory=time.monotonic)

    def advance(self, amount: float = 1) -> None:
        self.done += amount
        self._advanced += amount
        WATCHDOG.beat()
        if _relays:
            _relays[-1][1](self)
        elif self.task is not None:
            _display.update(self.task, completed=self.done, status=self.status)
        elif (now := time.monotonic()) - self._logged >= _SECONDS_BETWEEN_LOG_LINES:
            self._logged = now
            note(f"{self.description}: {self._position(now - self._started)}  {self.status}".rstrip())

    def through(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Advance by each one's length."""
        for block in blocks:
            yield block
            self.advance(len(block))

    def _position(self, elapsed: float) -> str:
        if not self.total or not self._advanced:
            return f"{self.done:,.0f} so far"
        done = min(self.done, self.total)  # under a budget in seconds, the last step overshoots
        left = f", {duration((self.total - done) * elapsed / self._advanced)} left"
        return f"{done / self.total:.0%}" + left * (self._advanced >= self.total / 100)  # the start is mostly set-up


@contextmanager
def progress(description: str, total: float | None, done: float = 0) -> Iterator[Bar]:
    """Show progress towards `total` (None if unknown). Bars may nest."""
    if _relays or not (_console.is_terminal or _console.is_jupyter):
        yield Bar(description, total, done, None)
        return
    task = _display.add_task(description, total=total, completed=int(done), status="")
    _display.start()
    try:
        yield Bar(description, total, done, task)
    finally:
        _display.remove_task(task)
        if not _display.tasks:
            _display.stop()
