"""Language-modelling corpora as a vocabulary, as token ids or as plain text."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jaxtyping import Int

from seqarena.core.provenance import Provenance
from seqarena.datasets.prepared import prepare, read_json, write_json
from seqarena.datasets.store import DataStore
from seqarena.datasets.text.corpus_split import CorpusSplit, corpus_named
from seqarena.datasets.text.vocabulary import END_OF_LINE, UNKNOWN, Vocabulary
from seqarena.utils.errors import InputError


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
    provenance = CorpusSplit(store, name, split).read(blocks.append)
    return CorpusText("".join(blocks), provenance)


def _keep_only(counts: Counter[str], words: list[str]) -> Counter[str]:
    kept = Counter({word: counts[word] for word in (*words, END_OF_LINE, UNKNOWN)})
    kept[UNKNOWN] += counts.total() - kept.total()
    return kept
