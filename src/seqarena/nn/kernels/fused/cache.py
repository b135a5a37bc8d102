"""Keeps Numba's kernels on disk.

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

from seqarena.nn.kernels.fused.sealed_files import SealedFiles

_SOURCES = sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))).hexdigest()


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba chooses the folder, and a key for each signature and processor. Raises `RuntimeError` if it finds none."""

    def __init__(self, function: Callable[..., None]) -> None:
        super().__init__(function)
        version = f"{numba.__version__} {_SOURCES} {self._impl.locator.get_source_stamp()}"
        self._cache_file = _Overloads(Path(self.cache_path), self._impl.filename_base, version)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _Overloads(SealedFiles):
    def load(self, key: object) -> Any:
        return (content := super().load(key)) and pickle.loads(content)

    def save(self, key: object, compiled: Any) -> None:
        super().save(key, dumps(compiled))
