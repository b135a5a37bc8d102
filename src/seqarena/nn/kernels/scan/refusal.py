"""Why a step is not compiled."""

import sys
from types import FrameType

Line = tuple[str, int]
"""A file and a line number."""


class CannotCompile(Exception):
    """`reason` goes on from "the step"."""

    def __init__(self, reason: str, line: Line | None = None) -> None:
        super().__init__(reason)
        self.reason, self.line = reason, line


def _is_a_librarys(module: object) -> bool:
    return f"{module}.".startswith(("torch.", "einops.", "seqarena.nn.kernels."))


def current_line() -> Line:
    """The innermost that is in none of PyTorch, einops and our kernels."""
    frame: FrameType = sys._getframe(2)
    while _is_a_librarys(frame.f_globals.get("__name__")) and frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
