"""Imports a user's object from `file.py:name`, `package.module:name` or an entry point."""

import os
import re
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from importlib import import_module, invalidate_caches
from importlib.metadata import entry_points
from importlib.util import find_spec
from inspect import Parameter
from pathlib import Path
from types import ModuleType
from typing import Any

from seqarena.plugins import trust
from seqarena.plugins.dependencies import PLATFORM, Dependencies, deactivate
from seqarena.plugins.source_hash import (
    file_digest,
    imported_names,
    is_installed,
    local_sources,
    object_fingerprint,
    settings_files,
)
from seqarena.utils.errors import InputError, describe, unknown_name
from seqarena.utils.hashing import fingerprint

_FIRST_PART = re.compile(r"([\w-]+|.+?:[\w.]+)\+(.+)")


@dataclass(frozen=True)
class Plugin:
    target: Any = field(compare=False)
    name: str
    reference: str | None
    """Finds it again from any working directory; None for an object that lives only in this process."""
    version: str
    """A hash of the code in its own file. What that uses is in `dependencies`."""
    dependencies: Dependencies = field(default_factory=Dependencies, compare=False)
    source: tuple[Path, Path] | None = field(default=None, compare=False)
    """Its file, and the folder that it is imported from."""

    def activate(self) -> None:
        """Makes its imports its own again, after another plug-in with files of the same names has run."""
        if self.source or self.reference is None:  # one of ours has none, and leaves those of its hybrid alone
            self.dependencies.activate()


def advertised(group: str) -> dict[str, str]:
    """The entry points of installed packages, each as `module:name`."""
    return {point.name: point.value for point in entry_points(group=group)}


def hybrid_parts(name: str) -> list[str]:
    """The layers of `A+B`. A plus sign in the path of a file is no border."""
    parts, rest = [], name
    while not os.path.isfile(rest.rpartition(":")[0]) and (match := _FIRST_PART.fullmatch(rest)):  # noqa: PTH113
        parts.append(match[1])
        rest = match[2]
    location, colon, attribute = rest.rpartition(":")
    first, *others = attribute.split("+") if colon else [rest]
    return [*parts, location + colon + first, *others]


def load_plugin(reference: str) -> Plugin:
    location, _, attribute = reference.rpartition(":")
    if reference.endswith(".py") or not location or not attribute:
        file = reference.rstrip(":")
        raise InputError(f"'{reference}' does not say what to import. Name the function too, as in {file}:build.")
    deactivate()
    origin: Path | None
    if location.endswith(".py"):
        origin = path = Path(location).expanduser().resolve()
        if not path.is_file():
            raise InputError(f"The plug-in file {path} does not exist. Check its path, from the folder you run in.")
        name, reference, root = f"{path.name}:{attribute}", f"{path}:{attribute}", path.parent
        trust.require_trusted(reference, origin)
    else:
        origin = _find_top_level(location)
        trust.require_trusted(reference, origin)  # first, since finding a submodule imports its package
        Dependencies().activate()  # so that this package does not stay loaded
        (path, root), name = _find_module(location), reference
        deactivate()
    used, is_own = Dependencies(), not is_installed(str(path))
    # What runs must be what is hashed, even if an older form was imported before.
    own_sources = ((file, home) for file, home in local_sources(path, root).items() if not is_installed(str(file)))
    used.fresh = {file.relative_to(home).parts[0].removesuffix(".py") for file, home in own_sources} - PLATFORM
    used.folders = [str(root)] * is_own
    used.activate()
    module = _import(location, path)
    if is_own and str(root) in sys.path:  # with those that it put first itself
        used.folders = list(dict.fromkeys(sys.path[: sys.path.index(str(root)) + 1]))
    try:
        target = reduce(getattr, attribute.split("."), module)
    except AttributeError:
        own = [k for k, v in vars(module).items() if callable(v) and getattr(v, "__module__", "") == module.__name__]
        raise unknown_name(f"name in {location}:", attribute, own) from None
    sources = local_sources(path, root)  # again, since it may have added to sys.path
    digests = {source: used.files.get(source.resolve()) or file_digest(source) for source in sources}
    trust.remember(reference, origin, digests | used.files)
    if is_own or location.endswith(".py"):
        used.files |= {source.resolve(): digest for source, digest in digests.items()}
        used.imports = {parts[0] for source, home in sources.items() for parts in imported_names(source, home)}
        used.files |= {file: file_digest(file) for source in list(used.files) for file in settings_files(source)}
    used.imports |= {_package_of(target), module.__name__.partition(".")[0]} - {_module_name(path)}
    used.files.pop(path.resolve(), None)  # which `version` covers, under whatever name
    return Plugin(target, name, reference, fingerprint(attribute, digests[path]), used, (path, root))


def live_plugin(target: Any) -> Plugin:
    """A function or class that was passed from Python."""
    name, used = getattr(target, "__name__", type(target).__name__), Dependencies()
    used.imports = {_package_of(target)}
    return Plugin(target, name, None, object_fingerprint(target), used)


def _package_of(target: Any) -> str:
    return (getattr(target, "__module__", None) or "builtins").partition(".")[0]


def _module_name(path: Path) -> str:
    return f"seqarena_plugin_{fingerprint(str(path))}"


def field_for(parameter: Parameter) -> tuple[Any, Any]:
    """The type and default with which a plug-in's keyword argument becomes a field."""
    default = parameter.default
    if default is parameter.empty:
        return Any, ...
    # An int default may stand for a float, so numbers are taken as typed.
    kinds: dict[type, Any] = {bool: bool, int: int | float, float: float, str: str}
    # A default such as a class cannot be recorded, and stays in force until it is set.
    return (kinds[type(default)], default) if type(default) in kinds else (Any, None)


def describe_plugin_error(error: BaseException) -> str:
    """The error and the deepest line of the user's code that led to it, in place of a traceback."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_installed(frame.filename)]
    return describe(error) + (f", at {Path(frames[-1].filename).name} line {frames[-1].lineno}" if frames else "")


def _find_top_level(name: str) -> Path | None:
    """Where the first part of a module's name leads, which takes no import to find out."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    invalidate_caches()
    with suppress(ImportError, ValueError):
        spec = find_spec(name.partition(".")[0])
        if spec is not None and (place := spec.origin or next(iter(spec.submodule_search_locations or ()), None)):
            return Path(place).resolve()
    return None


def _find_module(name: str) -> tuple[Path, Path]:
    """A module's file, and the folder that it is imported from."""
    try:
        spec = find_spec(name)
        if spec is None or not spec.has_location or spec.origin is None:
            raise ModuleNotFoundError(f"No module file named '{name}'")
    except (Exception, SystemExit) as error:
        raise _import_failure(name, error) from error
    path = Path(spec.origin)
    return path, path.parents[name.count(".") + (path.name == "__init__.py")]


def _import(location: str, path: Path) -> ModuleType:
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # it would miss a quick second edit
    try:
        if not location.endswith(".py"):
            return import_module(location)
        module = ModuleType(_module_name(path))
        module.__file__ = str(path)
        sys.modules[module.__name__] = module  # dataclasses look their module up
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
        return module
    except (Exception, SystemExit) as error:
        raise _import_failure(location, error) from error
    finally:
        sys.dont_write_bytecode = writes_bytecode


def _import_failure(location: str, error: BaseException) -> InputError:
    fix = "Install what is missing, or correct the name" if isinstance(error, ImportError) else "Correct the file"
    return InputError(f"The plug-in {location} failed to import ({describe_plugin_error(error)}). {fix}.")
