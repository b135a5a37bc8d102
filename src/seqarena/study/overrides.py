"""A user's fields, from `--set`, `--search`, `--sweep` and files: reading them, and writing them back."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from seqarena.presets.overrides import Flat, flatten, merge, parse_assignments, read_config, section
from seqarena.study.options import Location, Overrides
from seqarena.utils.errors import InputError, unknown_name

SECTIONS = ("task", "model", "train")
SIZE_FIELDS = {"params", "model.width"}


def read_overrides(overrides: Overrides | None) -> Flat:
    if isinstance(overrides, Mapping):
        return flatten(overrides)
    return parse_assignments([overrides] if isinstance(overrides, str) else overrides or ())


def user_overrides(
    config: Location | None, overrides: Overrides | None, params: int | str | None = None, steps: int | None = None
) -> Flat:
    """The file's settings, overridden by the flags'."""
    flags = read_overrides(overrides)
    for flag, name, value in (("--params", "params", params), ("--steps", "train.steps", steps)):
        if value is not None and flags.setdefault(name, value) != value:
            raise InputError(f"{flag} and --set {name} disagree. Give only one of them.")
    return overridden({} if config is None else read_config(config), flags)


def overridden(earlier: Flat, later: Flat) -> Flat:
    """A field that is given for all entrants also overrides what was given earlier for one."""
    names = {name for name in later if not name.startswith("models.")}
    names |= SIZE_FIELDS if names & SIZE_FIELDS else set()
    endings = names | {name.removeprefix("model.") for name in names}
    return {
        key: value
        for key, value in earlier.items()
        if key not in names and not (key.startswith("models.") and key.split(".", 2)[-1] in endings)
    } | later


def overrides_for(label: str, overrides: Flat, labels: Sequence[str]) -> Flat:
    """One entrant's fields: those for all, overridden by those under `models.LABEL.`."""
    own: Flat = {}
    for key, value in section(overrides, "models").items():
        owner = max((name for name in labels if key.startswith(f"{name}.")), key=len, default=None)
        if owner is None:
            raise unknown_name("entrant", key.partition(".")[0], labels, "Write models.NAME.FIELD=VALUE.")
        if owner == label:
            field = key.removeprefix(f"{owner}.")
            complete = field == "params" or field.partition(".")[0] in SECTIONS
            own[field if complete else f"model.{field}"] = value
    return merge([{key: value for key, value in overrides.items() if not key.startswith("models.")}, own])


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


def written(value: Any) -> str:
    """As `--set` reads it back."""
    if value is None:
        return "none"
    return value if isinstance(value, str) and parse_assignments([f"a={value or 0}"]) == {"a": value} else _toml(value)


def _toml(value: Any) -> str:
    if isinstance(value, list):
        value = ["none" if each is None else each for each in value]  # TOML has no null
    return json.dumps(value, ensure_ascii=False, default=str, separators=(",", ":"))
