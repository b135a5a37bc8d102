"""Which models are entered on which tasks, before any of them has been looked at."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from seqarena.core.registry import TASKS
from seqarena.presets.library import DEFAULT_PRESET, suites
from seqarena.presets.overrides import Flat
from seqarena.study.options import Model, Models
from seqarena.tasks.resolve import names_a_task
from seqarena.utils.errors import InputError, unknown_name


@dataclass(frozen=True)
class Entrant:
    model: Model
    label: str | None = None
    """None leaves the model its own name."""


@dataclass(frozen=True)
class TaskEntry:
    task: Any
    preset: str
    entrants: Sequence[Entrant]


def task_entries(names: Sequence[Any], models: Models | None, preset: str | None) -> list[TaskEntry]:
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
    return [TaskEntry(*key, parse_entrants(usual if models is None else models)) for key, usual in tasks.items()]


def suite_fields(names: Sequence[Any]) -> Flat:
    named = (suites().get(part) for given in names for part in _split(given))
    return {name: value for suite in named if suite for name, value in suite.fields.items()}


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
