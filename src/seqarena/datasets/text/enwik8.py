"""enwik8 (Mahoney): the first 100 million bytes of a dump of Wikipedia, split by position."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from seqarena.datasets.io.reading import BLOCK_BYTES, as_text, open_bytes, reading
from seqarena.datasets.store import DataStore
from seqarena.datasets.text.corpora import CorpusSplit
from seqarena.datasets.text.corpus_files import PERCENTS, Corpus


def _blocks(path: Path) -> Iterator[bytes]:
    with reading(path), open_bytes(path) as file:
        text = as_text(file)
        while block := text.read(BLOCK_BYTES):
            yield block.encode()


def _read(paths: Sequence[Path], split: str) -> Iterator[str]:
    size, place = sum(map(len, _blocks(paths[0]))), 0
    for block in _blocks(paths[0]):
        start, stop = (_between_characters(block, size * percent // 100 - place) for percent in PERCENTS[split])
        if start < stop:
            yield block[start:stop].decode()
        place += len(block)


def _between_characters(block: bytes, place: int) -> int:
    """The official file's cuts are; those of a part of it need not be."""
    place = min(max(place, 0), len(block))
    while place < len(block) and block[place] & 0xC0 == 0x80:
        place += 1
    return place


ENWIK8 = Corpus(_read, "character", "\n", is_spaced=False)


def open_enwik8(store: DataStore, split: str) -> CorpusSplit:
    return CorpusSplit(store, "enwik8", split)
