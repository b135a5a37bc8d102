"""Language modelling on a user's text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import compress, pairwise
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Bool, Int64
from numpy import ndarray
from pydantic import Field

from seqarena.core.config import Config
from seqarena.core.provenance import Provenance
from seqarena.core.registry import SPLITS
from seqarena.core.task import Resources
from seqarena.datasets.io.text_file import TextFile
from seqarena.datasets.tabular.folders import files_by_split
from seqarena.datasets.tabular.other_formats import FASTA, FASTA_SUFFIXES, known_format
from seqarena.datasets.text.corpora import CorpusText, TokenIds
from seqarena.datasets.text.fasta import read_fasta
from seqarena.datasets.text.vocabulary import END_OF_LINE, UNKNOWN, Unit, Vocabulary
from seqarena.tasks.custom.config import ShareConfig
from seqarena.tasks.custom.loading import Stamp, stamp_of
from seqarena.tasks.custom.splits.duplicates import COPIES_LEFT_OUT, Hashed, left_out, marked
from seqarena.tasks.custom.splits.splitting import WITH_COPIES
from seqarena.tasks.text.language_modelling import CharacterModelling, LanguageConfig, LanguageModelling, WordModelling
from seqarena.tasks.text.tokenizers import Lexicon, PretrainedLexicon, Stream, TrainingLexicon
from seqarena.utils.console import note
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint

MAX_CHARACTERS = 500_000_000
TEXT_SUFFIXES = {".txt", ".text", ".md", ".tokens", ".raw"}
_FEWEST_CHARACTERS = 100
_OTHER_CHARACTER = "\ufffd"
_ENOUGH_SEQUENCES = 10  # to keep each within one split
_PIECE = 1 << 20
_LINE_OF_NOTE = 20  # characters; shorter lines recur by chance
_ENOUGH_LEFT = 1000  # characters; a split that is little but copies stays whole


class CuttingConfig(ShareConfig):
    unit: Unit = "character"
    """character, or word: whatever lies between spaces."""


class CorpusConfig(LanguageConfig, CuttingConfig):
    vocabulary: int = Field(20_000, ge=2, le=1_000_000)
    """The most words that are kept, of those that training has at least twice. The others become <unk>."""


def _files_in(folder: Path) -> dict[str, Path]:
    return files_by_split(folder, TEXT_SUFFIXES) or files_by_split(folder, FASTA_SUFFIXES)


def load_corpus(path: Path, fields: CuttingConfig) -> dict[str, str]:
    files = _files_in(path) if path.is_dir() else {"train": path}
    if not files:
        raise InputError(f"The folder {path} has no files such as train.txt and test.txt. Name one file in it.")
    return _load(path, fields, tuple(files.items()), stamp_of(files.values()))


@lru_cache(maxsize=2)
def _load(path: Path, fields: CuttingConfig, files: tuple[tuple[str, Path], ...], stamp: Stamp) -> dict[str, str]:
    is_fasta = fields.rules > 1 and known_format(files[0][1]) == FASTA
    texts = {split: _sequences(file) if is_fasta else _read(file) for split, file in files}
    lengths = [len(line) for text in texts.values() for line in text.split()] if is_fasta else []
    by_line = is_fasta and texts["train"].count("\n") >= _ENOUGH_SEQUENCES
    how = "in order" if len(texts) == 1 else "by file"
    if len(texts) == 2:
        held, file = files[-1]
        texts["test"] = texts[held]
        texts["train"], texts["valid"] = _cut(texts["train"], [1 - fields.valid_share], by_line)
        how = f"with {file.name} as the test split, and validation from training's end"
    elif len(texts) == 1:
        ends = [1 - fields.valid_share - fields.test_share, 1 - fields.test_share]
        texts = dict(zip(SPLITS, _cut(texts["train"], ends, by_line), strict=True))
    if sum(map(len, texts.values())) < _FEWEST_CHARACTERS or not all(text.strip() for text in texts.values()):
        raise InputError(f"{path} is too short to fill three splits. Give at least {_FEWEST_CHARACTERS} characters.")
    other = "word" if fields.unit == "character" else "character"
    what = f"running text, modelled by {fields.unit} (or --set task.unit={other}), without blank lines"
    if is_fasta:
        span = " to ".join(f"{length:,}" for length in sorted({min(lengths), max(lengths)}))
        what = (
            f"{len(lengths):,} sequences of {span} symbols, in FASTA. Each symbol is predicted from those before it "
            "(or classify them, with --set task.target=description)"
        )
    note(
        f"{path.name}: {what}.\n"
        f"  Split {how}: {len(texts['train']):,} characters to train on, {len(texts['valid']):,} to validate and "
        f"{len(texts['test']):,} to test."
    )
    return texts


def _read(path: Path) -> str:
    text = unicodedata.normalize("NFC", TextFile(path).whole(MAX_CHARACTERS, "Give a part of it."))
    return "".join(f"{line}\n" for line in map(str.rstrip, text.split("\n")) if line)


def _sequences(path: Path) -> str:
    return "".join(f"{record.sequence}\n" for record in read_fasta(path))


def _break_near(text: str, place: int, slack: int) -> int:
    """After a line end if one is near, or else after a space."""
    return next((found + 1 for mark in "\n " if (found := text.find(mark, place, place + slack)) >= 0), place)


def _cut(text: str, ends: Sequence[float], by_line: bool) -> list[str]:
    if by_line:
        lines = text.splitlines(keepends=True)
        edges = [0, *(round(end * len(lines)) for end in ends), len(lines)]
        return ["".join(lines[start:end]) for start, end in pairwise(edges)]
    slack = max(20, int(len(text) * min(np.diff([*ends, 1])) / 10))
    places = [0, *(_break_near(text, int(end * len(text)), slack) for end in ends), len(text)]
    return [text[start:end] for start, end in pairwise(places)]


def _symbols(text: str, unit: Unit) -> Iterator[Sequence[str]]:
    """A piece at a time, since a list of all words would take ten times the text's memory."""
    start = 0
    while start < len(text):
        end = _break_near(text, start + _PIECE, _PIECE)
        yield text[start:end] if unit == "character" else text[start:end].replace("\n", f" {END_OF_LINE} ").split()
        start = end


def _hashes(text: str) -> Int64[ndarray, " line"]:
    return np.array([hash(line) for line in text.split("\n") if len(line) >= _LINE_OF_NOTE], np.int64)


class OwnCorpus(LanguageModelling, Hashed):
    config_class: ClassVar[type[Config]] = CorpusConfig
    settings: CorpusConfig
    hashed = "longer lines"

    def __init__(self, settings: CorpusConfig, resources: Resources) -> None:
        super().__init__(settings, resources)
        self._unseen: dict[str, int] = {}

    @cached_property
    def _texts(self) -> dict[str, str]:
        assert self.resources.path is not None
        return load_corpus(self.resources.path, CuttingConfig.among(dict(self.settings)))

    @cached_property
    def _copies(self) -> dict[str, Bool[ndarray, " line"]]:
        """For each held-out split that has any: the lines that are not scored, since an earlier one has them too."""
        found = {}
        for number, split in enumerate(SPLITS[1:] if self.settings.parts_copies else (), 1):
            lines = self._texts[split].split("\n")
            seen = np.concatenate([_hashes(self._texts[earlier]) for earlier in SPLITS[:number]])
            copies = np.isin(np.array(list(map(hash, lines))), seen)
            left = sum(len(line) for line, copied in zip(lines, copies, strict=True) if not copied)
            if copies.any() and left >= min(_ENOUGH_LEFT, len(self._texts[split]) / 2):
                found[split] = copies
        return found

    def _text(self, name: str) -> str:
        if name not in self._copies:
            return self._texts[name.removesuffix(WITH_COPIES)]
        return "\n".join(compress(self._texts[name].split("\n"), ~self._copies[name]))

    def _count_copies(self, name: str) -> int:
        return int(self._copies[name].sum()) if name in self._copies else 0

    @cached_property
    def lexicon(self) -> Lexicon:
        if self.resources.tokenizer is not None or self.resources.fitted:
            return super().lexicon
        counts: Counter[str] = Counter()
        for symbols in _symbols(self._texts["train"], self.unit):
            counts.update(symbols)
        if self.unit == "character":
            return TrainingLexicon(Vocabulary.from_counts({_OTHER_CHARACTER: 0, **counts}, self.unit, "\n"))
        ranked = sorted((word for word in counts if counts[word] > 1), key=lambda word: (-counts[word], word))
        kept = Counter({word: counts[word] for word in (*ranked[: self.settings.vocabulary], END_OF_LINE)})
        kept[UNKNOWN] += counts.total() - kept.total()
        return TrainingLexicon(Vocabulary.from_counts(kept, self.unit, END_OF_LINE))

    def stream(self, split: str) -> Stream:
        if split not in self._streams:
            self._streams[split] = self._encoded(split)
        return self._streams[split]

    def _encoded(self, split: str) -> Stream:
        text, lexicon = self._text(split), self.lexicon
        whole = Provenance(origin="own", fingerprint=fingerprint(self._texts[split.removesuffix(WITH_COPIES)]))
        provenance = marked(whole, self._count_copies(split))
        if isinstance(lexicon, PretrainedLexicon):
            if self.unit == "word":  # spelt as the word corpora are
                text = "".join(
                    " \n" if w == END_OF_LINE else f" {w}" for words in _symbols(text, "word") for w in words
                )
            return lexicon.stream_of(CorpusText(text, provenance))
        assert isinstance(lexicon, TrainingLexicon)
        vocabulary = lexicon.vocabulary
        if vocabulary.unit != self.unit:
            raise InputError(f"The model reads by {vocabulary.unit}. Add --set task.unit={vocabulary.unit}.")
        if (
            self.unit == "character"
            and _OTHER_CHARACTER in vocabulary
            and (unseen := set(text) - set(vocabulary.tokens))
        ):
            text, self._unseen[split] = re.subn(f"[{re.escape(''.join(unseen))}]", _OTHER_CHARACTER, text)
        ids = np.concatenate([vocabulary.encode(piece).astype(np.int32) for piece in _symbols(text, self.unit)])
        replaced = max(0, int(self.unknown(ids).sum()) - text.count(UNKNOWN))
        return lexicon.stream_of(TokenIds(ids, replaced, provenance))

    def hashes(self, split: str) -> Int64[ndarray, " line"]:
        return _hashes(self._text(split))

    def eval_sets(self, split: str, limit: int | None) -> Sequence[str]:
        return (*super().eval_sets(split, limit), *[split + WITH_COPIES] * (split in self._copies))

    def protocol(self) -> dict[str, Any]:
        return super().protocol() | (COPIES_LEFT_OUT if self._copies else {})

    def warnings(self, split: str) -> list[str]:
        own = super().warnings(split)
        if unseen := self._unseen.get(split):
            own.append(f"{unseen:,} characters of the {split} split are not in training, and are scored as one symbol")
        copies = left_out(self._count_copies(split), len(_hashes(self._texts[split])), split, self.hashed)
        return own + copies + self.duplicates(split)

    def inactive(self) -> dict[str, str]:
        assert self.resources.path is not None
        files = _files_in(self.resources.path) if self.resources.path.is_dir() else {}
        unused = dict.fromkeys(("test_share", "valid_share")[: max(0, len(files) - 1)], "a text without such a file")
        learnt = self.unit == "word" and self.resources.tokenizer is None
        return (
            super().inactive() | unused | ({} if learnt else {"vocabulary": "task.unit=word, and no pretrained model"})
        )

    def training_only(self, split: str) -> Sequence[str]:
        return () if self.resources.tokenizer else (*CuttingConfig.model_fields, "vocabulary")


class OwnCharacters(OwnCorpus, CharacterModelling):
    pass


class OwnWords(OwnCorpus, WordModelling):
    pass
