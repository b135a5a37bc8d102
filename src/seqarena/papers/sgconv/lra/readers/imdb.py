"""IMDb's labelled reviews (Maas et al., 2011) as UTF-8 bytes, from a folder, the archive or Parquet."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from seqarena.datasets.io.parquet import is_parquet, numbered_rows
from seqarena.datasets.io.reading import DataError, as_text, reading
from seqarena.datasets.store import DataStore
from seqarena.papers.sgconv.common.examples import Example, Examples, prepare_examples
from seqarena.papers.sgconv.common.trees import matching_files


def load_reviews(store: DataStore, split: str) -> Examples:
    """Label 1 is positive."""
    files = store.locate("imdb", split)
    if is_parquet(files.paths[0]):
        return prepare_examples(store, split, files, lambda: _from_parquet(files.paths))
    return prepare_examples(store, split, files, lambda: _from_files(files.paths[0], split))


def _from_files(source: Path, split: str) -> Iterator[Example]:
    for match, name, content in matching_files(source, rf"{split}/(neg|pos)/[^/]+\.txt"):
        with reading(name):
            text = as_text(io.BytesIO(content)).read().rstrip("\n")  # an editor may have ended the line
        if not text:
            raise DataError(name, "it is empty")
        yield Example((text.encode(),), int(match[1] == "pos"))


def _from_parquet(paths: Sequence[Path]) -> Iterator[Example]:
    for number, (text, label) in numbered_rows(paths, "text", "label"):
        if not (text and isinstance(text, str)) or label not in (0, 1):
            raise DataError(paths[0], f"row {number:,} is not a review with the label 0 or 1")
        yield Example((text.encode(),), int(label))
