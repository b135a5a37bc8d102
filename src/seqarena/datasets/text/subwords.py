"""Tokenisers of bytes and subwords: how they read, and how one is learnt from a text."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from jaxtyping import Int, Int64
from numpy import ndarray
from tokenizers import decoders, models, pre_tokenizers, trainers

from seqarena.core.registry import PRETRAINED_PREFIX
from seqarena.datasets.text.stored_text import Continuation, Text, begins_character
from seqarena.datasets.text.vocabulary import END_OF_TEXT, FORMAT, reading_stored
from seqarena.datasets.text.word_cache import WordCache, cuts_at_blanks
from seqarena.utils.console import progress
from seqarena.utils.errors import InputError, describe
from seqarena.utils.hashing import fingerprint

FORMS = "bytes, bpe:2048, hf:NAME or the path of a tokenizer.json"
FEWEST_TOKENS, MOST_TOKENS = 257, 262_144

_SAMPLE_BYTES, _BYTES_A_TOKEN, _LARGEST_SAMPLE = 10_000_000, 1000, 64_000_000
_WORTH_CACHING = 4096  # characters
_LONGEST_RUN = 256  # characters without a blank; the time to learn from one grows with its square
_PRINTED = [byte for byte in range(256) if 32 < byte < 127 or (byte > 160 and byte != 173)]
_LETTERS = {byte: chr(byte) for byte in _PRINTED} | {
    byte: chr(256 + number) for number, byte in enumerate(sorted({*range(256)} - {*_PRINTED}))
}
"""The letter that stands for each byte in a byte-level vocabulary."""


@contextmanager
def _encoding() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # tokenizers raises nothing narrower
        raise InputError(
            f"The tokeniser cannot read this text ({describe(error)}). Choose one that reads any, such as bpe:2048."
        ) from error


class Subwords:
    """`document` is the content of a tokenizer.json. Special tokens that a text spells out stay text."""

    def __init__(
        self, document: str, start: int, end: int | None = None, size: int | None = None, prefix: Sequence[int] = ()
    ) -> None:
        self.backend = tokenizers.Tokenizer.from_str(document)
        self.backend.no_truncation()
        self.backend.no_padding()
        self.backend.encode_special_tokens = True
        if isinstance(self.backend.model, models.BPE):
            self.backend.model.dropout = None
        self.document, self.start, self.end, self.prefix = document, start, start if end is None else end, prefix
        self.size: int = size or 1 + max(self.backend.get_vocab().values())

    @cached_property
    def fingerprint(self) -> str:
        """Of what decides the ids, however the file is laid out."""
        parts = json.loads(self.backend.to_str())
        deciding = [parts[name] for name in ("normalizer", "pre_tokenizer", "added_tokens", "decoder")]
        deciding += [parts["model"].pop(name, None) for name in ("vocab", "merges")]
        options = sorted(item for item in parts["model"].items() if item[1] and item != ("type", "BPE"))
        return fingerprint(json.dumps([*deciding, *options, self.end, self.size]))

    @cached_property
    def _words(self) -> WordCache | None:
        return WordCache(self.backend) if cuts_at_blanks(self.backend) else None

    @cached_property
    def _token_bytes(self) -> Int64[ndarray, " size"]:
        """Of a byte-level vocabulary, which has a letter for each."""
        vocabulary = self.backend.get_vocab()
        sizes = np.zeros(1 + max(vocabulary.values()), np.int64)
        sizes[list(vocabulary.values())] = list(map(len, vocabulary))
        return sizes

    def ids_of(self, texts: Sequence[str]) -> Sequence[Int[ndarray, " _token"]]:
        """The library works on all cores."""
        if self._words is not None:
            return self._words.ids_of(texts)
        leads = list(map(self._lead_of, texts))
        with _encoding():
            led = [lead + text for (lead, _), text in zip(leads, texts, strict=True)]
            found = (each.ids for each in self.backend.encode_batch_fast(led, add_special_tokens=False))
        return [
            np.array(ids[len(own) :] if ids[: len(own)] == own else self._encoded(text)[0], np.int32)
            for text, (_, own), ids in zip(texts, leads, found, strict=True)
        ]

    def encode(self, text: str) -> tuple[Int64[ndarray, " token"], Int64[ndarray, " token"]]:
        if len(text) >= _WORTH_CACHING and self._words is not None:
            ids = self.ids_of([text])[0].astype(np.int64)
            ends, characters = self._token_bytes[ids].cumsum(), begins_character(np.frombuffer(text.encode(), np.uint8))
            if ends[-1:].sum() == len(characters):  # a vocabulary may lack a byte
                return ids, characters.cumsum()[ends - 1]
        lead, own = self._lead_of(text)
        ids, ends = self._encoded(lead + text)
        if ids[: len(own)].tolist() != own:
            return self._encoded(text)
        return ids[len(own) :], ends[len(own) :] - len(lead)

    def _encoded(self, text: str) -> tuple[Int64[ndarray, " token"], Int64[ndarray, " token"]]:
        with _encoding():
            encoding = self.backend.encode(text, add_special_tokens=False)
        offsets = np.fromiter(chain.from_iterable(encoding.offsets), np.int64)
        return np.array(encoding.ids, np.int64), offsets[1::2]

    def _lead_of(self, text: str) -> tuple[str, list[int]]:
        """What stands in for the text before it, and so takes the space that SentencePiece puts first; and its ids."""
        if not isinstance(text, Continuation) or self._words is not None:
            return "", []
        return self._leads[not text[:1].isspace()]

    @cached_property
    def _leads(self) -> list[tuple[str, list[int]]]:
        try:
            return [(lead, self._encoded(lead)[0].tolist()) for lead in ("a", "a\n")]
        except InputError:  # as one for DNA, it has no token for them
            return [("", [])] * 2

    @cached_property
    def _spelt_lead(self) -> str:
        return self.backend.decode(self._leads[0][1], skip_special_tokens=False)

    def decode(self, ids: Sequence[int]) -> str:
        """After a lead, since a first token may lose its leading space."""
        return self.backend.decode([*self._leads[0][1], *ids], skip_special_tokens=False).removeprefix(self._spelt_lead)

    @cached_property
    def _special(self) -> set[int]:
        return {self.end, *(number for number, each in self.backend.get_added_tokens_decoder().items() if each.special)}

    def is_special(self, token: int) -> bool:
        return token in self._special

    def byte_sizes(self) -> Int64[ndarray, " size"]:
        """Of the text that each id stands for. A special token stands for none."""
        sizes = np.zeros(self.size, np.int64)
        for token, number in self.backend.get_vocab().items():
            if number < self.size and not self.is_special(number):
                text = self.decode([number])
                # A part of a character is written with a letter for each byte, or as <0xE2>.
                is_part = "\ufffd" in text and "\ufffd" not in token
                sizes[number] = (1 if token.startswith("<0x") else len(token)) if is_part else len(text.encode())
        return sizes

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, "tokenizer.json": self.document, "end_of_text": self.end}

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "Subwords":
        with reading_stored(stored, "tokeniser"):
            found, plain = Subwords(stored["tokenizer.json"], stored["end_of_text"]), Bytes()
        return plain if found.size == plain.size and found.fingerprint == plain.fingerprint else found


class Bytes(Subwords):
    """Each byte is its own id, and 256 ends a text."""

    def __init__(self) -> None:
        backend = _byte_level(models.BPE({letter: byte for byte, letter in _LETTERS.items()}, []))
        backend.add_special_tokens([END_OF_TEXT])
        super().__init__(backend.to_str(), 256)

    def ids_of(self, texts: Sequence[str]) -> Sequence[Int[ndarray, " _token"]]:
        return [np.frombuffer(text.encode(), np.uint8) for text in texts]


def learnt_size(name: str) -> int | None:
    """The N of bpe:N."""
    if not name.startswith("bpe:") and name != "bpe":
        return None
    if not (found := re.fullmatch(r"bpe:(\d{1,9})", name)) or not FEWEST_TOKENS <= int(found[1]) <= MOST_TOKENS:
        raise ValueError(f"bpe: takes the number of tokens, from {FEWEST_TOKENS} to {MOST_TOKENS}, as in bpe:2048")
    return int(found[1])


def is_our_own(name: str) -> bool:
    """Whether the name and the training text say all about it."""
    return name == "bytes" or learnt_size(name) is not None


def settled_name(name: str) -> str:
    """A path is made absolute, for workers and later commands."""
    if is_our_own(name):
        return name
    location = name.removeprefix(PRETRAINED_PREFIX)
    if not location.strip():
        raise ValueError(f"it should be {FORMS}")
    is_on_hub = location != name and not location.startswith((".", "/", "~")) and not Path(location).is_dir()
    return name if is_on_hub else str(Path(location).expanduser().absolute())


def learn(text: Text, size: int) -> Subwords:
    """A byte-level BPE as GPT-2's, of at most `size` tokens with the end of a text."""

    def build(folder: Path) -> None:
        backend, alphabet = _byte_level(models.BPE()), list(_LETTERS.values())
        trainer = trainers.BpeTrainer(
            vocab_size=size, special_tokens=[END_OF_TEXT], initial_alphabet=alphabet, show_progress=False
        )
        sample = text.sample(min(max(_SAMPLE_BYTES, size * _BYTES_A_TOKEN), _LARGEST_SAMPLE))
        with progress(f"Learning {size:,} subwords", None):
            backend.train_from_iterator(_in_short_runs(sample), trainer)
        (folder / "tokenizer.json").write_text(backend.to_str(), encoding="utf-8")

    folder = text.prepared("bpe", size, build)
    return Subwords((folder / "tokenizer.json").read_text(encoding="utf-8"), 0)


def _in_short_runs(texts: Iterable[str]) -> Iterable[str]:
    run = re.compile(rf"(?<!\S)\S{{{_LONGEST_RUN + 1},}}")
    for text in texts:
        start = 0
        for found in run.finditer(text):
            for cut in range(found.start() + _LONGEST_RUN, found.end(), _LONGEST_RUN):
                yield text[start:cut]
                start = cut
        yield text[start:]


def _byte_level(model: models.BPE) -> tokenizers.Tokenizer:
    backend = tokenizers.Tokenizer(model)
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return backend
