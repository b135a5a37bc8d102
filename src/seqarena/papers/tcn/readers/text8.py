"""text8 (Mahoney): one file of spaces and lower-case letters, split by position."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from seqarena.datasets.io.parquet import is_parquet, read_strings
from seqarena.datasets.io.reading import BLOCK_BYTES, DataError, read_text
from seqarena.datasets.store import DataStore
from seqarena.datasets.text.corpora import CorpusSplit
from seqarena.datasets.text.corpus_files import PERCENTS, Corpus

_ALPHABET = " abcdefghijklmnopqrstuvwxyz"


def _read(paths: Sequence[Path], split: str) -> Iterator[str]:
    if is_parquet(paths[0]):
        text = "".join(read_strings(paths))
        start, stop = 0, len(text)
    else:
        text = re.sub(r"\n\s*\Z", "", read_text(paths[0]))  # editors add line ends; the corpus has none
        start, stop = (len(text) * percent // 100 for percent in PERCENTS[split])
    if stray := re.search(f"[^{_ALPHABET}]", text):
        cause = f"character {stray.end():,} is {stray.group()!r}, and text8 has only spaces and the letters a to z"
        raise DataError(paths[0], cause)
    for position in range(start, stop, BLOCK_BYTES):
        yield text[position : min(position + BLOCK_BYTES, stop)]


TEXT8 = Corpus(_read, "character", " ", _ALPHABET)


def open_text8(store: DataStore, split: str) -> CorpusSplit:
    return CorpusSplit(store, "text8", split)
