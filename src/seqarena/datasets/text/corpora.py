"""Language-modelling corpora as a vocabulary, as token ids or as plain text."""

import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import numpy as np
from jaxtyping import Int, Int64, UInt

from seqarena.core.provenance import Provenance
from seqarena.core.wing import load
from seqarena.datasets.catalog import look_up
from seqarena.datasets.io.reading import DataError
from seqarena.datasets.prepared import prepare, read_json, write_json
from seqarena.datasets.store import DataStore
from seqarena.datasets.text.corpus_files import Corpus
from seqarena.datasets.text.stored_text import Text
from seqarena.datasets.text.token_cache import read_blocks
from seqarena.datasets.text.vocabulary import END_OF_LINE, UNKNOWN, Vocabulary
from seqarena.utils.console import progress
from seqarena.utils.errors import InputError, unknown_name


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
        return read_blocks(self.file, self.dtype)


class CorpusSplit:
    def __init__(self, store: DataStore, name: str, split: str) -> None:
        self.name, self.split, self.corpus = name, split, corpus_named(name)
        if split not in self.corpus.splits:
            raise unknown_name(f"split of the {name} corpus", split, self.corpus.splits)
        self.cache, self.files = store.cache, store.locate(name, split)
        self.label = f"{self.files.data_set}/{name}-{split}"

    @property
    def provenance(self) -> Provenance:
        return self.files.provenance(*self.read(len))

    def text(self) -> tuple[Text, Provenance]:
        def build(folder: Path) -> None:
            with (folder / "text.bin").open("wb") as file:
                write_json(folder / "content.json", self.read(lambda block: file.write(block.encode())))

        folder = prepare(self.cache, f"{self.label}-text", self.files.paths, build)
        text = Text(folder / "text.bin", 0, (folder / "text.bin").stat().st_size, self.label)
        return text, self.files.provenance(*read_json(folder / "content.json"))

    def index(self) -> CorpusIndex:
        dtype = "<u4" if self.corpus.unit == "word" else "<u2"

        def build(folder: Path) -> None:
            # Looking words up takes nearly all the time, so each is looked up once, and arrays do the rest.
            numbering: defaultdict[str, int] = defaultdict(itertools.count().__next__)
            with (folder / "numbers.bin").open("wb") as file:

                def number(block: str) -> None:
                    symbols = block.replace("\n", END_OF_LINE).split() if self.corpus.unit == "word" else block
                    file.write(np.fromiter(map(numbering.__getitem__, symbols), dtype, len(symbols)).data)

                content = self.read(number)
            counts = np.zeros(len(numbering), np.int64)
            for numbers in read_blocks(folder / "numbers.bin", dtype):
                counts += np.bincount(numbers, minlength=len(counts))
            write_json(folder / "index.json", [list(numbering), counts.tolist(), content])

        folder = prepare(self.cache, f"{self.label}-index", self.files.paths, build)
        symbols, counts, content = read_json(folder / "index.json")
        return CorpusIndex(symbols, np.array(counts, np.int64), folder / "numbers.bin", dtype, tuple(content))

    def read(self, consume: Callable[[str], object]) -> tuple[str, int]:
        """Give each block of text to `consume`, and return the fingerprint and the count."""
        digest, count, symbols = hashlib.sha256(), 0, 0
        with progress(f"Reading {self.name} {self.split}", self.files.official.count) as bar:
            for block in self.corpus.read(self.files.paths, self.split):
                consume(block)
                digest.update(encoded := block.encode())
                length = block.count(" ") if self.corpus.unit == "word" else len(block)  # one space leads each word
                step = {"novels": 1, "bytes": len(encoded)}.get(self.files.official.unit, length)
                count, symbols = count + step, symbols + length
                bar.advance(step)
        if not symbols:
            raise DataError(self.files.paths[0], f"it has no {self.split} text")
        return digest.hexdigest()[:16], count


def open_ptb(store: DataStore, part: str) -> CorpusSplit:
    return CorpusSplit(store, *f"ptb-{part}".split("/"))


def open_wikitext(store: DataStore, split: str) -> CorpusSplit:
    return CorpusSplit(store, "wikitext-103", split)


@dataclass(frozen=True)
class TokenIds:
    ids: Int[np.ndarray, " targets"]
    """Every target, with <eos> after each line and without the start symbol. Read-only int16 or int32, on disk."""
    replaced: int
    """How many were outside the vocabulary and became <unk>."""
    provenance: Provenance


@dataclass(frozen=True)
class CorpusText:
    text: str = field(repr=False)
    provenance: Provenance


def load_vocabulary(store: DataStore, name: str) -> Vocabulary:
    train = CorpusSplit(store, name, "train")
    word_list = store.locate_here(name, "vocabulary") if train.corpus.words else None
    list_paths = word_list.paths if word_list else ()

    def build(folder: Path) -> None:
        index = train.index()
        counts = Counter(dict.fromkeys(train.corpus.alphabet, 0))
        counts.update(dict(zip(index.symbols, index.counts.tolist(), strict=True)))
        if train.corpus.words:
            counts = _keep_only(counts, train.corpus.words(counts, list_paths))
        vocabulary = Vocabulary.from_counts(counts, train.corpus.unit, train.corpus.start)
        write_json(folder / "vocabulary.json", vocabulary.to_json())

    folder = prepare(store.cache, f"{train.label}-vocabulary", train.files.paths + list_paths, build)
    return Vocabulary.from_json(read_json(folder / "vocabulary.json"))


def load_tokens(store: DataStore, name: str, split: str, vocabulary: Vocabulary) -> TokenIds:
    """The split in the ids of `vocabulary`, which may come from another corpus."""
    if (unit := corpus_named(name).unit) != vocabulary.unit:
        raise InputError(f"{name} is read by {unit}, but the model reads by {vocabulary.unit}. Choose another task.")
    source = CorpusSplit(store, name, split)
    dtype = "<i2" if len(vocabulary) <= 2**15 else "<i4"

    def build(folder: Path) -> None:
        index = source.index()
        ids = vocabulary.encode(index.symbols).astype(dtype)
        with (folder / "ids.bin").open("wb") as file:
            file.writelines(ids[numbers].data for numbers in index.numbers())
        replaced = index.counts[[symbol not in vocabulary for symbol in index.symbols]].sum()
        write_json(folder / "facts.json", {"replaced": int(replaced), "content": index.content})

    folder = prepare(store.cache, f"{source.label}-ids-{vocabulary.fingerprint}", source.files.paths, build)
    facts = read_json(folder / "facts.json")
    provenance = source.files.provenance(*facts["content"])
    return TokenIds(np.memmap(folder / "ids.bin", dtype, mode="r"), facts["replaced"], provenance)


def load_text(store: DataStore, name: str, split: str) -> CorpusText:
    """For models with their own tokeniser. A word is written " word" and a line end " \\n"."""
    blocks: list[str] = []
    source = CorpusSplit(store, name, split)
    provenance = source.files.provenance(*source.read(blocks.append))
    return CorpusText("".join(blocks), provenance)


def _keep_only(counts: Counter[str], words: list[str]) -> Counter[str]:
    kept = Counter({word: counts[word] for word in (*words, END_OF_LINE, UNKNOWN)})
    kept[UNKNOWN] += counts.total() - kept.total()
    return kept
