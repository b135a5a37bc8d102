"""Everything that has a name: the house's own entries, and those of the wings that are present.

This is the only way from the house into a wing. Nothing is imported until it is used, so listing needs no torch.
"""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from seqarena.core.built_in import HOUSE
from seqarena.core.built_in import LAYERS as LAYERS
from seqarena.core.wing import Wing
from seqarena.core.wing import load as load
from seqarena.utils.errors import InputError

SPLITS = ("train", "valid", "test")
PRETRAINED_PREFIX = "hf:"
MODEL_ENTRY_POINTS = "seqarena.models"
TASK_ENTRY_POINTS = "seqarena.tasks"

_ROOT = Path(__file__).parents[1]
_WINGS = ("papers/tcn", "papers/sgconv", "papers/neural_gpu", "own_data")
_PRESENT = [folder for folder in _WINGS if (_ROOT / folder / "registry.py").is_file()]
_ALL: list[Wing] = [HOUSE, *(load(f"{folder.replace('/', '.')}.registry:WING") for folder in _PRESENT)]

TASKS = {name: entry for wing in _ALL for name, entry in wing.tasks.items()}
MODELS = {name: entry for wing in _ALL for name, entry in wing.models.items()}
MODELS |= {name: replace(MODELS[name], location=at) for wing in _ALL for name, at in wing.networks.items()}
HUB_ADAPTERS = {role: entry for wing in _ALL for role, entry in wing.hub_adapters.items()}
DATA_SETS = [location for wing in _ALL for location in wing.data_sets]
COMMANDS = {name: command for wing in _ALL for name, command in wing.commands.items()}
FOLDERS = [_ROOT / folder for folder in ("arena", "tasks", *_PRESENT)]
"""Each may hold a `suites.toml`, and a folder `presets`."""
SUITES: dict[str, dict[str, Any]] = {
    name: table
    for folder in FOLDERS
    if (file := folder / "suites.toml").is_file()
    for name, table in tomllib.loads(file.read_text(encoding="utf-8")).items()
}


def hooks(name: str) -> list[Any]:
    """What each wing offers under this name. There may be none."""
    return [load(wing.hooks[name]) for wing in _ALL if name in wing.hooks]


def hook(name: str, needed_for: str) -> Any:
    """What one wing offers under this name. `needed_for` begins the message if it is absent."""
    if not (found := hooks(name)):
        raise InputError(f"{needed_for} is not available. {absent_wings()}")
    return found[0]


def absent_wings() -> str:
    """For a message about something that was not found. Empty where every wing is present."""
    absent = ", ".join(folder for folder in _WINGS if folder not in _PRESENT)
    return absent and f"This copy of seqarena lacks {absent}: install it again to have them."


def full_name(model: str) -> str:
    return (model in MODELS and MODELS[model].stands_for) or model


def short_name(model: str) -> str:
    return next((name for name, entry in MODELS.items() if entry.stands_for == model), model)
