"""Why a step is not compiled."""

import os
import sys
from pathlib import Path
from types import FrameType

import torch

Line = tuple[str, int]
"""A file and a line number."""

_NOT_THE_USERS = (f"{Path(torch.__file__).parent}{os.sep}", f"{Path(__file__).parents[1]}{os.sep}")


class CannotCompile(Exception):
    """`reason` goes on from "the step"."""

    def __init__(self, reason: str, line: Line | None = None) -> None:
        super().__init__(reason)
        self.reason, self.line = reason, line


def current_line() -> Line:
    """The innermost that is in neither PyTorch nor our kernels."""
    frame: FrameType = sys._getframe(2)
    while frame.f_code.co_filename.startswith(_NOT_THE_USERS) and frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
