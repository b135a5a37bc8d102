"""Work done once and kept in the cache: arrays, vocabularies and files taken out of archives."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from seqarena.datasets.io.reading import checksum_of, reading
from seqarena.utils.console import note
from seqarena.utils.errors import InputError
from seqarena.utils.files import require_writable
from seqarena.utils.hashing import fingerprint

_FORMAT = "2"  # Raise it when a reader's output changes.
_MANIFEST = "manifest.json"
_SMALL_BYTES = 16 << 20  # Up to here hashing takes milliseconds; beyond, sizes and times stand in for it.
_CACHE_FIX = "Set SEQARENA_CACHE to a writable folder with enough room."


@contextmanager
def writing(cache: Path, target: Path) -> Iterator[None]:
    """Be the only process at work on `target`, a path in the cache."""
    require_writable(cache / "locks", _CACHE_FIX)
    lock = FileLock(cache / "locks" / f"{fingerprint(target.relative_to(cache).as_posix())}.lock")
    try:
        try:
            lock.acquire(timeout=1)
        except Timeout:
            note(f"Waiting for another process that is writing {target}")
            lock.acquire()
        target.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"Cannot write {target} ({error.strerror or error}). {_CACHE_FIX}") from error
    finally:
        lock.release()


def prepare(
    cache: Path, label: str | Path, sources: Sequence[Path], build: Callable[[Path], None], resumes: bool = False
) -> Path:
    """The folder that `build` filled from `sources`. It is built again if they change or it is damaged.

    `label` is `data set/what`, and must name everything besides the sources that the result depends on.
    A `build` that `resumes` is given what an interrupted one has left of the same sources.
    """
    place = f"-{fingerprint(*(bytes(source.resolve()) for source in sources))}" if sources else ""
    entry = cache / "prepared" / f"{label}{place}"
    stamp = _stamp(sources)
    if _is_intact(entry, stamp):
        return entry
    with writing(cache, entry):
        if _is_intact(entry, stamp):
            return entry
        unfinished = entry.with_name(f".{entry.name}")
        shutil.rmtree(entry, ignore_errors=True)
        if not (resumes and (unfinished / stamp).exists()):
            shutil.rmtree(unfinished, ignore_errors=True)
        try:
            unfinished.mkdir(exist_ok=True)
            if resumes:
                (unfinished / stamp).touch()
            build(unfinished)
            (unfinished / stamp).unlink(missing_ok=True)
            files = {file.name: [*_size_and_time(file), checksum_of(file)] for file in unfinished.iterdir()}
            write_json(unfinished / _MANIFEST, {"stamp": stamp, "files": files})
            unfinished.rename(entry)
        finally:
            if not resumes:
                shutil.rmtree(unfinished, ignore_errors=True)
    return entry


def drop_damaged(cache: Path, data_set: str) -> int:
    """Hash every prepared entry of a data set in full, and delete those that have changed."""
    dropped = 0
    for entry in sorted((cache / "prepared" / data_set).rglob("[!.]*")):  # one may hold what was made from it
        if entry.is_dir() and not _is_intact(entry, stamp=None):
            with writing(cache, entry):
                shutil.rmtree(entry, ignore_errors=True)
            dropped += 1
    return dropped


def recorded_checksum(file: Path) -> str | None:
    """Of a prepared file, without reading it. None once it is deleted."""
    try:
        return str(read_json(file.with_name(_MANIFEST))["files"][file.name][-1])
    except (OSError, ValueError, KeyError):
        return None


def write_json(path: Path, document: Any) -> None:
    path.write_text(json.dumps(document), encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _stamp(sources: Sequence[Path]) -> str:
    files = [
        file
        for source in sources
        for file in (sorted(filter(Path.is_file, source.rglob("*"))) if source.is_dir() else [source])
    ]
    small = sum(file.stat().st_size for file in files) <= _SMALL_BYTES
    marks: list[str | bytes] = [_FORMAT]
    for file in files:
        with reading(file):
            # The change time catches a replacement that kept the size and the modification time.
            mark = checksum_of(file) if small else f"{_size_and_time(file)} {file.stat().st_ctime_ns}"
        marks += [bytes(file.resolve()), mark]
    return fingerprint(*marks)


def _size_and_time(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def _is_intact(entry: Path, stamp: str | None) -> bool:
    """Without a stamp, the sources are not asked about and even large files are hashed."""
    try:
        manifest = read_json(entry / _MANIFEST)
        if stamp not in (None, manifest["stamp"]):
            return False
        for name, (size, time, checksum) in manifest["files"].items():
            untouched = (
                stamp is not None and not 0 < size <= _SMALL_BYTES and _size_and_time(entry / name) == (size, time)
            )
            if not untouched and checksum_of(entry / name) != checksum:
                return False
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return False
    return True
