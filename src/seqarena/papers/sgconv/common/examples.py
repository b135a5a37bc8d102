"""Labelled examples as strings of bytes, prepared once into a memory-mapped file: texts, images and clips alike."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Int64, UInt8
from numpy import ndarray

from seqarena.core.provenance import Provenance
from seqarena.datasets.io.reading import DataError
from seqarena.datasets.prepared import prepare, read_json, write_json
from seqarena.datasets.store import DataStore, Files
from seqarena.tasks.base import Indices
from seqarena.tasks.stored import ExampleSet
from seqarena.utils.console import progress
from seqarena.utils.hashing import fingerprint

Row = UInt8[ndarray, " byte"]


class Example(NamedTuple):
    segments: tuple[bytes, ...]
    """One, or two for a pair. None is empty."""
    label: int
    group: int = 0
    """The split, where one set of files holds them all."""


class ExampleSource(ExampleSet, Protocol):
    """A split's examples, stored or generated."""

    def take(self, indices: Indices) -> tuple[list[Row], Int64[ndarray, " example"]]:
        """The rows, a pair's side by side, and the labels."""

    def lengths(self, indices: Indices) -> Int64[ndarray, "example segment"]: ...


@dataclass(frozen=True)
class Examples:
    content: Row
    spans: Int64[ndarray, "example segment 2"]
    """Where each segment starts and ends in `content`."""
    labels: Int64[ndarray, " example"]
    groups: Int64[ndarray, " example"]
    provenance: Provenance
    skipped: tuple[str, ...] = ()
    """The files that could not be read."""

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, indices: Indices) -> tuple[list[Row], Int64[ndarray, " example"]]:
        rows = [self.content[start:end] for start, end in self.spans[indices].reshape(-1, 2).tolist()]
        return rows, self.labels[indices]

    def lengths(self, indices: Indices) -> Int64[ndarray, "example segment"]:
        return np.diff(self.spans[indices])[..., 0]

    def select(self, indices: Indices) -> "Examples":
        return replace(self, spans=self.spans[indices], labels=self.labels[indices], groups=self.groups[indices])


def prepare_examples(
    store: DataStore, what: str, files: Files, read: Callable[[], Iterable[Example | str]]
) -> Examples:
    """`read` yields each example, or the name of a file that it had to skip.

    Examples are ordered by a hash of their input. So the order is the same however the files were packed, and the
    first few are a fair sample even of files that are sorted by label.
    """
    title = f"Reading {files.data_set} ({what})"
    folder = prepare(store.cache, f"{files.data_set}/{what}", files.paths, lambda to: _write(to, read(), title, files))
    spans, labels, groups = (np.load(folder / f"{name}.npy") for name in ("spans", "labels", "groups"))
    about = read_json(folder / "about.json")
    content = np.asarray(np.memmap(folder / "content.bin", np.uint8, mode="r"))
    provenance = files.provenance(about["fingerprint"], len(labels))
    return Examples(content, spans, labels, groups, provenance, tuple(about["skipped"]))


def _write(folder: Path, found: Iterable[Example | str], title: str, files: Files) -> None:
    stored: dict[bytes, tuple[int, int]] = {}  # a paper that is in many pairs is kept once
    entries, skipped = [], []
    with (folder / "content.bin").open("wb") as content, progress(title, files.official.count) as bar:
        for example in found:
            bar.advance()
            if isinstance(example, str):
                skipped.append(example)
                continue
            digests = [hashlib.sha256(segment).digest()[:16] for segment in example.segments]
            for digest, segment in zip(digests, example.segments, strict=True):
                if digest not in stored:
                    stored[digest] = (content.tell(), content.tell() + content.write(segment))
            key = hashlib.sha256(b"".join(digests)).digest()[:16]
            entries.append((key, example.label, example.group, [stored[digest] for digest in digests]))
    if not entries:
        unread = f" that can be read; one is {skipped[0]}" if skipped else ""
        raise DataError(files.paths[0], f"it holds no {files.official.unit}{unread}")
    keys, *columns = zip(*sorted(entries), strict=True)
    labels, groups, spans = (np.array(column, np.int64) for column in columns)
    for name, array in (("labels", labels), ("groups", groups), ("spans", spans)):
        np.save(folder / f"{name}.npy", array)
    about = {"fingerprint": fingerprint(b"".join(keys), labels, groups), "skipped": sorted(skipped)}
    write_json(folder / "about.json", about)
