"""What a user asked for, before any task or model has been looked at."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqarena.core.registry import SPLITS, TASKS
from seqarena.presets.library import DEFAULT_PRESET, suites
from seqarena.presets.overrides import Flat, flatten, parse_assignments, read_config, section
from seqarena.tasks.resolve import names_a_task
from seqarena.utils.errors import InputError, unknown_name

Model = str | Callable[..., Any]
Models = Model | Sequence[Model] | Mapping[str, Model]
Location = str | os.PathLike[str]
Overrides = Mapping[str, Any] | Sequence[str]

SECTIONS = ("task", "model", "train")
MAX_SEED = 2**32 - 1
MAX_SEEDS = 1000
TRIAL_SEED = MAX_SEED + 1  # so that no final run has it


@dataclass(frozen=True)
class Entrant:
    model: Model
    label: str | None = None
    """None leaves the model its own name."""


@dataclass(frozen=True)
class Contest:
    task: str
    preset: str
    entrants: Sequence[Entrant]


@dataclass(frozen=True)
class EvalConfig:
    """Where the data is, and which part of it is scored."""

    data_dir: Path | None = None
    split: str = "test"
    limit: int | None = None

    @classmethod
    def of(cls, data_dir: Location | None, split: str, limit: int | None) -> "EvalConfig":
        if split not in SPLITS:
            raise unknown_name("split", split, SPLITS)
        if limit is not None:
            require_range("--limit", limit, 1, 2**62)
        return cls(None if data_dir is None else Path(data_dir).expanduser(), split, limit)


def require_range(flag: str, value: int, lowest: int, highest: int) -> None:
    if not isinstance(value, int) or not lowest <= value <= highest:
        bounds = f"from {lowest} to {highest:,}" if highest < 2**62 else f"of at least {lowest}"
        raise InputError(f"{flag} cannot be {value!r}. Give a whole number {bounds}.")


def plan_contests(names: Sequence[str], models: Models | None, preset: str | None) -> list[Contest]:
    """Each task once. Without `models`, a suite's tasks take the ones that it usually compares."""
    tasks: dict[tuple[str, str], list[str]] = {}
    for name in (part for given in names for part in _split(given)):
        if suite := suites().get(name):
            tasks |= {(t, preset or suite.preset): suite.models_by_task.get(t, suite.models) for t in suite.tasks}
        elif names_a_task(name):
            tasks.setdefault((name, preset or DEFAULT_PRESET), [])
        else:
            raise unknown_name("task or suite", name, [*TASKS, *suites()])
    if not tasks:
        raise InputError("No task was named. See: seqarena list tasks")
    return [Contest(*key, parse_entrants(usual if models is None else models)) for key, usual in tasks.items()]


def _split(names: Any) -> list[Any]:
    """A task's class, and a path that has a comma, stay whole."""
    whole = not isinstance(names, str) or os.path.exists(names)  # noqa: PTH110 (it never raises)
    return [names] if whole else [name.strip() for name in names.split(",")]


def parse_entrants(models: Models) -> list[Entrant]:
    """Read "a,b", "small=tcn,big=tcn", a list of names and factories, or a map from labels to them."""
    if isinstance(models, Mapping):
        entrants = [Entrant(os.fspath(m) if isinstance(m, os.PathLike) else m, label) for label, m in models.items()]
    elif isinstance(models, str):
        entrants = [_entrant(item) for item in models.split(",") if item.strip()]
    else:
        entrants = [_entrant(item) for item in (models if isinstance(models, Sequence) else [models])]
    if not entrants:
        raise InputError("No model was named. Give some, as in --models tcn,lstm.")
    return entrants


def _entrant(item: Model) -> Entrant:
    if not isinstance(item, str):
        return Entrant(os.fspath(item) if isinstance(item, os.PathLike) else item)
    label, _, model = item.rpartition("=")
    return Entrant(model.strip(), label.strip() or None)


def read_overrides(overrides: Overrides | None) -> Flat:
    if isinstance(overrides, Mapping):
        return flatten(overrides)
    return parse_assignments([overrides] if isinstance(overrides, str) else overrides or ())


def user_overrides(
    config: Location | None, overrides: Overrides | None, params: int | str | None, steps: int | None
) -> list[Flat]:
    """The file's settings, then the flags'."""
    flags = read_overrides(overrides)
    for flag, name, value in (("--params", "params", params), ("--steps", "train.steps", steps)):
        if value is not None and flags.setdefault(name, value) != value:
            raise InputError(f"{flag} and --set {name} disagree. Give only one of them.")
    return [{} if config is None else read_config(config), flags]


def overrides_for(label: str, layers: Iterable[Flat], labels: Sequence[str]) -> list[Flat]:
    """One entrant's view of each layer: what is said to all, then what is said to it under `models.LABEL.`."""
    seen = []
    for layer in layers:
        own: Flat = {}
        for key in section(layer, "models"):
            owner = max((name for name in labels if key.startswith(f"{name}.")), key=len, default=None)
            if owner is None:
                raise unknown_name("entrant", key.partition(".")[0], labels, "Write models.NAME.FIELD=VALUE.")
            if owner == label:
                field = key.removeprefix(f"{owner}.")
                complete = field == "params" or field.partition(".")[0] in SECTIONS
                own[field if complete else f"model.{field}"] = layer[f"models.{key}"]
        seen += [{key: value for key, value in layer.items() if not key.startswith("models.")}, own]
    return seen
