"""Each function gets a process of its own, whether that is forked or started anew."""

import os
import subprocess
import sys
import time

import psutil
import pytest

from seqarena.utils.isolation import fresh_processes

pytestmark = pytest.mark.parametrize("imports", [["colorsys"], []], ids=["forked", "spawned"])


def test_a_function_sees_nothing_of_the_caller_or_of_the_one_before(imports, monkeypatch):
    monkeypatch.setattr(sys, "mark", "the caller's", raising=False)

    def leave_a_mark():
        found, sys.mark = getattr(sys, "mark", "clean"), "marked"
        return found

    with fresh_processes(imports) as apart:
        assert [apart(leave_a_mark, 60) for _ in range(2)] == ["clean", "clean"]


def test_a_hang_or_a_crash_costs_only_its_own_answer(imports):
    before = psutil.Process().children(recursive=True)
    with fresh_processes(imports) as apart:
        with pytest.raises(subprocess.TimeoutExpired):
            apart(lambda: time.sleep(600), 0.2)
        with pytest.raises(subprocess.CalledProcessError) as ended:
            apart(lambda: print("last words", flush=True) or os._exit(7), 60)
        assert (ended.value.returncode, ended.value.output.strip()) == (7, b"last words")
        assert apart(lambda: "naïve", 60) == "naïve"
    assert psutil.Process().children(recursive=True) == before
