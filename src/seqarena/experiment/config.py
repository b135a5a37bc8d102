"""Everything that `run` or `compare` was asked to do, checked as far as that is possible without torch."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from seqarena.experiment.executors.base import ExecutorConfig
from seqarena.experiment.request import SECTIONS, Contest, EvalConfig, Overrides, require_range
from seqarena.presets.overrides import Flat, flatten, parse_assignments, parse_size
from seqarena.runs.record import Form, SweepPoint
from seqarena.utils.errors import InputError, unknown_name
from seqarena.utils.watchdog import DEFAULT_TIMEOUT

MAX_TRIALS = 1000
MAX_SWEEP_POINTS = 100
MAX_RUNS = 10_000


@dataclass(frozen=True)
class ExperimentConfig:
    contests: Sequence[Contest]
    seeds: Sequence[int]
    layers: Sequence[Flat]
    scope: EvalConfig
    out: Path
    device: str | None = None
    force: bool = False
    trials: int | None = None
    """None leaves a comparison its search of the learning rate."""
    search: Flat = field(default_factory=dict)
    seconds: float | None = None
    sweep: Flat = field(default_factory=dict)
    """At most one field, with a list of values."""
    tensorboard: bool = False
    command: str | None = None
    executor_config: ExecutorConfig | None = None
    timeout: float = DEFAULT_TIMEOUT
    compares: bool = False
    form: Form | None = None
    flops: float | None = None

    def __post_init__(self) -> None:
        require_range("--trials", self.trials or 0, 0, MAX_TRIALS)
        if not 0 < self.timeout < 1e8:
            raise InputError(f"--timeout cannot be {self.timeout!r}. Give a number of seconds, such as 600.")
        if self.search and not self.trials:
            raise InputError("--search says what to tune, but no trials were asked for. Add --trials N.")
        if self.form not in (None, *get_args(Form)):
            raise unknown_name("form", str(self.form), get_args(Form))
        self._require_one_budget()
        points = len(self.sweep_points())
        runs = sum(len(contest.entrants) for contest in self.contests) * points * (len(self.seeds) + (self.trials or 0))
        if runs > MAX_RUNS:
            raise InputError(f"That is {runs:,} runs, and the limit is {MAX_RUNS:,}. Lower --seeds or --trials.")

    def _require_one_budget(self) -> None:
        asked = {key for layer in (*self.layers, self.sweep) for key in layer}
        given = ["a number of steps"] * any(key.endswith("train.steps") for key in asked)
        for flag, value, most, example in (
            ("--flops", self.flops, 1e30, "training FLOPs, such as 1e13"),
            ("--seconds", self.seconds, 1e8, "training time, such as 600"),
        ):
            if value is not None:
                if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < most:
                    raise InputError(f"{flag} cannot be {value!r}. Give each run's {example}.")
                given.insert(0, flag)
        given += ["train.seconds"] * (
            any(key.endswith("train.seconds") for key in asked) and bool(self.flops or self.seconds)
        )
        if len(given) > 1:
            raise InputError(f"{given[0]} and {given[1]} both fix the budget. Give only one of them.")

    def sweep_points(self) -> list[tuple[SweepPoint | None, Flat]]:
        if not self.sweep:
            return [(None, {})]
        (name, values), *others = self.sweep.items()
        if others or not (name == "params" or name.partition(".")[0] in (*SECTIONS, "models")):
            raise InputError(
                "--sweep takes one field, as in --sweep task.length=100,200,400, params=10k,30k or "
                "models.tcn.levels=2,3."
            )
        values = values if isinstance(values, list) else []
        shown = [_shown(parse_size(value) if name.rpartition(".")[2] == "params" else value) for value in values]
        if not 2 <= len(set(shown)) == len(values) <= MAX_SWEEP_POINTS:
            raise InputError(f"--sweep {name} needs from 2 to {MAX_SWEEP_POINTS} different values, between commas.")
        return [(SweepPoint(field=name, value=at), {name: value}) for at, value in zip(shown, values, strict=True)]


def _shown(value: Any) -> float | str:
    return value if isinstance(value, int | float) and not isinstance(value, bool) else written(value)


def written(value: Any) -> str:
    """As `--set` reads it back."""
    if value is None:
        return "none"
    return value if isinstance(value, str) and parse_assignments([f"a={value or 0}"]) == {"a": value} else _toml(value)


def _toml(value: Any) -> str:
    if isinstance(value, list):
        value = ["none" if each is None else each for each in value]  # TOML has no null
    return json.dumps(value, ensure_ascii=False, default=str, separators=(",", ":"))


def read_lists(given: Overrides | None, flag: str) -> Flat:
    """Fields with several values or a range: {"train.lr": "log:1e-4..1e-2"}, or ["task.length=100,200"]."""
    if not isinstance(given, Mapping):
        texts = [given] if isinstance(given, str) else given or ()
        if wrong := [text for text in texts if not all(part.strip() for part in text.partition("="))]:
            raise InputError(
                f"{flag} needs a field and values, as in {flag} model.dropout=0,0.5, but got '{wrong[0]}'."
            )
        given = {name.strip(): values.strip() for name, _, values in (text.partition("=") for text in texts)}
    return {name: _values(values) for name, values in flatten(given).items()}


def _values(given: Any) -> Any:
    if given is None or (isinstance(given, str) and ".." in given):
        return given
    if isinstance(given, str):
        if isinstance(listed := parse_assignments([f"a={given or '[]'}"])["a"], list):
            return _values(listed)
        return [parse_assignments([f"a={part}"])["a"] for part in given.split(",") if part.strip()]
    items = given if isinstance(given, list | tuple | range) else [given]
    return [flatten({"a": item})["a"] for item in items]


def command_line(words: Sequence[Any], flags: Mapping[str, Any]) -> str | None:
    """None if one of the words is a Python object. A flag is repeated for each value of a list."""
    if not all(isinstance(word, str) for word in words):
        return None
    values = ((flag, each) for flag, given in flags.items() for each in (given if isinstance(given, list) else [given]))
    pairs = ((f"--{flag}", str(value)) for flag, value in values if value is not None)
    return shlex.join(["seqarena", *words, *(part for pair in pairs for part in pair)])
