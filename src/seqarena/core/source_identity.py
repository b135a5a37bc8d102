"""What a user's code consists of, so that editing it starts a new run instead of returning an old result."""

import ast
import dis
import inspect
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from seqarena.core.hashing import fingerprint


def is_installed(origin: str | None) -> bool:
    """Whether a module's file is a library's or ours, and so not something that the user edits."""
    libraries = (*(sysconfig.get_path(name) for name in ("stdlib", "platstdlib")), str(Path(__file__).parents[1]))
    return origin is None or "-packages" in origin or origin.startswith(libraries) or not origin.endswith(".py")


def local_sources(path: Path, root: Path) -> dict[Path, Path]:
    """`path` and the user's files that it imports at any depth, each with the folder that it is imported from."""
    found = [(path, root)]
    own_package = path.relative_to(root).parts[0]
    for source, source_root in found:
        for parts in _imported_names(source, source_root):
            home = _home(parts[0], root)
            for length in range(1, len(parts) + 1):
                base = home.joinpath(*parts[:length])
                for file in (base.with_name(f"{base.name}.py"), base / "__init__.py"):
                    wanted = parts[0] == own_package or not is_installed(str(file))
                    if wanted and (file, home) not in found and file.is_file():
                        found.append((file, home))
    return dict(found)


def _home(name: str, root: Path) -> Path:
    """The folder from which a top-level name is imported, given that `root` is searched first."""
    if not ((root / f"{name}.py").is_file() or (root / name / "__init__.py").is_file()):
        with suppress(ImportError, ValueError):
            spec = find_spec(name)
            if spec is not None and (place := next(iter(spec.submodule_search_locations or ()), spec.origin)):
                return Path(place).parent
    return root


def _imported_names(source: Path, root: Path) -> Iterator[list[str]]:
    try:
        tree = ast.parse(source.read_bytes())
    except (SyntaxError, ValueError):
        return  # importing it will say so
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            anchor = list(source.relative_to(root).parts[: -node.level]) if node.level else []
            stem = anchor + (node.module.split(".") if node.module else [])
            yield from ([*stem, alias.name] for alias in node.names)


def object_fingerprint(target: Any) -> str:
    """A hash of a live function or class, and of the code and values that it refers to."""
    return fingerprint(*_describe(target, {}))


def _describe(value: Any, seen: dict[int, Any]) -> Iterator[str]:
    if value is None or isinstance(value, bool | int | float | complex | str | bytes | Path):
        yield repr(value)
    elif id(value) not in seen:
        seen[id(value)] = value  # kept alive, or a later object could take its id
        yield type(value).__name__
        for part in _parts(value):
            yield from _describe(part, seen)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, ModuleType):
        if _is_library(value):
            return [value.__name__]
        return [{name: member for name, member in vars(value).items() if not name.startswith("__")}]
    if isinstance(value, FunctionType | type) and _is_library(inspect.getmodule(value)):
        return [value.__module__, value.__qualname__, getattr(value, "__wrapped__", None)]
    if isinstance(value, FunctionType):
        used = {name: value.__globals__.get(name) for name in _global_names(value.__code__)}
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, used, cells]
    if isinstance(value, type):
        members = {k: v for k, v in vars(value).items() if callable(v) or not k.startswith(("__", "_abc"))}
        return [value.__bases__, members]
    if hasattr(value, "tolist"):  # an array or a tensor
        return [repr(value.tolist())]
    return [type(value), getattr(value, "__name__", None), getattr(value, "__dict__", None)]


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _is_library(module: ModuleType | None) -> bool:
    return module is not None and module.__name__ != "__main__" and is_installed(getattr(module, "__file__", None))
