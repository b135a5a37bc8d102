"""Settings as flat maps from dotted names to values, read from flags and files."""

import io
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from seqarena.utils.decoding import open_text
from seqarena.utils.errors import InputError

Flat = dict[str, Any]


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Flat:
    flat: Flat = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            # TOML has no null.
            flat[f"{prefix}{key}"] = None if isinstance(value, str) and value.lower() == "none" else value
    return flat


def parse_assignments(assignments: Iterable[str]) -> Flat:
    """Read `--set name=value`. A value is TOML, or else plain text."""
    values: Flat = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals and text):
            raise InputError(f"--set needs a field and a value, as in --set train.lr=0.001, but got '{assignment}'.")
        try:
            values[name] = tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
        except tomllib.TOMLDecodeError:
            values[name] = text
    return flatten(values)


def read_config(path: str | os.PathLike[str]) -> Flat:
    return flatten(read_toml(path, "config file"))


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
