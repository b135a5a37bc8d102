"""The code that this user has run through seqarena, which alone a stored record may import.

The list lies in the user's cache and never beside the runs, which may have come from somebody else.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from seqarena.plugins.source_hash import file_digest
from seqarena.utils.errors import InputError, StorageError
from seqarena.utils.files import cache_folder, write_text
from seqarena.utils.hashing import fingerprint

_from_a_record: ContextVar[bool] = ContextVar("from_a_record", default=False)
_unwritten: set[Path] = set()
"""What could not be noted, as in a cache that is read-only. It is trusted until this process ends."""


class Untrusted(InputError):
    """Its message lacks the fix, which depends on what the code is to the run."""


@contextmanager
def only_trusted(applies: bool = True) -> Iterator[None]:
    """In the block, names come from a record and not from the user."""
    token = _from_a_record.set(applies)
    try:
        yield
    finally:
        _from_a_record.reset(token)


def remember(reference: str, origin: Path | None, digests: Mapping[Path, str]) -> None:
    """`origin` is the file or the top-level package that `reference` leads to."""
    content = json.dumps({str(path): digest for path, digest in sorted(digests.items())})
    entry = _folder(reference, origin) / f"{fingerprint(content)}.json"
    try:
        if not entry.exists():
            entry.parent.mkdir(parents=True, exist_ok=True)
            write_text(entry, content)
    except (OSError, StorageError):
        _unwritten.add(entry.parent)


def require_trusted(reference: str, origin: Path | None) -> None:
    if not _from_a_record.get() or _folder(reference, origin) in _unwritten:
        return
    entries = list(_folder(reference, origin).glob("*.json"))
    if not entries:
        raise Untrusted(f"This run needs {reference!r}, code that you have not run through seqarena.")
    if not any(map(_is_unchanged, entries)):
        raise Untrusted(
            f"{reference!r} has changed since you last ran it, so it is probably not the code that this run was "
            "trained with."
        )


def _folder(reference: str, origin: Path | None) -> Path:
    return cache_folder() / "trusted" / fingerprint(reference, str(origin))


def _is_unchanged(entry: Path) -> bool:
    try:
        return all(file_digest(Path(path)) == digest for path, digest in json.loads(entry.read_bytes()).items())
    except (OSError, ValueError):
        return False
