"""Our own corpora as stored text, and their vocabularies. A word is written " word" and a line end " \\n"."""

import hashlib
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from seqarena.core.provenance import Provenance
from seqarena.core.wing import load
from seqarena.datasets.catalog import look_up
from seqarena.datasets.io.reading import DataError, checksum_of
from seqarena.datasets.prepared import prepare, read_json, write_json
from seqarena.datasets.store import DataStore
from seqarena.datasets.text.corpus_files import Corpus
from seqarena.datasets.text.stored_text import Text
from seqarena.datasets.text.vocabulary import END_OF_LINE, UNKNOWN, Vocabulary, count_symbols
from seqarena.utils.console import progress
from seqarena.utils.errors import unknown_name


def corpus_named(name: str) -> Corpus:
    return cast(Corpus, load(look_up(name)[0].corpora[name]))


class CorpusSplit:
    def __init__(self, store: DataStore, name: str, split: str) -> None:
        self.name, self.split, self.corpus = name, split, corpus_named(name)
        if split not in self.corpus.splits:
            raise unknown_name(f"split of the {name} corpus", split, self.corpus.splits)
        self.cache, self.files = store.cache, store.locate(name, split)

    @property
    def text(self) -> Text:
        return Text.whole(self.cache, self._folder / "text.bin")

    @property
    def provenance(self) -> Provenance:
        return self.files.provenance(*read_json(self._folder / "content.json"))

    @cached_property
    def _folder(self) -> Path:
        label = f"{self.files.data_set}/{self.name}-{self.split}-text"
        return prepare(self.cache, label, self.files.paths, self._store)

    def _store(self, folder: Path) -> None:
        digest, count, symbols = hashlib.sha256(), 0, 0
        with (
            progress(f"Reading {self.name} {self.split}", self.files.official.count) as bar,
            (folder / "text.bin").open("wb") as file,
        ):
            for block in self.corpus.read(self.files.paths, self.split):
                file.write(encoded := block.encode())
                digest.update(encoded)
                length = block.count(" ") if self.corpus.unit == "word" else len(block)  # one space leads each word
                step = {"novels": 1, "bytes": len(encoded)}.get(self.files.official.unit, length)
                count, symbols = count + step, symbols + length
                bar.advance(step)
        if not symbols:
            raise DataError(self.files.paths[0], f"it has no {self.split} text")
        write_json(folder / "content.json", [digest.hexdigest()[:16], count])


def open_ptb(store: DataStore, part: str) -> CorpusSplit:
    return CorpusSplit(store, *f"ptb-{part}".split("/"))


def open_wikitext(store: DataStore, split: str) -> CorpusSplit:
    return CorpusSplit(store, "wikitext-103", split)


def load_vocabulary(store: DataStore, name: str) -> Vocabulary:
    train = CorpusSplit(store, name, "train")
    word_list = store.locate_here(name, "vocabulary") if train.corpus.words else None
    list_paths = word_list.paths if word_list else ()

    def work_out() -> dict[str, Any]:
        counts = Counter(dict.fromkeys(train.corpus.alphabet, 0))
        counts.update(count_symbols(train.text, train.corpus.unit))
        if train.corpus.words:
            counts = keep_only(counts, train.corpus.words(counts, list_paths))
        return Vocabulary.from_counts(counts, train.corpus.unit, train.corpus.start).to_json()

    return Vocabulary.from_json(train.text.remembered("vocabulary", [*map(checksum_of, list_paths)], work_out))


def keep_only(counts: Counter[str], words: list[str]) -> Counter[str]:
    kept = Counter({word: counts[word] for word in (*words, END_OF_LINE, UNKNOWN)})
    kept[UNKNOWN] += counts.total() - kept.total()
    return kept
