"""A corpus as a stream of numbered words, for pretraining: one of ours, IMDb's reviews, or a user's text file."""

import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Int64, UInt32
from numpy import ndarray

from seqarena.core.provenance import Provenance
from seqarena.datasets.io.reading import BLOCK_BYTES
from seqarena.datasets.io.text_file import TextFile
from seqarena.datasets.prepared import prepare, read_json, write_json
from seqarena.datasets.store import DataStore
from seqarena.datasets.text.corpora import CorpusSplit
from seqarena.datasets.text.corpus_files import PERCENTS
from seqarena.datasets.text.vocabulary import END_OF_LINE
from seqarena.papers.sgconv.lra.readers.imdb import load_reviews
from seqarena.utils.hashing import fingerprint

NAMED_CORPORA = ("wikitext-103", "ptb-word", "imdb")


@dataclass(frozen=True)
class Words:
    vocabulary: Sequence[str]
    numbers: UInt32[ndarray, " word"]
    provenance: Provenance

    def counts(self) -> Int64[ndarray, " vocabulary"]:
        blocks = np.split(self.numbers, range(BLOCK_BYTES, len(self.numbers), BLOCK_BYTES))
        return np.sum([np.bincount(block, minlength=len(self.vocabulary)) for block in blocks], axis=0)


def load_words(store: DataStore, corpus: str, split: str) -> Words:
    if corpus == "imdb":  # its training reviews alone, so that its test set stays unseen
        reviews = load_reviews(store, "train")
        rows = reviews.take(np.arange(len(reviews)))[0]
        texts = (row.tobytes().decode().replace("<br />", " ") for row in rows)
        return _part(store, "imdb/words", store.locate("imdb", "train").paths, lambda: texts, reviews.provenance, split)
    if corpus not in NAMED_CORPORA:
        own = Provenance(origin="own", fingerprint="")
        return _part(store, "own/composed-words", [Path(corpus)], lambda: _lines(Path(corpus)), own, split)
    source = CorpusSplit(store, corpus, split)
    texts = (block.replace("\n", END_OF_LINE) for block in source.text.strings())
    vocabulary, numbers, _ = _numbered(source.text.prepared("words", None, partial(_number, lambda: texts)))
    return Words(["" if word == END_OF_LINE else word for word in vocabulary], numbers, source.provenance)


def _lines(path: Path) -> Iterator[str]:
    with TextFile(path).open() as file:
        yield from (unicodedata.normalize("NFC", line) for line in file)


def _number(read: Callable[[], Iterable[str]], folder: Path) -> None:
    numbering: defaultdict[str, int] = defaultdict(itertools.count().__next__)
    with (folder / "numbers.bin").open("wb") as file:
        file.write(bytes(4))  # an empty file could not be mapped
        for text in read():
            file.write(np.fromiter(map(numbering.__getitem__, text.split()), "<u4").data)
    content = fingerprint(" ".join(numbering), np.memmap(folder / "numbers.bin", "<u4", mode="r"))
    write_json(folder / "index.json", [list(numbering), content])


def _numbered(folder: Path) -> tuple[list[str], UInt32[ndarray, " word"], str]:
    vocabulary, content = read_json(folder / "index.json")
    return vocabulary, np.memmap(folder / "numbers.bin", "<u4", "r")[1:], content


def _part(
    store: DataStore,
    label: str,
    paths: Sequence[Path],
    read: Callable[[], Iterable[str]],
    whole: Provenance,
    split: str,
) -> Words:
    vocabulary, numbers, content = _numbered(prepare(store.cache, label, paths, partial(_number, read)))
    start, end = (len(numbers) * percent // 100 for percent in PERCENTS[split])
    return Words(vocabulary, numbers[start:end], whole.model_copy(update={"fingerprint": fingerprint(content, split)}))
