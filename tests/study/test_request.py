"""A request is parsed once, and others are derived from it."""

import shlex
from dataclasses import replace

import pytest

from seqarena import InputError
from seqarena.study.options import CompareOptions, RunOptions
from seqarena.study.request import parse_request


def test_a_derived_request_is_the_one_that_those_options_would_give():
    first = parse_request(CompareOptions("adding", "gru", seeds=2, set=["train.lr=0.1"]))
    derived = replace(first, tasks=["parity"], name="parity", models=[("a", "lstm")], overrides={"train.steps": 5})
    parsed = parse_request(CompareOptions("parity", "a=lstm", seeds=2, steps=5))
    assert derived == parsed
    assert derived.lineups == {("parity", "cpu"): [("a", "lstm")]}
    assert derived.command == "seqarena compare parity --models a=lstm --seeds 2 --set train.steps=5"


def test_a_derived_request_is_checked_too():
    with pytest.raises(InputError, match="both fix the budget"):
        replace(parse_request(CompareOptions("adding", "gru", steps=5)), seconds=10)


def test_the_command_of_a_run_leaves_the_machine_out():
    request = parse_request(RunOptions("a b.csv", "gru", seed=3, device="cpu", timeout=5))
    assert shlex.split(request.command) == ["seqarena", "run", "a b.csv", "gru", "--seed", "3"]
    assert request.placement == [("--device", "cpu"), ("--timeout", "5")]
