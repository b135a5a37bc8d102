"""What a plug-in really loads, reads and calls, found by watching it run."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from importlib import metadata
from os import fsdecode
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from seqarena.plugins.source_hash import file_digest, imported_names, is_installed
from seqarena.utils.hashing import fingerprint

_PLATFORM = {*sys.stdlib_module_names, "torch", "numpy", "seqarena"}  # a new release of these retrains nothing
_READERS_OF_SOURCE = ("importlib", "_frozen_importlib", "zipimport", "linecache", "tokenize")
_NO_SETTINGS = re.compile(
    r"^/(proc|sys|dev)/|/(\.cache|Caches|\.triton|torchinductor_[^/]*|__pycache__)/|-packages/(torch|numpy)/|\.dist-info/"
)
"""What libraries read for themselves, which differs between machines and from one run to the next."""

_watched: ContextVar[Sequence["Dependencies"]] = ContextVar("watched", default=())
_lent: dict[str, ModuleType] = {}
"""The entries of `sys.modules` that belong to the plug-in that ran last."""


class Dependencies:
    """Those of one plug-in."""

    def __init__(self) -> None:
        self.files: dict[Path, str] = {}
        """The user's modules and whatever was read, each with its digest when it was last loaded or read."""
        self.libraries: dict[Path, tuple[str, str]] = {}
        """The modules of installed packages, each with its name and digest."""
        self._modules: dict[str, ModuleType] = {}
        self._executed: set[str] = set()
        self._ignored: set[Path] = set()

    def digests(self) -> dict[str, str]:
        """By names that stay the same in another folder, and on another machine."""
        named: dict[str, list[str]] = {}
        for path, digest in self.files.items():
            named.setdefault(f"{path.parent.name}/{path.name}" if path.stem == "__init__" else path.name, []).append(
                digest
            )
        own = {name: each[0] if len(each) == 1 else fingerprint(*sorted(each)) for name, each in named.items()}
        return dict(sorted((own | dict(self.libraries.values())).items()))

    def packages(self) -> dict[str, str]:
        names = sorted({name.partition(".")[0] for name, _ in self.libraries.values()})
        found = {package: version for name in names for package, version in _distributions(name).items()}
        for name in sorted(name for name in self._modules if "." not in name):  # as from an editable install
            with suppress(metadata.PackageNotFoundError):
                found[name] = metadata.version(name)
        return found

    def restore_modules(self) -> None:
        """Two plug-ins may have modules of one name, and a plug-in that is loaded again must see its files anew."""
        for name, module in _lent.items():
            if sys.modules.get(name) is module:
                del sys.modules[name]
        _lent.clear()
        self._lend(self._modules)

    def _lend(self, modules: dict[str, ModuleType]) -> None:
        for holder in (self._modules, _lent, sys.modules):
            holder.update(modules)

    def _claim_modules(self) -> None:
        if self._executed:
            loaded = {k: v for k, v in sys.modules.copy().items() if _file_of(v) in self._executed}
            self._lend(loaded)
            self._executed.clear()
            for module in loaded.values():
                # Python's cache of bytecode would miss an edit within the same second.
                with suppress(OSError, AttributeError, TypeError):
                    Path(module.__cached__).unlink()

    def add_file(self, path: Path) -> None:
        if path not in self._ignored:
            with suppress(OSError):
                self.files[path] = file_digest(path)

    def ignore(self, path: Path) -> None:
        self._ignored.add(path)
        self.files.pop(path, None)

    def add_module(self, name: str) -> None:
        file = _file_of(sys.modules.get(name))
        if file and _is_third_party(name, file) and Path(file) not in self.libraries:
            with suppress(OSError):
                self.libraries[Path(file)] = (name, _loaded_digest(sys.modules[name]))

    def add_imports(self) -> None:
        """A module that was loaded before gives no sign when it is imported again."""
        for path in [path for path in self.files if path.suffix == ".py"]:
            with suppress(OSError):
                for parts in imported_names(path, path.parent, on_loading=True):
                    for length in range(1, len(parts) + 1):
                        self.add_module(".".join(parts[:length]))


@contextmanager
def watching(all_of: Sequence[Dependencies]) -> Iterator[None]:
    """Note the modules that the user's code loads in the block, and the files that it reads."""
    if all_of:
        _listen()
    token = _watched.set(all_of)
    try:
        yield
    finally:
        _watched.reset(token)
        for each in all_of:
            each._claim_modules()


@contextmanager
def tracing(all_of: Sequence[Dependencies]) -> Iterator[None]:
    """Note also which modules of installed packages it calls. This slows Python down, so it suits a short block."""
    called: set[str] = {name for each in all_of for name, _ in each.libraries.values()}

    def note_call(frame: FrameType, event: str, argument: Any) -> None:
        if event != "call" or (name := frame.f_globals.get("__name__") or "") in called:
            return
        code, caller = frame.f_code, frame.f_back
        if caller and code.co_name != "<module>" and _is_third_party(name, code.co_filename):  # noqa: SIM102
            # Torch stands between a module and its caller.
            if code.co_name in ("forward", "backward") or _is_users(caller) or _name_of(caller) in called:
                called.add(name)

    earlier = sys.getprofile()
    traces = bool(all_of) and (earlier is None or callable(earlier))  # cProfile could not be put back
    if traces:
        sys.setprofile(note_call)
    try:
        with watching(all_of):
            yield
    finally:
        if traces:
            sys.setprofile(earlier)
        for each in all_of:
            each.add_imports()
            for name in called:
                each.add_module(name)


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)  # it cannot be removed, so it does nothing outside `watching`


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _HANDLERS or not (all_of := _watched.get()):
        return
    token = _watched.set(())  # or taking a digest would be heard too
    try:
        for each in all_of:
            _HANDLERS[event](each, sys._getframe().f_back, *arguments)
    finally:
        _watched.reset(token)


def _on_exec(dependencies: Dependencies, frame: FrameType | None, code: Any) -> None:
    file = getattr(code, "co_filename", None)
    if file and not is_installed(file) and any(_is_plugins(each, dependencies) for each in _callers(frame)):
        dependencies.add_file(Path(file).resolve())
        dependencies._executed.add(file)


def _on_open(dependencies: Dependencies, frame: FrameType | None, file: Any, mode: str | None, flags: int) -> None:
    if isinstance(file, int):
        return
    for caller in _callers(frame):
        if _name_of(caller).startswith(_READERS_OF_SOURCE) and not _name_of(caller).startswith("importlib.resources"):
            return
        if _is_plugins(caller, dependencies):
            break
    else:
        return
    path = Path(fsdecode(file)).absolute()
    if not _NO_SETTINGS.search(path.as_posix()):
        if flags & 3:  # not read-only: a log or a cache of its own, which every run changes
            dependencies.ignore(path.resolve())
        elif path.is_file():
            dependencies.add_file(path.resolve())


def _on_binary(dependencies: Dependencies, frame: FrameType | None, *arguments: Any) -> None:
    """A kernel that the user has compiled: an extension module, or a library that ctypes or torch loads."""
    file = arguments[0] if len(arguments) == 1 else arguments[1]
    if isinstance(file, str) and not is_installed(f"{file}.py") and not _NO_SETTINGS.search(file):  # noqa: SIM102
        if any(_is_plugins(each, dependencies) for each in _callers(frame)):
            dependencies.add_file(Path(file).resolve())


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "exec": _on_exec,
    "import": _on_binary,
    "ctypes.dlopen": _on_binary,
}


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    """From the innermost outwards, as far as our own code."""
    while frame is not None and _name_of(frame).partition(".")[0] != "seqarena":
        yield frame
        frame = frame.f_back
    if frame is not None and _name_of(frame) == "seqarena.plugins.loading":
        yield frame  # what it imports is the plug-in


def _is_plugins(frame: FrameType, dependencies: Dependencies) -> bool:
    is_loader = _name_of(frame) == "seqarena.plugins.loading"
    return is_loader or _is_users(frame) or Path(frame.f_code.co_filename) in dependencies.libraries


def _is_users(frame: FrameType) -> bool:
    name = _name_of(frame)
    return name == "__main__" or name.startswith("seqarena_plugin_") or not is_installed(frame.f_code.co_filename)


def _is_third_party(name: str, file: str) -> bool:
    return "-packages" in file and name.partition(".")[0] not in _PLATFORM


def _name_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or ""


def _file_of(module: Any) -> str | None:
    """Without `getattr`, on which a lazy module would load."""
    return object.__getattribute__(module, "__dict__").get("__file__") if issubclass(type(module), ModuleType) else None


@lru_cache(maxsize=4096)
def _loaded_digest(module: ModuleType) -> str:
    """Taken once, since an installed module is not loaded again when its file changes. A compiled one has none."""
    path = Path(_file_of(module) or "")
    return file_digest(path) if path.suffix == ".py" else "compiled"


def _distributions(name: str) -> dict[str, str]:
    with suppress(metadata.PackageNotFoundError):
        return {name: metadata.version(name)}
    return {package: metadata.version(package) for package in _providers().get(name, ())}


_providers = cache(metadata.packages_distributions)  # it reads the list of every installed file
