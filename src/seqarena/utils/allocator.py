"""Keeps large blocks in glibc's allocator, whose page faults can cost more than the arithmetic."""

import ctypes
import platform

_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


def keep_large_blocks() -> None:
    """Stop glibc from mapping and unmapping each large tensor.

    It cannot be undone and the process stops returning memory, so call it only in processes that seqarena owns.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def release_free_blocks() -> None:
    """Give back what earlier work has freed, so that the next work's memory can be measured."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
