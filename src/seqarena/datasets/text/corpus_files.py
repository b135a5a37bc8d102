"""A corpus's files as blocks of text in one form, whatever their format.

A word is written " word" and a line end " \\n", as in the official PTB and WikiText files.
Character corpora are the characters themselves.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from seqarena.core.registry import SPLITS
from seqarena.datasets.io.parquet import is_parquet, read_strings
from seqarena.datasets.io.reading import BLOCK_BYTES, DataError, as_text, open_bytes, read_text, reading
from seqarena.datasets.text.vocabulary import END_OF_LINE, Unit

PERCENTS = {"train": (0, 90), "valid": (90, 95), "test": (95, 100)}
"""Of a corpus that is one file."""


@dataclass(frozen=True)
class Corpus:
    read: Callable[[Sequence[Path], str], Iterator[str]]
    unit: Unit
    start: str
    alphabet: str = ""
    """Characters that belong to the vocabulary even if a short training split lacks them."""
    is_spaced: bool = True
    """Whether single spaces part its words."""
    splits: tuple[str, ...] = SPLITS
    words: Callable[[Counter[str], Sequence[Path]], list[str]] | None = None
    """Where the vocabulary is not all of training's: picks it, by the counts or the files of the part `vocabulary`."""


def ptb_words(paths: Sequence[Path], split: str) -> Iterator[str]:
    yield normalise(lines_of(read_text(paths[0]).rstrip()))


def ptb_characters(paths: Sequence[Path], split: str) -> Iterator[str]:
    lines = [line.split() for line in lines_of(read_text(paths[0]).rstrip())]
    if not paths[0].name.startswith("ptb.char."):
        yield "".join(" ".join(words) + "\n" for words in lines)
        return
    for number, symbols in enumerate(lines, start=1):
        if sum(map(len, symbols)) != len(symbols):
            raise DataError(paths[0], f"line {number} is not single characters with spaces between them")
    yield "".join("".join(symbols) + "\n" for symbols in lines).replace("_", " ")


def wikitext(paths: Sequence[Path], split: str) -> Iterator[str]:
    if is_parquet(paths[0]):
        rows = read_strings(paths)  # a row is a line, and an empty row is a blank line
        yield from iter(lambda: normalise(islice(rows, 4096)), "")
        return
    with reading(paths[0]), open_bytes(paths[0]) as file:
        text = as_text(file)
        while lines := text.readlines(BLOCK_BYTES):
            yield normalise(lines)


def lines_of(text: str) -> list[str]:
    # Not splitlines, which also breaks at form feeds and other characters that other tools read as spaces.
    return text.split("\n") if text else []


def normalise(lines: Iterable[str]) -> str:
    return "".join([" ".join(["", *line.split(), "\n"]) for line in lines])


PTB_WORDS = Corpus(ptb_words, "word", END_OF_LINE)
PTB_CHARACTERS = Corpus(ptb_characters, "character", "\n")
WIKITEXT = Corpus(wikitext, "word", END_OF_LINE)
