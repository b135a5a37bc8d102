"""Opens a task by itself, where no model is trained."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from seqarena.core.config import parse_config
from seqarena.core.overrides import Flat, merge, refuse_idle, section
from seqarena.core.task import Resources, Task
from seqarena.presets.library import preset_layers
from seqarena.tasks.resolve import FoundTask, TaskName, find_task
from seqarena.utils.console import note
from seqarena.utils.errors import InputError


def open_task(
    name: TaskName, preset: str, layers: Sequence[Flat], data_dir: Path | None
) -> tuple[FoundTask, Task[Any]]:
    """As a run of that preset would set it up. `layers` are the config file's fields, and then the flags'."""
    for key in layers[-1]:
        if not key.startswith("task."):
            raise InputError(f"{key} would have no effect here, where nothing is trained. Set only fields under task.")
    if any(not key.startswith("task.") for layer in layers for key in layer):
        note("Only the config file's fields under task. apply, since nothing is trained.")
    asked = section(merge(layers), "task")
    found = find_task(name, asked)
    values = section(merge(preset_layers(found.presets, preset, "")[0]), "task") | asked
    task = found.kind(parse_config(found.kind.config_class, values, "task"), Resources(data_dir, path=found.path))
    refuse_idle(merge(layers), task.inactive(), "task.")
    return found, task
