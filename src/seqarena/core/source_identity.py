"""What a user's code consists of, so that editing it starts a new run instead of returning an old result."""

import ast
import dis
import inspect
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from seqarena.core.hashing import fingerprint


def local_sources(path: Path, root: Path, package: str | None = None) -> list[Path]:
    """`path` and the files under `root` that it imports, at any depth; only those of `package`, if given."""
    found = [path]
    for source in found:
        for parts in _imported_names(source, root):
            for length in range(1, len(parts) + 1):
                base = root.joinpath(*parts[:length])
                for candidate in (base.with_name(f"{base.name}.py"), base / "__init__.py"):
                    if package in (None, parts[0]) and candidate not in found and candidate.is_file():
                        found.append(candidate)
    return found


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
        if _is_installed(value):
            return [value.__name__]
        return [{name: member for name, member in vars(value).items() if not name.startswith("__")}]
    if isinstance(value, FunctionType | type) and _is_installed(inspect.getmodule(value)):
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


def _is_installed(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return False
    origin = getattr(module, "__file__", None)
    return origin is None or origin.startswith((sys.prefix, sys.base_prefix)) or "-packages" in origin
