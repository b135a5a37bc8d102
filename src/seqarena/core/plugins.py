"""Imports a user's object from `file.py:name`, `package.module:name` or an entry point."""

import sys
import traceback
from dataclasses import dataclass
from functools import reduce
from importlib import import_module, invalidate_caches
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from seqarena.core.errors import InputError, describe, unknown_name
from seqarena.core.hashing import fingerprint
from seqarena.core.source_identity import local_sources


@dataclass(frozen=True)
class Plugin:
    target: Any
    name: str
    reference: str | None
    """Finds it again from any working directory; None for an object that lives only in this process."""
    version: str
    """A hash of its source and of what that imports from the same place."""


def advertised(group: str) -> dict[str, str]:
    """The entry points of installed packages, each as `module:name`."""
    return {point.name: point.value for point in entry_points(group=group)}


def load_plugin(reference: str) -> Plugin:
    location, _, attribute = reference.rpartition(":")
    if reference.endswith(".py") or not location or not attribute:
        file = reference.rstrip(":")
        raise InputError(f"'{reference}' does not say what to import. Name the function too, as in {file}:build.")
    if location.endswith(".py"):
        path = Path(location).expanduser().resolve()
        if not path.is_file():
            raise InputError(f"The plug-in file {path} does not exist. Check its path, from the folder you run in.")
        sources = local_sources(path, path.parent)
        module, name, reference = _import_file(path, sources), f"{path.name}:{attribute}", f"{path}:{attribute}"
    else:
        module, name = _import_module(location), reference
        path = Path(module.__file__ or ".")
        depth = location.count(".") + (path.name == "__init__.py")
        sources = local_sources(path, path.parents[depth], location.partition(".")[0]) if module.__file__ else []
    try:
        target = reduce(getattr, attribute.split("."), module)
    except AttributeError:
        own = [k for k, v in vars(module).items() if callable(v) and getattr(v, "__module__", "") == module.__name__]
        raise unknown_name(f"name in {location}:", attribute, own) from None
    return Plugin(target, name, reference, fingerprint(*(source.read_bytes() for source in sources)))


def blame(error: BaseException) -> str:
    """The error and the deepest line of the user's code that led to it, in place of a traceback."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(("<frozen", str(Path(__file__).parents[1]), sys.prefix, sys.base_prefix))
    ]
    return describe(error) + (f", at {Path(frames[-1].filename).name} line {frames[-1].lineno}" if frames else "")


def _import_file(path: Path, sources: list[Path]) -> ModuleType:
    # What runs must be what was hashed: forget any earlier import of these neighbours, or of their namesakes.
    neighbours = {source.relative_to(path.parent).parts[0].removesuffix(".py") for source in sources}
    for name, loaded in list(sys.modules.items()):
        origin = getattr(loaded, "__file__", None) if name.partition(".")[0] in neighbours else None
        if origin and not origin.startswith((sys.prefix, sys.base_prefix, str(Path(__file__).parents[1]))):
            del sys.modules[name]
    _search_first(path.parent)
    module = ModuleType(f"seqarena_plugin_{fingerprint(str(path))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # it would miss a quick second edit
    try:
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise _import_failure(str(path), error) from error
    finally:
        sys.dont_write_bytecode = writes_bytecode
    return module


def _import_module(name: str) -> ModuleType:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    invalidate_caches()
    try:
        return import_module(name)
    except (Exception, SystemExit) as error:
        raise _import_failure(name, error) from error


def _search_first(folder: Path) -> None:
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    invalidate_caches()


def _import_failure(location: str, error: BaseException) -> InputError:
    fix = "Install what is missing, or correct the name" if isinstance(error, ImportError) else "Correct the file"
    return InputError(f"The plug-in {location} failed to import ({blame(error)}). {fix}.")
