"""The user's files that make up a plug-in. Their modules are in `sys.modules` only while it is in use."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import invalidate_caches, metadata
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from seqarena.plugins.source_hash import file_digest, is_installed
from seqarena.utils.hashing import fingerprint

PLATFORM = {*sys.stdlib_module_names, "torch", "numpy", "seqarena"}  # a new release of these retrains nothing

_active: "Dependencies | None" = None


class Dependencies:
    """Those of one plug-in."""

    def __init__(self) -> None:
        self.files: dict[Path, str] = {}
        """Its modules and its files of settings, each with its digest when it was loaded."""
        self.imports: set[str] = set()
        """The top-level names that its source imports."""
        self.folders: Sequence[str] = ()
        """Where its imports are looked for first."""
        self.fresh: Collection[str] = ()
        """The top-level names that it imports anew, even if the user has an older form loaded."""
        self._modules: dict[str, ModuleType] = {}
        self._set_aside: dict[str, ModuleType] = {}
        self._before: set[str] = set()
        self._executed: set[str] = set()

    def digests(self) -> dict[str, str]:
        """By names that stay the same in another folder, and on another machine."""
        named: dict[str, list[str]] = {}
        for path, digest in self.files.items():
            name = f"{path.parent.name}/{path.name}" if path.stem == "__init__" else path.name
            named.setdefault(name, []).append(digest)
        return {name: each[0] if len(each) == 1 else fingerprint(*sorted(each)) for name, each in sorted(named.items())}

    def edited_settings(self) -> list[str]:
        """Unlike a module, such a file may be read again whenever the layer is built or called."""
        settings = (path for path in self.files if path.suffix != ".py" and path.is_file())
        return [path.name for path in settings if file_digest(path) != self.files[path]]

    def packages(self) -> dict[str, str]:
        """The versions of the installed ones among its imports."""
        found: dict[str, str] = {}
        for name in sorted(self.imports - PLATFORM):
            try:
                found[name] = metadata.version(name)
            except metadata.PackageNotFoundError:
                if (file := _file_of(sys.modules.get(name))) and is_installed(file):
                    found |= {package: metadata.version(package) for package in _providers().get(name, ())}
        return found

    def activate(self) -> None:
        """Make imports its own, until another is activated: two plug-ins may have modules of one name."""
        global _active
        if _active is self:
            return
        deactivate()
        _listen()
        self._set_aside = {
            name: sys.modules.pop(name)
            for name, module in sys.modules.copy().items()
            if name in self._modules or (_top(name) in self.fresh and _is_users(module))
        }
        self._before, _active = set(sys.modules), self
        sys.modules.update(self._modules)
        sys.path[:] = [*self.folders, *(entry for entry in sys.path if entry not in self.folders)]
        invalidate_caches()

    def _withdraw(self) -> None:
        new = {name: module for name, module in sys.modules.copy().items() if name not in self._before}
        tops = {_top(name) for name, module in new.items() if _file_of(module) in self._executed}
        self._modules = {name: module for name, module in new.items() if _top(name) in tops and _is_users(module)}
        for name, module in self._modules.items():
            del sys.modules[name]
            parent, _, child = name.rpartition(".")
            if parent in self._before and vars(sys.modules.get(parent, module)).get(child) is module:
                delattr(sys.modules[parent], child)  # or `from parent import child` would still find it
            with suppress(OSError, AttributeError, TypeError):
                Path(module.__cached__).unlink()  # Python's cache of bytecode would miss an edit within a second
        sys.modules.update(self._set_aside)


def deactivate() -> None:
    global _active
    if _active is not None:
        _active._withdraw()
    _active = None


@contextmanager
def imports_restored() -> Iterator[None]:
    """Afterwards the user's modules and `sys.path` are as they were. What a library has added for itself stays."""
    path = list(sys.path)
    try:
        yield
    finally:
        deactivate()
        added = (entry for entry in sys.path if entry not in path)
        sys.path[:] = [*path, *(entry for entry in added if is_installed(str(Path(entry, "__init__.py"))))]


@cache
def _listen() -> None:
    sys.addaudithook(_note_executed)  # it cannot be removed, so it does nothing while no plug-in is active


def _note_executed(event: str, arguments: tuple[Any, ...]) -> None:
    """Trust must cover every file that a plug-in runs, and `importlib` or `runpy` can run one that no line names."""
    if event == "exec" and _active is not None:
        file = getattr(arguments[0], "co_filename", None)
        if file and not is_installed(file) and _is_called_by_a_plugin(sys._getframe().f_back):
            with suppress(OSError):
                _active.files[Path(file).resolve()] = file_digest(Path(file))
                _active._executed.add(file)


def _is_called_by_a_plugin(frame: FrameType | None) -> bool:
    """Whether the user's code, or our loader of it, is nearer on the stack than any other code of ours."""
    while frame is not None:
        name = frame.f_globals.get("__name__") or ""
        if _top(name) == "seqarena":
            return name == "seqarena.plugins.loading"
        if name == "__main__" or name.startswith("seqarena_plugin_") or not is_installed(frame.f_code.co_filename):
            return True
        frame = frame.f_back
    return False


def _top(name: str) -> str:
    return name.partition(".")[0]


def _is_users(module: Any) -> bool:
    """A namespace package has no file."""
    return (file := _file_of(module)) is None or not is_installed(file)


def _file_of(module: Any) -> str | None:
    """Without `getattr`, on which a lazy module would load."""
    return object.__getattribute__(module, "__dict__").get("__file__") if issubclass(type(module), ModuleType) else None


_providers = cache(metadata.packages_distributions)  # it reads the list of every installed file
