"""Runs functions each in a process of its own, which has done nothing else but import.

The processes come from a small server. Started from here, multiprocessing would import the caller's script again, or
copy all that the caller has done.
"""

import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

from seqarena.utils.errors import InputError, describe

InFreshProcess = Callable[[Callable[[], str], float], str]
"""Takes a function and its seconds. Raises `TimeoutExpired`, or `CalledProcessError` with what the process printed."""

# The path comes first, so that this module and the functions' own can be found.
_SERVER = f"import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); from {__name__} import serve; serve()"


@contextmanager
def fresh_processes(imports: Sequence[str]) -> Iterator[InFreshProcess]:
    """Where forking is safe, `imports` are paid for once. They must not start a GPU."""
    command = [sys.executable, "-P", "-c", _SERVER, *(imports if sys.platform == "linux" else ())]
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        try:
            _send(server, sys.path)
            yield partial(_run, server)
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in (*(own := psutil.Process(server.pid)).children(recursive=True), own):
                    process.kill()


def _send(server: subprocess.Popen[bytes], message: object) -> None:
    assert server.stdin is not None
    pickle.dump(message, server.stdin)


def _run(server: subprocess.Popen[bytes], function: Callable[[], str], seconds: float) -> str:
    try:
        work = pickle.dumps(sys.path) + cloudpickle.dumps(function)
    except Exception as error:  # which kind depends on the object
        raise InputError(
            f"The model cannot be sent to another process ({describe(error)}). Put it in a file, and name it as "
            "file.py:build."
        ) from None
    with tempfile.TemporaryDirectory() as name:
        ((folder := Path(name)) / "work").write_bytes(work)
        (folder / "printed").touch()
        _send(server, (folder, seconds))
        assert server.stdout is not None
        if (status := pickle.load(server.stdout)) is None:
            raise subprocess.TimeoutExpired(server.args, seconds)
        if status or not (folder / "answer").exists():
            raise subprocess.CalledProcessError(status, server.args, (folder / "printed").read_bytes())
        return (folder / "answer").read_text(encoding="utf-8")


def serve() -> None:
    """Replies with each process's exit status, or with None if its time ran out."""
    replies = os.fdopen(os.dup(1), "wb", 0)
    os.dup2(2, 1)  # what an import prints is no reply
    with suppress(EOFError, KeyboardInterrupt):
        imported = [import_module(name) for name in sys.argv[1:]]
        context: Any = multiprocessing.get_context("fork" if imported else "spawn")
        while True:
            folder, seconds = pickle.load(sys.stdin.buffer)
            (process := context.Process(target=_work, args=(folder,))).start()
            process.join(seconds)
            status = process.exitcode
            process.kill()
            process.join()
            pickle.dump(status, replies)


def _work(folder: Path) -> None:
    with (folder / "printed").open("wb") as printed, (folder / "work").open("rb") as work:
        for stream in (1, 2):
            os.dup2(printed.fileno(), stream)
        sys.path[:] = pickle.load(work)
        function = pickle.load(work)
    (folder / "answer").write_text(function(), encoding="utf-8")
