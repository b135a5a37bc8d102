"""Opening data files however they were saved, and naming the file when it cannot be read."""

import gzip
import hashlib
import io
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from seqarena.utils.decoding import open_text
from seqarena.utils.errors import InputError, describe
from seqarena.utils.files import head_of

BLOCK_BYTES = 1 << 20
_ZSTANDARD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")  # pzstd starts with a frame that is skipped
_REPLACE = (
    "Replace it with a complete copy, delete it so that it is downloaded, or name another folder with --data-dir."
)


class DataError(InputError):
    def __init__(self, path: Path | str, cause: str, fix: str = _REPLACE) -> None:
        super().__init__(f"Cannot read {path}: {cause}. {fix}")


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Errors inside the block become a DataError that names `path`. Readers raise ValueError with a plain cause."""
    try:
        yield
    except UnicodeError as error:
        raise DataError(path, "it is not UTF-8 text") from error
    except EOFError as error:
        raise DataError(path, "it is cut off") from error
    except OSError as error:
        raise DataError(path, error.strerror or describe(error)) from error
    except (ValueError, zlib.error, tarfile.TarError, zipfile.BadZipFile) as error:
        raise DataError(path, describe(error).removeprefix("ValueError: ")) from error


def open_bytes(path: Path) -> IO[bytes]:
    """Compression is told by content, since browsers often unpack a file and keep its name."""
    magic = head_of(path, 4)
    if magic in _ZSTANDARD:
        return io.BufferedReader(_Zstandard(path), BLOCK_BYTES)
    return cast(IO[bytes], gzip.open(path)) if magic.startswith(b"\x1f\x8b") else path.open("rb")


class _Zstandard(io.RawIOBase):
    """Arrow's stream, which goes back by starting again."""

    def __init__(self, path: Path) -> None:
        self._path, self._stream, self._place = path, self._opened(path), 0

    @staticmethod
    def _opened(path: Path) -> Any:
        import pyarrow  # other formats start sooner without it

        return pyarrow.input_stream(path, "zstd")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size: int = self._stream.readinto(buffer)
        except OSError as error:
            raise EOFError from error
        self._place += size
        return size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        target = offset + self._place * (whence == io.SEEK_CUR)
        if target < self._place:
            self._stream.close()
            self._stream, self._place = self._opened(self._path), 0
        while self._place < target and self.read(min(target - self._place, BLOCK_BYTES)):
            pass
        return self._place

    def close(self) -> None:
        self._stream.close()
        super().close()


def as_text(file: IO[bytes]) -> IO[str]:
    """Data sets are published in UTF-8, so no encoding is allowed that it could be mistaken for."""
    return open_text(file, ("utf_8", "utf_16"))


def read_text(path: Path) -> str:
    with reading(path), open_bytes(path) as file:
        return as_text(file).read()


def checksum_of(path: Path, like: str = "") -> str:
    """The file's SHA-256, or its MD5 if `like` is one."""
    algorithm = "md5" if len(like) == 32 else "sha256"
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()
