"""Settings as flat maps from dotted names to values, from `--set`, `--search`, `--sweep`, files and presets."""

import io
import json
import os
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from seqarena.utils.decoding import open_text
from seqarena.utils.errors import InputError, unknown_name

Flat = dict[str, Any]
Overrides = Mapping[str, Any] | Sequence[str]
"""As a user gives them: {"train.lr": 0.01}, nested or not, or ["train.lr=0.01"]."""

SECTIONS = ("task", "model", "train")
SIZE_FIELDS = {"params", "model.width"}


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Flat:
    flat: Flat = {}
    for key, value in tree.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: _or_none(value)}
    return flat


def parse_assignments(assignments: Iterable[str]) -> Flat:
    """Read `--set name=value`."""
    values: Flat = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals and text):
            raise InputError(f"--set needs a field and a value, as in --set train.lr=0.001, but got '{assignment}'.")
        values[name] = _parsed(text)
    return flatten(values)


def _parsed(text: str) -> Any:
    """TOML, or else plain text."""
    try:
        return _or_none(tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"])
    except tomllib.TOMLDecodeError:
        return _or_none(text)


def _or_none(value: Any) -> Any:
    """TOML has no null."""
    return None if isinstance(value, str) and value.lower() == "none" else value


def read_toml(path: str | os.PathLike[str], what: str) -> dict[str, Any]:
    try:
        return tomllib.loads(open_text(io.BytesIO(Path(path).expanduser().read_bytes())).read())  # it may be a pipe
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path} ({error.strerror}). Check its path.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'The {what} {path} is not valid TOML ({error}). Write lines like: train.optimizer = "sgd"'
        ) from None


def parse_size(size: Any) -> int:
    """A number of parameters, such as 70000, "70k" or "1.5M"."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?(?:e\+?\d{1,2})?) ?([kmb]?)", str(size).lower().replace("_", ""))
    count = round(float(match[1]) * {"": 1, "k": 1e3, "m": 1e6, "b": 1e9}[match[2]]) if match else 0
    if count < 1:
        raise InputError(f"--params cannot be '{size}'. Give a positive number, such as 70000, 70k or 1.5M.")
    return count


def merge(overrides: Iterable[Flat]) -> Flat:
    """Later overrides win. `params` and `model.width` both fix the size, so each cancels the other."""
    merged: Flat = {}
    for override in overrides:
        if "params" in override and "model.width" in override:
            raise InputError("--params and model.width both fix a model's size. Give only one of them.")
        for name, other in (("params", "model.width"), ("model.width", "params")):
            if name in override:
                merged.pop(other, None)
        merged |= override
    return merged


def section(values: Flat, name: str) -> dict[str, Any]:
    return {key.removeprefix(f"{name}."): value for key, value in values.items() if key.startswith(f"{name}.")}


def read_overrides(overrides: Overrides | None) -> Flat:
    if isinstance(overrides, Mapping):
        return flatten(overrides)
    return parse_assignments([overrides] if isinstance(overrides, str) else overrides or ())


def user_overrides(
    config: str | os.PathLike[str] | None,
    overrides: Overrides | None,
    params: int | str | None = None,
    steps: int | None = None,
) -> Flat:
    """The file's settings, overridden by the flags'."""
    flags = read_overrides(overrides)
    for flag, name, value in (("--params", "params", params), ("--steps", "train.steps", steps)):
        if value is not None and flags.setdefault(name, value) != value:
            raise InputError(f"{flag} and --set {name} disagree. Give only one of them.")
    return overridden({} if config is None else flatten(read_toml(config, "config file")), flags)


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
        listed = _parsed(given.strip())
        given = listed if isinstance(listed, list) else [_parsed(p.strip()) for p in given.split(",") if p.strip()]
    return list(map(_or_none, given if isinstance(given, list | tuple | range) else [given]))


def written(value: Any) -> str:
    """As `--set` reads it back."""
    if value is None:
        return "none"
    if isinstance(value, str) and value and _parsed(value.strip()) == value:
        return value
    if isinstance(value, list):
        value = ["none" if each is None else each for each in value]
    return json.dumps(value, ensure_ascii=False, default=str, separators=(",", ":"))


def refuse_idle(asked: Collection[str], needs: Mapping[str, str], prefix: str = "") -> None:
    """No field may be accepted and ignored. `needs` holds those that would be, each with what it lacks."""
    for field, need in needs.items():
        if prefix + field in asked:
            raise InputError(f"{prefix}{field} would have no effect: it needs {need}. Leave it out.")
