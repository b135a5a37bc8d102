"""Keeps compiled kernels on disk. Whatever is wrong with the files or the disk, it costs only a compilation.

Numba's own files have no checksum, so a damaged one is run as it is. It also renews them only when a kernel's own
source file changes, and not when one does that the kernel calls into.
"""

import pickle
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

_SOURCES = sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))).hexdigest()


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba chooses the folder, and a key for each signature and processor. Raises `RuntimeError` if it finds none."""

    def __init__(self, function: Callable[..., None]) -> None:
        super().__init__(function)
        version = f"{numba.__version__} {_SOURCES} {self._impl.locator.get_source_stamp()}"
        self._cache_file = _SealedFiles(Path(self.cache_path), self._impl.filename_base, version)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _SealedFiles:
    """A file for each key, which starts with a digest of its content and of the sources that it was compiled from.

    One that is half written fails the digest as well, so processes need not wait for each other.
    """

    def __init__(self, folder: Path, name: str, version: str) -> None:
        self._folder, self._name, self._version = folder, name, version

    def load(self, key: object) -> Any:
        with suppress(OSError):
            stored = self._path(key).read_bytes()
            content = stored[sha256().digest_size :]
            if stored == self._seal(key, content) + content:
                return pickle.loads(content)
        return None

    def save(self, key: object, compiled: Any) -> None:
        content = dumps(compiled)
        self._path(key).write_bytes(self._seal(key, content) + content)

    def _path(self, key: object) -> Path:
        return self._folder / f"{self._name}.{sha256(repr(key).encode()).hexdigest()[:12]}.nbc"

    def _seal(self, key: object, content: bytes) -> bytes:
        return sha256(f"{self._version} {key!r}".encode() + content).digest()
