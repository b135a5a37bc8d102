"""Runs a function in a fresh Python process.

multiprocessing would import the caller's script again, and cannot send a function that a notebook defines.
"""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import cloudpickle

from seqarena.utils.errors import InputError, describe

# The path comes first, so that the function's own modules can be found.
_CHILD = (
    "import pathlib, pickle, sys; source = sys.stdin.buffer; sys.path[:] = pickle.load(source); "
    "pathlib.Path(sys.argv[1]).write_text(pickle.load(source)(), encoding='utf-8')"
)


def in_fresh_process(function: Callable[[], str], seconds: float) -> str:
    """Raises `TimeoutExpired` or `CalledProcessError`. What the process prints is in the latter's `output`."""
    try:
        work = pickle.dumps(sys.path) + cloudpickle.dumps(function)
    except Exception as error:  # which kind depends on the object
        raise InputError(
            f"The model cannot be sent to another process ({describe(error)}). Put it in a file, and name it as "
            "file.py:build."
        ) from None
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder) / "answer"
        command = [sys.executable, "-P", "-c", _CHILD, str(answer)]
        done = subprocess.run(
            command, input=work, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=seconds, check=True
        )
        if not answer.exists():
            raise subprocess.CalledProcessError(done.returncode, command, done.stdout)
        return answer.read_text(encoding="utf-8")
