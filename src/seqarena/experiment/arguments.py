"""Turns the arguments of `run` and `compare`, and a study file beneath them, into a `ExperimentConfig`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from seqarena.experiment.config import ExperimentConfig, command_line, read_lists, written
from seqarena.experiment.executors.base import ExecutorConfig
from seqarena.experiment.request import (
    MAX_SEED,
    MAX_SEEDS,
    Contest,
    Entrant,
    EvalConfig,
    parse_entrants,
    plan_contests,
    read_overrides,
    require_range,
    user_overrides,
)
from seqarena.experiment.study_file import is_study_file, read_study
from seqarena.presets.library import DEFAULT_PRESET
from seqarena.presets.overrides import Flat
from seqarena.utils.errors import InputError
from seqarena.utils.watchdog import DEFAULT_TIMEOUT

_DEFAULT_SEEDS = 3
_BUDGETS = {"steps", "seconds", "flops"}


def single_run(task: Any, model: Any, **options: Any) -> ExperimentConfig:
    """An option that is None was not given."""
    given = {name: value for name, value in (options | {"seeds": 1}).items() if value is not None}
    task, model = _plain(task), _plain(model)
    contest = Contest(task, options.get("preset") or DEFAULT_PRESET, [Entrant(model)])
    return _study([contest], ["run", task, model], {}, given)


def comparison(tasks: Any, models: Any, **options: Any) -> tuple[ExperimentConfig, list[str]]:
    """The study, and the names after which its page is called."""
    given = {name: value for name, value in options.items() if value is not None}
    names = [_plain(task) for task in (tasks if isinstance(tasks, list | tuple) else [tasks])]
    titles, stored = [getattr(name, "__name__", name) for name in names], {}
    if any(map(is_study_file, names)):
        if len(names) > 1:
            raise InputError("A study file names its own tasks. Give it alone, as in: seqarena compare study.toml")
        stored, titles = read_study(names[0]), [Path(names[0]).stem]
        names, models = stored["tasks"], stored.get("models") if models is None else models
        if given.keys() & _BUDGETS:
            stored = {key: value for key, value in stored.items() if key not in _BUDGETS}
    contests = plan_contests(names, models, (stored | given).get("preset"))
    entrants = [] if models is None else parse_entrants(models)
    named = [f"{e.label}={e.model}" if e.label and isinstance(e.model, str) else e.model for e in entrants]
    listed = [",".join(map(str, named)) if all(isinstance(each, str) for each in named) else None]
    return _study(contests, ["compare", *names, *(["--models", *listed] if named else [])], stored, given), titles


def _plain(name: Any) -> Any:
    return os.fspath(name) if isinstance(name, os.PathLike) else name


def _study(
    contests: Sequence[Contest], words: list[Any], stored: Mapping[str, Any], given: Mapping[str, Any]
) -> ExperimentConfig:
    options = {"seeds": _DEFAULT_SEEDS, "seed": 0, "split": "test", "out": "runs", "trials": None, **stored, **given}
    seed, seeds = options["seed"], options["seeds"]
    require_range("--seeds", seeds, 1, MAX_SEEDS)
    require_range("--seed", seed, 0, MAX_SEED - seeds + 1)
    layers = [
        layer
        for source in (stored, given)
        for layer in user_overrides(source.get("config"), source.get("set"), source.get("params"), source.get("steps"))
    ]
    kept_search = stored.get("search") if options["trials"] or "trials" not in given else None  # as in --trials 0
    search = read_lists(kept_search, "--search") | read_lists(given.get("search"), "--search")
    sweep = read_lists(options.get("sweep"), "--sweep")
    flags = {name: options.get(name) for name in ("preset", "form", "seconds", "flops", "limit")} | {
        "seeds": seeds if words[0] == "compare" else None,
        "seed": seed or None,
        "trials": options["trials"] if words[0] == "compare" else options["trials"] or None,
        "split": None if options["split"] == "test" else options["split"],
        "set": [f"{name}={written(value)}" for name, value in _overridden(layers).items()],
        "search": _joined(search),
        "sweep": _joined(sweep),
    }
    return ExperimentConfig(
        contests,
        range(seed, seed + seeds),
        layers,
        EvalConfig.of(options.get("data_dir"), options["split"], options.get("limit")),
        Path(options["out"]).expanduser(),
        options.get("device"),
        options.get("force", False),
        options["trials"],
        search,
        options.get("seconds"),
        sweep,
        options.get("tensorboard", False),
        command_line(words, flags),
        ExecutorConfig.of(
            options.get("executor"),
            options.get("workers"),
            options.get("address"),
            read_overrides(options.get("slurm")),
        ),
        options.get("timeout", DEFAULT_TIMEOUT),
        words[0] == "compare",
        options.get("form"),
        options.get("flops"),
    )


def _overridden(layers: Sequence[Flat]) -> Flat:
    """One layer with the effect of them all: a field that is said to all overrides what was said earlier to one."""
    fields: Flat = {}
    for layer in layers:
        for name in (name for name in layer if not name.startswith("models.")):
            rivals = ("params", "model.width") if name in ("params", "model.width") else (name,)
            endings = {ending for rival in rivals for ending in (rival, rival.removeprefix("model."))}
            fields = {
                key: value
                for key, value in fields.items()
                if key not in rivals and not (key.startswith("models.") and key.split(".", 2)[-1] in endings)
            }
        fields |= layer
    return fields


def _joined(lists: Flat) -> list[str]:
    return [
        f"{name}={written(values) if isinstance(values, list) else values or 'none'}" for name, values in lists.items()
    ]
