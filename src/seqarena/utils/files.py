"""Writing files so that a reader never sees half of one, and none of the user's is lost."""

import errno
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from seqarena.utils.errors import InputError, StorageError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ATTEMPTS_ON_WINDOWS, _SECONDS_BETWEEN_ATTEMPTS = 100, 0.05


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block has finished without error."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        replace(temporary, path)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise no_room(path, error) from None
    finally:
        temporary.unlink(missing_ok=True)


def replace(source: Path, target: Path) -> None:
    """Windows refuses while another process has either open, as a command that reads its worker's record has."""
    for _ in range(_ATTEMPTS_ON_WINDOWS if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(_SECONDS_BETWEEN_ATTEMPTS)
    source.replace(target)


def no_room(path: Path, error: OSError) -> StorageError:
    return StorageError(
        f"Cannot write {path} ({error.strerror}). Free some space and repeat the command: finished runs and "
        "checkpoints are kept."
    )


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def head_of(path: Path, size: int = 4096) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def is_foreign(path: Path, is_ours: Callable[[Path], bool]) -> bool:
    """Whether something lies there that seqarena did not write. `is_ours` tells by a file's content."""
    try:
        return os.path.lexists(path) and not (path.is_file() and is_ours(path))
    except (OSError, ValueError):
        return True


def require_ours(path: Path, is_ours: Callable[[Path], bool], fix: str) -> None:
    if is_foreign(path, is_ours):
        raise InputError(f"{path} exists, and seqarena did not write it. {fix}, or replace it with --overwrite.")


def cache_folder() -> Path:
    if sys.platform == "win32":
        usual = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    else:
        usual = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("SEQARENA_CACHE") or Path(usual, "seqarena")).expanduser().absolute()


def require_writable(folder: Path, fix: str) -> None:
    """Create `folder` and prove that it takes files, before any work is spent."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            pass
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise no_room(folder, error) from None
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"Cannot write to the folder {folder} ({cause}). {fix}") from error
