"""Long Range Arena's pairs of papers from the ACL Anthology Network (Radev et al., 2013)."""

from collections.abc import Iterator
from pathlib import Path

from seqarena.datasets.io.reading import DataError
from seqarena.datasets.store import DataStore
from seqarena.papers.sgconv.common.examples import Example, Examples, prepare_examples
from seqarena.papers.sgconv.common.tsv import read_label, read_rows


def load_pairs(store: DataStore, split: str) -> Examples:
    """`split` is train, eval or test, as the files are named. A text is every byte of its field."""
    files = store.locate("lra-retrieval", split)
    return prepare_examples(store, f"retrieval-{split}", files, lambda: _read(files.paths[0]))


def _read(path: Path) -> Iterator[Example]:
    for number, (label, _, _, first, second) in read_rows(path, ("label", "id", "id", "text", "text")):
        if not (first and second):
            raise DataError(path, f"line {number:,} has an empty text")
        yield Example((first.encode(), second.encode()), read_label(path, number, label, 2))
