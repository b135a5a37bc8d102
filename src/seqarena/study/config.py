"""Everything that `run` or `compare` was asked to do, checked as far as that is possible without torch."""

import math
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, get_args

from seqarena.core.registry import SPLITS
from seqarena.presets.library import DEFAULT_PRESET
from seqarena.presets.overrides import Flat, parse_size
from seqarena.runs.record import Form, SweepPoint
from seqarena.study.entrants import Entrant, TaskEntry, parse_entrants, suite_fields, task_entries
from seqarena.study.executors.base import ExecutorConfig
from seqarena.study.options import CompareOptions, ExperimentOptions, Location, Overrides, RunOptions
from seqarena.study.overrides import SECTIONS, read_lists, read_overrides, user_overrides, written
from seqarena.study.study_file import is_study_file, with_study_file
from seqarena.utils.errors import InputError, require_range, unknown_name
from seqarena.utils.watchdog import DEFAULT_TIMEOUT

MAX_SEED = 2**32 - 1
MAX_SEEDS = 1000
MAX_TRIALS = 1000
MAX_SWEEP_POINTS = 100
MAX_RUNS = 10_000
TRIAL_SEED = MAX_SEED + 1  # so that no final run has it

_DEFAULT_SEEDS = 3


@dataclass(frozen=True)
class EvalConfig:
    """Where the data is, and which part of it is scored."""

    data_dir: Path | None = None
    split: str = "test"
    limit: int | None = None

    @classmethod
    def of(cls, data_dir: Location | None, split: str | None, limit: int | None) -> "EvalConfig":
        split = "test" if split is None else split
        if split not in SPLITS:
            raise unknown_name("split", split, SPLITS)
        if limit is not None:
            require_range("--limit", limit, 1, 2**62)
        return cls(None if data_dir is None else Path(data_dir).expanduser(), split, limit)


class ExperimentConfig:
    """The options, with a study file beneath them, and what follows from them."""

    def __init__(self, given: RunOptions | CompareOptions) -> None:
        self.compares = isinstance(given, CompareOptions)
        if isinstance(given, CompareOptions):
            self.name, given, words = _comparison(given)
            self.tasks = task_entries(_listed(given.tasks), given.models, given.preset)
            count, self.sweep = given.seeds, _swept(given.sweep)
        else:
            words = ["run", _plain(given.task), _plain(given.model)]
            self.tasks = [TaskEntry(words[1], given.preset or DEFAULT_PRESET, [Entrant(words[2])])]
            count, self.sweep = 1, {}
        self.options: ExperimentOptions = given
        first, count = given.seed or 0, _DEFAULT_SEEDS if count is None else count
        require_range("--seeds", count, 1, MAX_SEEDS)
        require_range("--seed", first, 0, MAX_SEED - count + 1)
        self.seeds = range(first, first + count)
        self.overrides = user_overrides(given.config, given.set, given.params, given.steps)
        if isinstance(given, CompareOptions) and given.models is None:
            self.overrides = suite_fields(_listed(given.tasks)) | self.overrides
        self.search = read_lists(given.search, "--search")
        self.scope = EvalConfig.of(given.data_dir, given.split, given.limit)
        self.out = Path("runs" if given.out is None else given.out).expanduser()
        self.timeout = DEFAULT_TIMEOUT if given.timeout is None else given.timeout
        self.executor = ExecutorConfig.of(given.executor, given.workers, given.address, read_overrides(given.slurm))
        self._validate()
        self.command = self._command(words)

    @property
    def runs_of_each(self) -> int:
        """For one entrant on one task, without the short trials of the search of the rate."""
        return len(self.seeds) + (self.options.trials or 0)

    @property
    def placement(self) -> list[tuple[str, str]]:
        """The flags that `command` leaves out, but for --out: a run's folder tells that, even after a move."""
        flags = [
            (name, getattr(self.options, name)) for name in ("device", "executor", "workers", "address", "timeout")
        ]
        flags += [("slurm", f"{name}={written(value)}") for name, value in read_overrides(self.options.slurm).items()]
        flags += [("data-dir", self.scope.data_dir and self.scope.data_dir.absolute())]
        return [(f"--{flag}", str(value)) for flag, value in flags if value is not None]

    def _validate(self) -> None:
        options = self.options
        require_range("--trials", options.trials or 0, 0, MAX_TRIALS)
        if not 0 < self.timeout < 1e8:
            raise InputError(f"--timeout cannot be {self.timeout!r}. Give a number of seconds, such as 600.")
        if self.search and not options.trials:
            raise InputError("--search says what to tune, but no trials were asked for. Add --trials N.")
        if options.form not in (None, *get_args(Form)):
            raise unknown_name("form", str(options.form), get_args(Form))
        self._require_one_budget()
        runs = sum(len(entry.entrants) for entry in self.tasks) * len(self.sweep_points()) * self.runs_of_each
        if runs > MAX_RUNS:
            raise InputError(f"That is {runs:,} runs, and the limit is {MAX_RUNS:,}. Lower --seeds or --trials.")

    def _require_one_budget(self) -> None:
        asked, given = {*self.overrides, *self.sweep}, []
        for flag, value, most, example in (
            ("--seconds", self.options.seconds, 1e8, "training time, such as 600"),
            ("--flops", self.options.flops, 1e30, "training FLOPs, such as 1e13"),
        ):
            if value is not None:
                if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < most:
                    raise InputError(f"{flag} cannot be {value!r}. Give each run's {example}.")
                given.append(flag)
        if given and any(key.endswith("train.seconds") for key in asked):
            given.append("train.seconds")
        if any(key.endswith("train.steps") for key in asked):
            given.append("a number of steps")
        if len(given) > 1:
            raise InputError(f"{given[0]} and {given[1]} both fix the budget. Give only one of them.")

    def sweep_points(self) -> list[tuple[SweepPoint | None, Flat]]:
        if not self.sweep:
            return [(None, {})]
        axes = [_axis(name, values) for name, values in self.sweep.items()]
        if (size := math.prod(map(len, axes))) > MAX_SWEEP_POINTS:
            raise InputError(f"That grid has {size:,} points, and the limit is {MAX_SWEEP_POINTS}. Sweep fewer values.")
        points: list[tuple[SweepPoint | None, Flat]] = []
        for cell in product(*axes):
            first, *others = (point for point, _ in cell)
            values = {point.field: value for point, value in cell}
            points.append((first.model_copy(update={"others": tuple(others)}), values))
        return points

    def _command(self, words: Sequence[Any]) -> str | None:
        """One that repeats it without any study or config file. None if a task or a model is a Python object."""
        if not all(isinstance(word, str) for word in words):
            return None
        flags = [(name, getattr(self.options, name)) for name in ("preset", "form", "seconds", "flops", "limit")]
        flags += [
            ("seeds", len(self.seeds) if self.compares else None),
            ("seed", self.seeds[0] or None),
            ("trials", self.options.trials if self.compares else self.options.trials or None),
            ("split", None if self.scope.split == "test" else self.scope.split),
            *(("set", f"{name}={written(value)}") for name, value in self.overrides.items()),
            *(
                (flag, f"{name}={written(values) if isinstance(values, list) else values or 'none'}")
                for flag, lists in (("search", self.search), ("sweep", self.sweep))
                for name, values in lists.items()
            ),
        ]
        pairs = ((f"--{flag}", str(value)) for flag, value in flags if value is not None)
        return shlex.join(["seqarena", *words, *(part for pair in pairs for part in pair)])


def _comparison(given: CompareOptions) -> tuple[str, CompareOptions, list[Any]]:
    """What its page is called, its options with a study file's, and the first words of its command."""
    tasks = _listed(given.tasks)
    name = "-".join(getattr(task, "__name__", task) for task in tasks)
    if any(map(is_study_file, tasks)):
        if len(tasks) > 1:
            raise InputError("A study file names its own tasks. Give it alone, as in: seqarena compare study.toml")
        name, given = Path(tasks[0]).stem, with_study_file(given, tasks[0])
    words = ["compare", *_listed(given.tasks)]
    if given.models is not None:
        entrants = parse_entrants(given.models)
        named = [f"{each.label}={each.model}" if each.label else str(each.model) for each in entrants]
        words += ["--models", ",".join(named) if all(isinstance(each.model, str) for each in entrants) else None]
    return name, given, words


def _listed(tasks: Any) -> list[Any]:
    return [_plain(task) for task in (tasks if isinstance(tasks, list | tuple) else [tasks])]


def _plain(name: Any) -> Any:
    return os.fspath(name) if isinstance(name, os.PathLike) else name


def _swept(given: Overrides | None) -> Flat:
    fields = read_lists(given, "--sweep")
    if isinstance(given, list | tuple) and len(fields) < len(given):
        raise InputError("--sweep names a field twice. Give all its values at once, as in task.length=100,200,400.")
    return fields


def _axis(name: str, values: Any) -> list[tuple[SweepPoint, Any]]:
    """The points along one field, each with its value as it was given."""
    if not (name == "params" or name.partition(".")[0] in (*SECTIONS, "models")):
        raise InputError(
            "--sweep takes a field, as in --sweep task.length=100,200,400, params=10k,30k or models.tcn.levels=2,3."
        )
    values = values if isinstance(values, list) else []
    shown = [_shown(parse_size(value) if name.rpartition(".")[2] == "params" else value) for value in values]
    if not 2 <= len(set(shown)) == len(values) <= MAX_SWEEP_POINTS:
        raise InputError(f"--sweep {name} needs from 2 to {MAX_SWEEP_POINTS} different values, between commas.")
    return [(SweepPoint(field=name, value=at), value) for at, value in zip(shown, values, strict=True)]


def _shown(value: Any) -> float | str:
    return value if isinstance(value, int | float) and not isinstance(value, bool) else written(value)
