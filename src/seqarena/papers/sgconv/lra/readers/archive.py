"""Any part of Long Range Arena's archive, by its name in the catalogue, and its pairs of papers."""

from collections.abc import Iterator
from pathlib import Path

from seqarena.datasets.io.reading import DataError
from seqarena.datasets.store import DataStore
from seqarena.papers.sgconv.common.examples import Example, Examples, prepare_examples
from seqarena.papers.sgconv.common.tsv import read_label, read_rows
from seqarena.papers.sgconv.lra.readers.listops import load_listops
from seqarena.papers.sgconv.lra.readers.pathfinder import load_pathfinder


def load_part(store: DataStore, part: str) -> Examples:
    task, _, split = part.partition("/")
    if split:
        return (load_listops if task == "listops" else load_pairs)(store, split)
    side, _, dashes = part.removeprefix("pathfinder").partition("-")
    return load_pathfinder(store, int(side), int(dashes or 14))


def load_pairs(store: DataStore, split: str) -> Examples:
    """Papers of the ACL Anthology Network (Radev et al., 2013). `split` is train, eval or test, as the files are."""
    files = store.locate("lra-retrieval", split)
    return prepare_examples(store, f"retrieval-{split}", files, lambda: _read_pairs(files.paths[0]))


def _read_pairs(path: Path) -> Iterator[Example]:
    """A text is every byte of its field."""
    for number, (label, _, _, first, second) in read_rows(path, ("label", "id", "id", "text", "text")):
        if not (first and second):
            raise DataError(path, f"line {number:,} has an empty text")
        yield Example((first.encode(), second.encode()), read_label(path, number, label, 2))
