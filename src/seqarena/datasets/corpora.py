"""Language-modelling corpora as a vocabulary, as token ids or as plain text."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jaxtyping import Int

from seqarena.core.console import progress
from seqarena.core.errors import InputError, unknown_name
from seqarena.core.provenance import Provenance
from seqarena.datasets import corpus_files
from seqarena.datasets.prepared import prepare, read_json, write_json
from seqarena.datasets.reading import Damaged, read_text
from seqarena.datasets.store import DataStore, Files
from seqarena.datasets.vocabulary import END_OF_LINE, UNKNOWN, Unit, Vocabulary

LAMBADA_WORDS = 112_745  # the size of the release's word list, by its README


@dataclass(frozen=True)
class Corpus:
    read: Callable[[Sequence[Path], str], Iterator[str]]
    unit: Unit
    start: str
    alphabet: str = ""
    """Characters that belong to the vocabulary even if a short training split lacks them."""
    splits: tuple[str, ...] = ("train", "valid", "test")


CORPORA = {
    "ptb-word": Corpus(corpus_files.ptb_words, "word", END_OF_LINE),
    "ptb-char": Corpus(corpus_files.ptb_characters, "character", "\n"),
    "wikitext-103": Corpus(corpus_files.wikitext, "word", END_OF_LINE),
    "text8": Corpus(corpus_files.text8, "character", " ", alphabet=corpus_files.TEXT8_ALPHABET),
    "lambada": Corpus(corpus_files.novels, "word", END_OF_LINE, splits=("train",)),
}


@dataclass(frozen=True)
class Tokens:
    ids: Int[np.ndarray, " targets"]
    """Every target, with <eos> after each line and without the start symbol. Read-only int16 or int32, on disk."""
    replaced: int
    """How many were outside the vocabulary and became <unk>."""
    provenance: Provenance


@dataclass(frozen=True)
class Text:
    text: str = field(repr=False)
    provenance: Provenance


def load_vocabulary(store: DataStore, name: str) -> Vocabulary:
    split = _Split(store, name, "train")
    word_list = store.locate_here(name, "vocabulary") if name == "lambada" else None
    list_paths = word_list.paths if word_list else ()

    def build(folder: Path) -> None:
        counts = Counter(dict.fromkeys(split.corpus.alphabet, 0))
        for block in split.blocks("Counting"):
            counts.update(split.symbols(block))
        if name == "lambada":
            counts = _keep_only(counts, _read_word_list(list_paths[0]) if list_paths else _most_frequent(counts))
        vocabulary = Vocabulary.from_counts(counts, split.corpus.unit, split.corpus.start)
        write_json(folder / "vocabulary.json", vocabulary.to_json())

    folder = prepare(store.cache, f"{split.label}-vocabulary", split.files.paths + list_paths, build)
    return Vocabulary.from_json(read_json(folder / "vocabulary.json"))


def load_tokens(store: DataStore, name: str, split: str, vocabulary: Vocabulary) -> Tokens:
    """The split in the ids of `vocabulary`, which may come from another corpus."""
    if (unit := _corpus(name).unit) != vocabulary.unit:
        raise InputError(f"{name} is read by {unit}, but the model reads by {vocabulary.unit}. Choose another task.")
    source = _Split(store, name, split)
    dtype = "<i2" if len(vocabulary) <= 2**15 else "<i4"

    def build(folder: Path) -> None:
        replaced = 0
        with (folder / "ids.bin").open("wb") as file:
            for block in source.blocks("Preparing"):
                ids, outside = vocabulary.encode_counting(source.symbols(block))
                file.write(ids.astype(dtype).data)
                replaced += outside
        write_json(folder / "facts.json", {"replaced": replaced, "hash": source.fingerprint, "count": source.count})

    folder = prepare(store.cache, f"{source.label}-ids-{vocabulary.fingerprint}", source.files.paths, build)
    facts = read_json(folder / "facts.json")
    provenance = source.files.provenance(facts["hash"], facts["count"])
    return Tokens(np.memmap(folder / "ids.bin", dtype, mode="r"), facts["replaced"], provenance)


def load_text(store: DataStore, name: str, split: str) -> Text:
    """For models with their own tokeniser. A word is spelt " word" and a line end " \\n"."""
    source = _Split(store, name, split)
    text = "".join(source.blocks("Reading"))
    return Text(text, source.files.provenance(source.fingerprint, source.count))


def survey(store: DataStore, name: str, split: str) -> Provenance:
    """Read the split through without keeping it."""
    source = _Split(store, name, split)
    for _ in source.blocks("Checking"):
        pass
    return source.files.provenance(source.fingerprint, source.count)


class _Split:
    """A split's text. Reading it through sets `count` and `fingerprint`."""

    def __init__(self, store: DataStore, name: str, split: str) -> None:
        self.name, self.split, self.corpus = name, split, _corpus(name)
        if split not in self.corpus.splits:
            raise unknown_name(f"split of the {name} corpus", split, self.corpus.splits)
        self.files: Files = store.locate(name, split)
        self.label = f"{self.files.data_set}/{name}-{split}"
        self.count, self.fingerprint = 0, ""

    def blocks(self, activity: str) -> Iterator[str]:
        digest, count, symbols = hashlib.sha256(), 0, 0
        with progress(f"{activity} {self.name} {self.split}", self.files.official.count) as bar:
            for block in self.corpus.read(self.files.paths, self.split):
                digest.update(block.encode())
                length = block.count(" ") if self.corpus.unit == "word" else len(block)  # one space leads each word
                step = 1 if self.files.official.unit == "novels" else length
                count, symbols = count + step, symbols + length
                bar.advance(step)
                yield block
        if not symbols:
            raise Damaged(self.files.paths[0], f"it has no {self.split} text")
        self.count, self.fingerprint = count, digest.hexdigest()[:16]

    def symbols(self, block: str) -> list[str] | str:
        return block.replace("\n", END_OF_LINE).split() if self.corpus.unit == "word" else block


def _corpus(name: str) -> Corpus:
    if name not in CORPORA:
        raise unknown_name("corpus", name, CORPORA)
    return CORPORA[name]


def _read_word_list(path: Path) -> list[str]:
    """A word on each line, perhaps followed by a tab and its count."""
    words = [fields[0] for line in read_text(path).split("\n") if (fields := line.split())]
    if not words:
        raise Damaged(path, "it lists no words")
    return words


def _most_frequent(counts: Counter[str]) -> list[str]:
    words = counts.keys() - {END_OF_LINE, UNKNOWN}
    return sorted(words, key=lambda word: (-counts[word], word))[:LAMBADA_WORDS]


def _keep_only(counts: Counter[str], words: list[str]) -> Counter[str]:
    kept = Counter({word: counts[word] for word in (*words, END_OF_LINE, UNKNOWN)})
    kept[UNKNOWN] += counts.total() - kept.total()
    return kept
