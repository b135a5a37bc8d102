"""One pass over a split of a corpus, which counts, fingerprints and numbers its symbols."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
from jaxtyping import Int64, UInt

from seqarena.core.provenance import Provenance
from seqarena.core.wing import load
from seqarena.datasets.catalog import look_up
from seqarena.datasets.io.reading import BLOCK_BYTES, DataError
from seqarena.datasets.prepared import prepare, read_json, write_json
from seqarena.datasets.store import DataStore
from seqarena.datasets.text.corpus_files import Corpus
from seqarena.datasets.text.vocabulary import END_OF_LINE
from seqarena.utils.console import progress
from seqarena.utils.errors import unknown_name


def corpus_named(name: str) -> Corpus:
    return cast(Corpus, load(look_up(name)[0].corpora[name]))


@dataclass(frozen=True)
class CorpusIndex:
    """A split with its symbols numbered as they first appear. Any vocabulary's ids are one look-up away."""

    symbols: list[str]
    counts: Int64[np.ndarray, " symbols"]
    file: Path
    dtype: str
    content: tuple[str, int]
    """The fingerprint, and the count that is compared with the official one."""

    def numbers(self) -> Iterator[UInt[np.ndarray, " block"]]:
        return _read_blocks(self.file, self.dtype)


class CorpusSplit:
    def __init__(self, store: DataStore, name: str, split: str) -> None:
        self.name, self.split, self.corpus = name, split, corpus_named(name)
        if split not in self.corpus.splits:
            raise unknown_name(f"split of the {name} corpus", split, self.corpus.splits)
        self.cache, self.files = store.cache, store.locate(name, split)
        self.label = f"{self.files.data_set}/{name}-{split}"

    @property
    def provenance(self) -> Provenance:
        return self.read(len)

    def read(self, consume: Callable[[str], object]) -> Provenance:
        """Give each block of text to `consume`."""
        return self.files.provenance(*self._read(consume))

    def index(self) -> CorpusIndex:
        dtype = "<u4" if self.corpus.unit == "word" else "<u2"

        def build(folder: Path) -> None:
            # Looking words up takes nearly all the time, so each is looked up once, and arrays do the rest.
            numbering: defaultdict[str, int] = defaultdict(itertools.count().__next__)
            with (folder / "numbers.bin").open("wb") as file:

                def number(block: str) -> None:
                    symbols = block.replace("\n", END_OF_LINE).split() if self.corpus.unit == "word" else block
                    file.write(np.fromiter(map(numbering.__getitem__, symbols), dtype, len(symbols)).data)

                content = self._read(number)
            counts = np.zeros(len(numbering), np.int64)
            for numbers in _read_blocks(folder / "numbers.bin", dtype):
                counts += np.bincount(numbers, minlength=len(counts))
            write_json(folder / "index.json", [list(numbering), counts.tolist(), content])

        folder = prepare(self.cache, f"{self.label}-index", self.files.paths, build)
        symbols, counts, content = read_json(folder / "index.json")
        return CorpusIndex(symbols, np.array(counts, np.int64), folder / "numbers.bin", dtype, tuple(content))

    def _read(self, consume: Callable[[str], object]) -> tuple[str, int]:
        digest, count, symbols = hashlib.sha256(), 0, 0
        with progress(f"Reading {self.name} {self.split}", self.files.official.count) as bar:
            for block in self.corpus.read(self.files.paths, self.split):
                consume(block)
                digest.update(block.encode())
                length = block.count(" ") if self.corpus.unit == "word" else len(block)  # one space leads each word
                step = 1 if self.files.official.unit == "novels" else length
                count, symbols = count + step, symbols + length
                bar.advance(step)
        if not symbols:
            raise DataError(self.files.paths[0], f"it has no {self.split} text")
        return digest.hexdigest()[:16], count


def open_ptb(store: DataStore, part: str) -> CorpusSplit:
    return CorpusSplit(store, *f"ptb-{part}".split("/"))


def open_wikitext(store: DataStore, split: str) -> CorpusSplit:
    return CorpusSplit(store, "wikitext-103", split)


def _read_blocks(path: Path, dtype: str) -> Iterator[UInt[np.ndarray, " block"]]:
    with path.open("rb") as file:
        while block := file.read(4 * BLOCK_BYTES):
            yield np.frombuffer(block, dtype)
