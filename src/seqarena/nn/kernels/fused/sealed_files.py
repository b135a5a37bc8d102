"""Files of compiled code. Whatever is wrong with them or with the disk, it costs only a compilation."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path


class SealedFiles:
    """A file for each key, which starts with a digest of its content and of the sources that it was compiled from.

    One that is half written fails the digest as well, so processes need not wait for each other.
    """

    def __init__(self, folder: Path, name: str, version: str) -> None:
        self._folder, self._name, self._version = folder, name, version

    def load(self, key: object) -> bytes | None:
        with suppress(OSError):
            stored = self._path(key).read_bytes()
            content = stored[sha256().digest_size :]
            if stored == self._seal(key, content) + content:
                return content
        return None

    def save(self, key: object, content: bytes) -> None:
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._path(key).write_bytes(self._seal(key, content) + content)

    def _path(self, key: object) -> Path:
        return self._folder / f"{self._name}.{sha256(repr(key).encode()).hexdigest()[:12]}.nbc"

    def _seal(self, key: object, content: bytes) -> bytes:
        return sha256(f"{self._version} {key!r}".encode() + content).digest()
