"""ImageNet-1k (Russakovsky et al., 2015): labelled images that are decoded when they are asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from jaxtyping import Int64
from numpy import ndarray
from PIL.Image import Image

from seqarena.core.provenance import Provenance
from seqarena.datasets.io.parquet import is_parquet
from seqarena.datasets.io.reading import DataError
from seqarena.datasets.prepared import prepare, read_json, write_json
from seqarena.datasets.store import DataStore, Files
from seqarena.papers.sgconv.imagenet.classes import Synsets, are_official_ids, listed_synsets
from seqarena.papers.sgconv.imagenet.decoding import decode_image, in_parallel
from seqarena.papers.sgconv.imagenet.index import UNKNOWN, ImageIndex, load_index
from seqarena.papers.sgconv.imagenet.labels import find_labels, own_ids
from seqarena.utils.console import progress
from seqarena.utils.hashing import fingerprint

OFFICIAL_LABELS_HASH = "db4c0a0891ecc50d"
"""The hash of the validation images' labels, in the order of their numbers."""
_HASHED_IMAGES = 128
_CHECKED_AT_ONCE = 1024
_FIX = "Replace it, or leave such images out with --set task.skip_unreadable=true."


@dataclass(frozen=True)
class ImageSplit:
    index: ImageIndex
    rows: Int64[ndarray, " image"]
    labels: Int64[ndarray, " image"]
    origin: Provenance
    """Of the whole part, by its names and labels."""
    skipped: tuple[str, ...] = ()
    fix: str = _FIX

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, which: slice) -> "ImageSplit":
        return replace(self, rows=self.rows[which], labels=self.labels[which])

    def image(self, position: int) -> Image:
        try:
            return decode_image(self._content(position))
        except ValueError as error:
            raise DataError(self.index.where(self.rows[position]), str(error), self.fix) from None

    def _content(self, position: int) -> bytes:
        try:
            return self.index.read(self.rows[position])
        except OSError as error:
            raise DataError(self.index.where(self.rows[position]), error.strerror or "it is gone", self.fix) from None

    @cached_property
    def provenance(self) -> Provenance:
        """The first few images stand for the content of all, which is too much to hash."""
        sample = in_parallel(self._content, range(min(len(self), _HASHED_IMAGES)))
        return self.origin.model_copy(update={"fingerprint": fingerprint(self.origin.fingerprint, self.rows, *sample)})


def find_synsets(store: DataStore) -> Synsets:
    """From a list or the devkit, or else from a split that has every class."""
    if synsets := listed_synsets(store):
        return synsets
    for part in ("val", "train"):
        if files := store.locate_here("imagenet", part):
            if is_parquet(files.paths[0]):  # its labels need no ids
                break
            index = load_index(store.cache, part, files)
            if (ids := own_ids(index)) or UNKNOWN in index.entries["wnid"]:
                return Synsets(ids)
    return Synsets()


def load_images(store: DataStore, part: str, synsets: Synsets, skip_unreadable: bool = False) -> ImageSplit:
    """`part` is train or val."""
    files = store.locate("imagenet", part)
    index = load_index(store.cache, part, files)
    ids = synsets.ids or own_ids(index)
    labels = find_labels(store, index, ids)
    unreadable = _known_unreadable(store.cache, index) if skip_unreadable else []
    rows = np.delete(np.arange(len(labels), dtype=np.int64), unreadable)
    if not len(rows):
        raise DataError(index.root, f"none of its {len(labels):,} images can be read")
    origin = _origin(files, index, labels, len(rows), ids)
    skipped = tuple(sorted(map(index.where, unreadable)))
    return ImageSplit(index, rows, labels[rows], origin, skipped, "Replace or delete it." if skip_unreadable else _FIX)


def verify_images(store: DataStore, part: str) -> ImageSplit:
    """Decode every image."""
    images = load_images(store, part, find_synsets(store))
    if unreadable := _unreadable(images.index, range(len(images))):
        row, cause = next(iter(unreadable.items()))
        others = f" (one of {len(unreadable):,} unreadable images)" if len(unreadable) > 1 else ""
        raise DataError(images.index.where(row), cause + others, _FIX)
    return images


def _origin(
    files: Files, index: ImageIndex, labels: Int64[ndarray, " image"], count: int, ids: Sequence[str]
) -> Provenance:
    origin, numbers = files.provenance(fingerprint(index.names_hash, labels), count), index.entries["number"]
    other_classes = ids and not are_official_ids(ids)
    other_labels = UNKNOWN not in numbers and fingerprint(labels[np.argsort(numbers)]) != OFFICIAL_LABELS_HASH
    if origin.origin != "official" or not (other_classes or other_labels):
        return origin
    note = f"the official number of images, but other {'classes' if other_classes else 'labels'}"
    return Provenance(origin="modified", fingerprint=origin.fingerprint, note=note)


def _decode_error(index: ImageIndex, row: int) -> str | None:
    try:
        decode_image(index.read(row))
    except (OSError, ValueError) as error:
        return getattr(error, "strerror", None) or str(error)
    return None


def _unreadable(index: ImageIndex, rows: Sequence[int]) -> dict[int, str]:
    found: dict[int, str] = {}
    with progress(f"Checking the images of {index.root}", len(rows)) as bar:
        for start in range(0, len(rows), _CHECKED_AT_ONCE):
            some = rows[start : start + _CHECKED_AT_ONCE]
            errors = in_parallel(partial(_decode_error, index), some)
            found |= {row: error for row, error in zip(some, errors, strict=True) if error}
            bar.advance(len(some))
    return found


def _known_unreadable(cache: Path, index: ImageIndex) -> list[int]:
    """All images are tried once. Those that failed are tried again at each start, in case they were replaced."""

    def build(entry: Path) -> None:
        write_json(entry / "rows.json", list(_unreadable(index, range(len(index.entries)))))

    entry = prepare(cache, "imagenet/unreadable", [index.table, *index.containers], build)
    return list(_unreadable(index, read_json(entry / "rows.json")))
