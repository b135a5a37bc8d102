"""Where each of ImageNet's images lies. It is found once, and kept in the cache.

Folders and tar files are read in place. Parquet gives no single row without the hundred around it, so its images are
copied, undecoded, into one file.
"""

import hashlib
import os
import re
import shutil
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from jaxtyping import Shaped
from numpy import ndarray

from seqarena.datasets.io.parquet import is_parquet, numbered_rows
from seqarena.datasets.io.reading import DataError, reading
from seqarena.datasets.prepared import prepare, read_json, write_json
from seqarena.datasets.store import Files
from seqarena.papers.sgconv.imagenet.classes import CLASSES, WORDNET_ID
from seqarena.utils.console import progress
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint

UNKNOWN = -1

_SUFFIXES = (".jpeg", ".jpg", ".png", ".webp")
_COPY = "images.bin"
_VALIDATION_NUMBER = re.compile(r"ILSVRC2012_val_(\d{8})")
_ADDED_CLASS = re.compile(r"_n\d{8}$")  # Hugging Face's copy adds the class to each name
_PARQUET_ROWS = 128
_COLUMNS = [("container", "i4"), ("start", "i8"), ("size", "i8"), ("label", "i4"), ("wnid", "i4"), ("number", "i4")]


class Place(NamedTuple):
    name: str
    """A path within the folder, or within the container."""
    container: int = UNKNOWN
    start: int = 0
    size: int = 0
    label: int = UNKNOWN


@dataclass(frozen=True)
class ImageIndex:
    """In the order of a hash of the images' names: the same however they are packed, and unrelated to their classes."""

    root: Path
    containers: Sequence[Path]
    table: Path
    entries: Shaped[ndarray, " image"]
    """The fields of `Place`, and what the name tells: the number in a `wnid`, and a validation image's `number`."""
    names_hash: str

    def read(self, row: int) -> bytes:
        entry = self.entries[row]
        if entry["container"] == UNKNOWN:
            return (self.root / os.fsdecode(entry["name"])).read_bytes()
        with self.containers[entry["container"]].open("rb") as file:
            file.seek(entry["start"])
            return file.read(entry["size"])

    def where(self, row: int) -> str:
        name, container = os.fsdecode(self.entries[row]["name"]), self.entries[row]["container"]
        return str(self.root / name) if container == UNKNOWN else f"{name} in {self.root}"


def load_index(cache: Path, part: str, files: Files) -> ImageIndex:
    """Adding, removing or renaming an image changes its folder's time, so only the folders are looked at again."""
    root, copied = files.paths[0], is_parquet(files.paths[0])
    folders, tars = _contents(root) if root.is_dir() else ([], [] if copied else [root])
    with reading(root):
        times = [f"{os.fsencode(f.resolve())!r} {f.stat().st_mtime_ns} {f.stat().st_ctime_ns}" for f in folders]

    def build(entry: Path) -> None:
        places = _copy_parquet(files.paths, entry / _COPY) if copied else _places(root, folders, tars)
        _write(entry, places, f"Indexing imagenet ({part})", files)

    entry = prepare(cache, f"imagenet/{part}-{fingerprint(*times)}", files.paths if copied else tars, build)
    table, names_hash = entry / "entries.npy", read_json(entry / "about.json")["names"]
    containers = [entry / _COPY] if copied else tars
    return ImageIndex(root.parent if copied else root, containers, table, np.load(table, mmap_mode="r"), names_hash)


def _listing(folder: Path) -> list[os.DirEntry[str]]:
    with reading(folder), os.scandir(folder) as entries:
        return sorted((entry for entry in entries if not entry.name.startswith(".")), key=lambda entry: entry.name)


def _contents(root: Path) -> tuple[list[Path], list[Path]]:
    """The folder with those in it, and the classes' tar files that have not been unpacked beside themselves."""
    entries = _listing(root)
    folders = [entry.name for entry in entries if entry.is_dir()]
    unpacked = {f"{name}.tar" for name in folders}
    tars = [entry.name for entry in entries if re.fullmatch(r"n\d{8}\.tar", entry.name) and entry.name not in unpacked]
    return [root, *(root / name for name in folders)], [root / name for name in tars]


def _is_image(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and not name.rpartition("/")[2].startswith(".")


def _places(root: Path, folders: Sequence[Path], tars: Sequence[Path]) -> Iterator[Place]:
    for folder in folders:
        prefix = "" if folder == root else f"{folder.name}/"
        yield from (Place(prefix + entry.name) for entry in _listing(folder) if _is_image(entry.name))
    for container, tar in enumerate(tars):
        with reading(tar), tar.open("rb") as file:
            yield from _members(file, container, "" if tar == root else f"{tar.name}/", 0)


def _members(file: IO[bytes], container: int, prefix: str, offset: int) -> Iterator[Place]:
    """The official training archive holds a further one for each class."""
    with tarfile.open(fileobj=file, mode="r:") as tar:
        for member in filter(tarfile.TarInfo.isfile, tar):
            start = offset + member.offset_data
            if _is_image(member.name):
                yield Place(prefix + member.name, container, start, member.size)
            elif not offset and re.search(r"(^|/)n\d{8}\.tar$", member.name) and (inner := tar.extractfile(member)):
                yield from _members(inner, container, f"{prefix}{member.name}/", start)


def _copy_parquet(paths: Sequence[Path], target: Path) -> Iterator[Place]:
    needed, free = sum(path.stat().st_size for path in paths), shutil.disk_usage(target.parent).free
    if needed > free:
        raise InputError(
            f"ImageNet's Parquet files are copied into the cache, which takes {needed / 1e9:.1f} GB, and "
            f"{free / 1e9:.1f} GB are free. Set SEQARENA_CACHE to a folder with more room, or use the tar files."
        )
    with target.open("wb") as copy:
        for path in paths:
            for row, (image, label) in numbered_rows([path], "image", "label", rows=_PARQUET_ROWS):
                content, name = (image.get("bytes"), image.get("path")) if isinstance(image, dict) else (image, None)
                if not isinstance(content, bytes):
                    raise DataError(path, f"row {row:,} holds no image")
                if not isinstance(label, int) or not 0 <= label < CLASSES:
                    raise DataError(
                        path, f"the label of row {row:,} is {label!r}, not a number from 0 to {CLASSES - 1}"
                    )
                name = str(name).rpartition("/")[2] if name else f"{fingerprint(content)}.image"
                yield Place(f"{path.name}:{row}/{name}", 0, copy.tell(), copy.write(content), label)


def _write(entry: Path, places: Iterable[Place], title: str, files: Files) -> None:
    rows, keys = [], bytearray()
    with progress(title, files.official.count) as bar:
        for place in places:
            stem = _ADDED_CLASS.sub("", place.name.rpartition("/")[2].rpartition(".")[0])
            wnid, number = WORDNET_ID.search(place.name), _VALIDATION_NUMBER.fullmatch(stem)
            told = (int(wnid[1]) if wnid else UNKNOWN, int(number[1]) if number else UNKNOWN)
            rows.append((os.fsencode(place.name), *place[1:], *told))
            keys += hashlib.blake2b(os.fsencode(stem), digest_size=8).digest()
            bar.advance()
    if not rows:
        fix = "Put them in it, or in a folder for each class, or name another folder with --data-dir."
        raise DataError(files.paths[0], "it holds no images", fix)
    entries = np.array(rows, [("name", f"S{max(len(row[0]) for row in rows)}"), *_COLUMNS])
    hashes = np.frombuffer(keys, "<u8")
    order = np.lexsort((entries["wnid"], hashes))
    np.save(entry / "entries.npy", entries[order])
    write_json(entry / "about.json", {"names": fingerprint(hashes[order])})
