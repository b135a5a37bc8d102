"""Hashes of a user's code that follow what it does, and not its comments, docstrings or layout."""

import ast
import dis
import inspect
import os
import re
import sysconfig
import warnings
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from seqarena.utils.hashing import fingerprint

_LIBRARIES = tuple(
    f"{place}{os.sep}"
    for place in (sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"), Path(__file__).parents[1])
)
_PACKAGES = re.compile(r"[/\\](site|dist)-packages[/\\]")
_SETTINGS = re.compile(r"[^\0\n]{1,200}\.(toml|ya?ml|json|ini|cfg)")
_LARGE = 2**24  # bytes
_HASHED_IN = {
    "DNGPU": "models.cellular_layers",
    "NeuralGPU": "models.cellular_layers",
    "SelfAttention": "models.transformer",
    "parameter_groups": "training.optimizer",
    "unfused": "ops.fused.dispatch",
}


def is_installed(origin: str | None) -> bool:
    """Whether a module's file is a library's or ours, and so not something that the user edits."""
    if origin is None or not origin.endswith(".py"):
        return True
    return bool(_PACKAGES.search(origin)) or origin.startswith(_LIBRARIES)


def file_digest(path: Path) -> str:
    """Of a Python file's syntax tree, and of any other file's bytes."""
    content = path.read_bytes().replace(b"\r\n", b"\n")
    return _source_digest(content) if path.suffix == ".py" else fingerprint(content)


@lru_cache(maxsize=1024)
def _source_digest(content: bytes) -> str:
    tree = _parsed(content)
    return fingerprint(content if tree is None else repr(_outline(tree)))


def _parsed(content: bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(content)
    except (SyntaxError, ValueError):
        return None  # importing it will say so


def _outline(node: Any) -> Any:
    """Unlike `ast.dump`, it leaves out the empty fields that each release of Python adds."""
    if isinstance(node, list):
        return [_outline(each) for each in node if not _does_nothing(each)]
    if isinstance(node, ast.Constant):
        return (node.value,)
    if not isinstance(node, ast.AST):
        return node
    fields = ((name, _outline(value)) for name, value in ast.iter_fields(node))
    return type(node).__name__, [(name, value) for name, value in fields if value not in (None, [])]


def _does_nothing(node: Any) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def local_sources(path: Path, root: Path, whole_package: bool = False) -> dict[Path, Path]:
    """`path` and the user's files that it imports at any depth, each with the folder that it is imported from.

    Only with `whole_package` does it follow imports within an installed package, which can take minutes.
    """
    found = [(path, root)]
    own_package = path.relative_to(root).parts[0] if whole_package else None
    for source, source_root in found:
        for parts in imported_names(source, source_root):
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


def settings_files(source: Path) -> Iterator[Path]:
    """Those that it names, beside it or in the working directory. A setting may act too late for a probe to show."""
    content = source.read_bytes()
    for node in ast.walk(_parsed(content) or ast.Module([], [])):
        named = isinstance(node, ast.Constant) and isinstance(node.value, str) and _SETTINGS.fullmatch(node.value)
        if named and not (named[1] == "json" and b"dump" in content):  # which may be a log of its own
            for path in (source.parent / named[0], Path(named[0])):
                with suppress(OSError):
                    if path.is_file() and path.stat().st_size <= _LARGE:
                        yield path.resolve()
                        break


def imported_names(source: Path, root: Path) -> Iterator[list[str]]:
    for node in ast.walk(_parsed(source.read_bytes()) or ast.Module([], [])):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            anchor = list(source.relative_to(root).parts[: -node.level]) if node.level else []
            stem = anchor + (node.module.split(".") if node.module else [])
            yield from ([*stem, alias.name] for alias in node.names)


def object_fingerprint(target: Any, verbatim: bool = False) -> str:
    """A hash of a live function or class, and of the code and values that it refers to.

    With `verbatim`, docstrings count too, as they do in records of format 1.
    """
    return fingerprint(*_describe(target, {}, verbatim))


def _describe(value: Any, seen: dict[int, Any], verbatim: bool) -> Iterator[str]:
    if value is None or isinstance(value, bool | int | float | complex | str | bytes | Path):
        yield repr(value)
    elif id(value) not in seen:
        seen[id(value)] = value  # kept alive, or a later object could take its id
        yield type(value).__name__
        for part in _instructions(value) if isinstance(value, CodeType) and not verbatim else _parts(value):
            yield from _describe(part, seen, verbatim)


def _instructions(code: CodeType) -> list[Any]:
    """What it executes. A docstring shifts the constants' numbers, and a line break can add a NOP."""
    steps = list(dis.get_instructions(code))
    docstrings = {index for index, step in enumerate(steps) if (step.opname, step.argval) == ("STORE_NAME", "__doc__")}
    kept = [
        step
        for index, step in enumerate(steps)
        if step.opname not in ("NOP", "EXTENDED_ARG") and not docstrings & {index, index + 1}
    ]
    offsets = [step.offset for step in kept]
    return [
        [step.opname, bisect_left(offsets, step.argval) if step.opcode in dis.hasjrel else step.argval] for step in kept
    ]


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
        return [_hashed_module(value), value.__qualname__, getattr(value, "__wrapped__", None)]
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


def _hashed_module(value: FunctionType | type) -> str:
    """Our folders are no part of a user's layer, so `seqarena.nn` goes by the names that stored hashes have."""
    if not value.__module__.startswith("seqarena.nn."):
        return value.__module__
    return "seqarena." + _HASHED_IN.get(value.__qualname__, f"models.{value.__module__.rpartition('.')[2]}")


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _is_library(module: ModuleType | None) -> bool:
    return module is not None and module.__name__ != "__main__" and is_installed(getattr(module, "__file__", None))
