"""Opening data files however they were saved, and naming the file when it cannot be read."""

import gzip
import hashlib
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from seqarena.utils.decoding import open_text
from seqarena.utils.errors import InputError, describe

BLOCK_BYTES = 1 << 20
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
    """Gzip is told by content, since browsers often unpack a file and keep its name."""
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if packed else path.open("rb")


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
