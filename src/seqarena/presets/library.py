"""The presets, suites and published results that ship with the package.

A task's file has a table `all` and one for each preset. Each holds the task's defaults, and under `models` what
one model, or a comma-separated group, needs on top of them.
"""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

from seqarena.core.errors import unknown_name
from seqarena.presets.overrides import Flat, flatten

PRESETS = ("quick", "cpu", "paper")
DEFAULT_PRESET = "cpu"


@dataclass(frozen=True)
class Suite:
    summary: str
    tasks: list[str]
    models: list[str]
    """Compared when the user names none."""
    models_by_task: dict[str, list[str]] = field(default_factory=dict)
    """Compared instead, on some tasks."""
    preset: str = DEFAULT_PRESET
    averaged: bool = False
    """Whether its papers report the mean of its tasks' first metrics."""


@cache
def _read(*path: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(*path).read_text(encoding="utf-8"))


def _task_files(task: str) -> list[dict[str, Any]]:
    own = _read("tasks", f"{task}.toml")
    return [*(_task_files(own["extends"]) if "extends" in own else []), own]


def preset_layers(task: str, preset: str, family: str) -> tuple[list[Flat], list[Flat]]:
    """The task's defaults, and then what a family of models needs: everywhere first, and then on this task."""
    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)
    tables = [file.get(name, {}) for file in _task_files(task) for name in ("all", preset)]
    defaults = [flatten({key: value for key, value in table.items() if key != "models"}) for table in tables]
    groups = [_read("models.toml"), *(table.get("models", {}) for table in tables)]
    return defaults, [
        flatten(layer) for group in groups for names, layer in group.items() if family in names.split(",")
    ]


def published(task: str) -> dict[str, Any] | None:
    """The paper's figures for a task: `source`, `metric`, `setting`, `values` by model, and perhaps a `caveat`."""
    return _read("tasks", f"{task}.toml").get("published")


def suites() -> dict[str, Suite]:
    return {name: Suite(**fields) for name, fields in _read("suites.toml").items()}
