"""Whatever has happened to the cache of compiled kernels, it costs a compilation and nothing else."""

import errno
from pathlib import Path
from unittest.mock import patch

import numba
import pytest
import torch

from seqarena.nn.kernels.fused import cache
from seqarena.nn.kernels.fused.runtime import Kernel

pytestmark = pytest.mark.slow


def count_up(first, last, x):
    for i in range(first, last):
        x[i] = i


def is_compiled_again():
    """A new `Kernel` knows no more than a new process would."""
    kernel, x = Kernel(count_up), torch.zeros(3)
    kernel(3, x)
    assert x.tolist() == [0, 1, 2]
    return bool(kernel._dispatcher.stats.cache_misses)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def with_one_bit_flipped(content):
    """Such a file may well still unpickle."""
    at = len(content) // 3
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def test_a_damaged_file_is_replaced(tmp_path):
    assert [is_compiled_again(), is_compiled_again()] == [True, False]
    (path,) = (each for each in tmp_path.rglob("*") if each.is_file())
    for damage in (lambda _: b"", lambda old: old[: len(old) // 2], lambda old: old[::-1], with_one_bit_flipped):
        path.write_bytes(damage(path.read_bytes()))
        assert [is_compiled_again(), is_compiled_again()] == [True, False]


def test_a_kernel_runs_when_the_disk_is_full():
    with patch.object(Path, "write_bytes", side_effect=OSError(errno.ENOSPC, "No space left on device")) as write:
        assert is_compiled_again()
    assert write.called


def test_a_change_to_any_source_of_the_loops_renews_them(monkeypatch):
    assert is_compiled_again()
    monkeypatch.setattr(cache, "_SOURCES", "edited")
    assert is_compiled_again()
