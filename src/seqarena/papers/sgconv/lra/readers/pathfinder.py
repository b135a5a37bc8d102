"""Long Range Arena's Pathfinder images, from a folder or the archive."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from seqarena.datasets.greyscale import decode_grey
from seqarena.datasets.io.reading import DataError, as_text, reading
from seqarena.datasets.store import DataStore
from seqarena.papers.sgconv.common.examples import Example, Examples, prepare_examples
from seqarena.papers.sgconv.common.trees import matching_files
from seqarena.papers.sgconv.common.tsv import read_label
from seqarena.papers.sgconv.lra.catalog import PATHFINDER_FOLDERS, pathfinder_part

KNOWN_EMPTY = "pathfinder32/curv_baseline/imgs/0/sample_172.png"
"""It is empty in the published archive, so no better copy can be asked for."""


def load_pathfinder(store: DataStore, side: int, dashes: int, skip_unreadable: bool = False) -> Examples:
    """Label 1 means that the discs are joined."""
    part, folder = pathfinder_part(side, dashes), f"pathfinder{side}/{PATHFINDER_FOLDERS[dashes]}"
    files = store.locate("lra", part)
    packed = files.paths[0].is_file()  # then the name in the cache must say which of its copies was read
    examples = prepare_examples(
        store, f"{part}-inner" if packed else part, files, lambda: _read(files.paths[0], folder, side)
    )
    unexpected = [entry for entry in examples.skipped if not entry.startswith(KNOWN_EMPTY)]
    if unexpected and not skip_unreadable:
        more = f", nor {len(unexpected) - 1:,} more pictures" if unexpected[1:] else ""
        fix = "Restore what is damaged, or leave it out with --set task.skip_unreadable=true."
        raise DataError(files.paths[0], f"no picture in {unexpected[0]}{more}", fix)
    return examples


def _read(source: Path, folder: str, side: int) -> Iterator[Example | str]:
    root, labels = _labels(source, folder)
    for match, _, content in matching_files(source, rf"{folder}/(imgs/[^/]+/[^/]+\.png)"):
        if _root(match) == root and (label := labels.pop(match[1], None)) is not None:
            try:
                yield Example((decode_grey(content, side),), label)
            except ValueError as error:
                yield f"{folder}/{match[1]} ({error})"
    yield from (f"{folder}/{name} (it is listed in the metadata, but absent)" for name in labels)


def _root(match: re.Match[str]) -> str:
    return match.string[: match.start()]


def _labels(source: Path, folder: str) -> tuple[str, dict[str, int]]:
    """The folder that holds the copy to read, and its labels. Each line has a folder, a file, a number and the label.

    The published archive holds Path-X twice, and the outer copy is truncated.
    """
    files = list(matching_files(source, rf"{folder}/metadata/[^/]+\.npy"))
    root, labels = max((_root(match) for match, _, _ in files), key=len, default=""), {}
    for _, name, content in (file for file in files if _root(file[0]) == root):
        with reading(name):
            # The archive's are plain text despite their names. Only the generator itself writes arrays.
            if content.startswith(np.lib.format.MAGIC_PREFIX):
                lines = np.atleast_2d(np.load(io.BytesIO(content), allow_pickle=False)).astype(str).tolist()
            else:
                lines = [line.split() for line in as_text(io.BytesIO(content))]
        if not any(lines):
            raise DataError(name, "it is empty")
        for number, fields in enumerate(lines, 1):
            if 0 < len(fields) < 4:
                raise DataError(name, f"line {number:,} is not a folder, a file, a number and a label")
            if fields:
                labels[f"{fields[0]}/{fields[1]}"] = read_label(name, number, fields[3], 2)
    if not labels:
        raise DataError(source, f"it has no {folder}/metadata/*.npy, which hold the labels")
    return root, labels
