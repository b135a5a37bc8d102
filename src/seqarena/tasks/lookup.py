"""Finds the task that a user named."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqarena.core.errors import InputError, unknown_name
from seqarena.core.registry import SUITES, TASKS

if TYPE_CHECKING:
    from seqarena.core.task import Task


@dataclass(frozen=True)
class FoundTask:
    name: str
    """As records and reports show it."""
    kind: "type[Task[Any]]"
    presets: str
    """The file of presets that applies to it."""
    version: str
    reference: str | None = None
    """How a later process finds a user's own task or data again."""
    path: Path | None = None


def names_a_task(name: str) -> bool:
    return name in TASKS


def find_task(name: str, fields: Mapping[str, Any] | None = None) -> FoundTask:
    """`fields` are those that the user gave under `task.`."""
    if name in TASKS:
        kind = TASKS[name].load()
        return FoundTask(name, kind, name, str(kind.version))
    if name in SUITES:
        raise InputError(f"'{name}' is a suite of tasks. Run it with: seqarena compare {name}")
    raise unknown_name("task", name, TASKS, f"Suites, for compare: {', '.join(SUITES)}.")
