"""Finds the task that a user named or passed: one of ours, their data, or their code."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqarena.core.registry import SUITES, TASK_ENTRY_POINTS, TASKS, absent_wings, hook
from seqarena.plugins.loading import Plugin, advertised, live_plugin, load_plugin
from seqarena.utils.errors import InputError, NeedsOtherCommand, unknown_name

if TYPE_CHECKING:
    from seqarena.core.task import Task

TaskName = str | os.PathLike[str] | Callable[..., Any]


@dataclass(frozen=True)
class FoundTask:
    name: str
    """As records and reports show it."""
    kind: "type[Task[Any]]" = field(compare=False)
    presets: str = field(compare=False)
    """The file of presets that applies to it."""
    version: str
    reference: str | None = None
    """How a later process finds a user's own task or data again."""
    path: Path | None = None


def names_a_task(name: TaskName) -> bool:
    """Also for what looks like a path, so that a misspelt one is reported as such."""
    if not isinstance(name, str):
        return True
    return (
        name in TASKS or _exists(name) or any(mark in name for mark in "./\\:") or name in advertised(TASK_ENTRY_POINTS)
    )


def find_task(
    name: TaskName, fields: Mapping[str, Any] | None = None, fitted: Mapping[str, Any] | None = None
) -> FoundTask:
    """`fields` are those that the user gave under `task.`. Our names win over files, which ./ then names.

    `fitted` is a stored run's, whose function is then read by that run's rules.
    """
    if callable(name):
        return _from_code(live_plugin(name), fields or {}, fitted)
    if isinstance(name, str) and name in TASKS:
        kind = TASKS[name].load()
        return FoundTask(name, kind, name, str(kind.version))
    if name in SUITES:
        raise NeedsOtherCommand(f"'{name}' is a suite of tasks. Run it with: seqarena compare {name}")
    text = os.fspath(name)
    if path := data_path(name):
        return _from_data(path, fields or {})
    installed = advertised(TASK_ENTRY_POINTS)
    if ":" in text[2:] or text.endswith(".py") or text in installed:
        return _from_code(load_plugin(installed.get(text, text)), fields or {}, fitted)
    if names_a_task(name):
        raise InputError(f"There is no file or folder {text}. Check its path, from the folder you run in.")
    hint = f"Suites, for compare: {', '.join(SUITES)}. Or give the path of your own data. {absent_wings()}"
    raise unknown_name("task", text, [*TASKS, *installed], hint)


def data_path(name: TaskName | None) -> Path | None:
    """Where the user's data lies, if `name` is such. Nothing is read."""
    if name is None or callable(name) or name in TASKS:
        return None
    text = os.fspath(name)
    return Path(text).expanduser().resolve() if _exists(text) and not text.endswith(".py") else None


def _exists(name: str) -> bool:
    return os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111 (these never raise)


def _from_data(path: Path, fields: Mapping[str, Any]) -> FoundTask:
    kind, presets = hook("task_for_data", "Training on your own data")(path, fields)
    # A folder called adding must not be shown beside that task's published figures.
    return FoundTask(
        path.name + "/" * (path.is_dir() or path.name in TASKS), kind, presets, str(kind.version), str(path), path
    )


def _from_code(plugin: Plugin, fields: Mapping[str, Any], fitted: Mapping[str, Any] | None) -> FoundTask:
    kind, presets = hook("task_for_code", "A task written in Python")(plugin, fields, fitted)
    name = f"{plugin.name}()" if plugin.name in TASKS else plugin.name
    return FoundTask(name, kind, presets, f"{kind.version}-{plugin.version}", plugin.reference)
