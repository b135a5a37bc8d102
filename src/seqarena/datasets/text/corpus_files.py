"""Each corpus's files as blocks of text in one form, whatever their format.

A word is written " word" and a line end " \\n", as in the official PTB and WikiText files.
Character corpora are the characters themselves.
"""

import re
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path, PurePosixPath

from seqarena.datasets.io.parquet import is_parquet, read_strings
from seqarena.datasets.io.reading import BLOCK_BYTES, DataError, as_text, open_bytes, read_text, reading

TEXT8_ALPHABET = " abcdefghijklmnopqrstuvwxyz"
_TEXT8_PERCENT = {"train": (0, 90), "valid": (90, 95), "test": (95, 100)}


def ptb_words(paths: Sequence[Path], split: str) -> Iterator[str]:
    yield _normalise(_lines(read_text(paths[0]).rstrip()))


def ptb_characters(paths: Sequence[Path], split: str) -> Iterator[str]:
    lines = [line.split() for line in _lines(read_text(paths[0]).rstrip())]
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
        yield from iter(lambda: _normalise(islice(rows, 4096)), "")
        return
    with reading(paths[0]), open_bytes(paths[0]) as file:
        text = as_text(file)
        while lines := text.readlines(BLOCK_BYTES):
            yield _normalise(lines)


def text8(paths: Sequence[Path], split: str) -> Iterator[str]:
    if is_parquet(paths[0]):
        text = "".join(read_strings(paths))
        start, stop = 0, len(text)
    else:
        text = re.sub(r"\n\s*\Z", "", read_text(paths[0]))  # editors add line ends; the corpus has none
        start, stop = (len(text) * percent // 100 for percent in _TEXT8_PERCENT[split])
    if stray := re.search(f"[^{TEXT8_ALPHABET}]", text):
        cause = f"character {stray.end():,} is {stray.group()!r}, and text8 has only spaces and the letters a to z"
        raise DataError(paths[0], cause)
    for position in range(start, stop, BLOCK_BYTES):
        yield text[position : min(position + BLOCK_BYTES, stop)]


def novels(paths: Sequence[Path], split: str) -> Iterator[str]:
    """One block for each of LAMBADA's training novels, in the order of their names where they have names."""
    if is_parquet(paths[0]):
        texts: Iterable[str] = read_strings(paths, rows=8)
    elif paths[0].is_dir():
        names = sorted(path.relative_to(paths[0]).as_posix() for path in paths[0].rglob("*.txt"))
        texts = (read_text(paths[0] / name) for name in names if _is_novel(name))
    else:
        texts = _novels_in_tar(paths[0])
    for text in texts:
        yield _normalise(_lines(text.strip()))  # the Parquet copy strips each novel, so all forms do


def _novels_in_tar(path: Path) -> Iterator[str]:
    with reading(path), tarfile.open(path) as tar:
        for member in sorted(tar.getmembers(), key=lambda member: member.name):
            if member.isfile() and _is_novel(member.name) and (content := tar.extractfile(member)):
                with reading(f"{member.name} in {path}"):
                    yield as_text(content).read()


def _is_novel(name: str) -> bool:
    return name.endswith(".txt") and not PurePosixPath(name).name.startswith(".")  # macOS adds ._NAME.txt


def _lines(text: str) -> list[str]:
    # Not splitlines, which also breaks at form feeds and other characters that other tools read as spaces.
    return text.split("\n") if text else []


def _normalise(lines: Iterable[str]) -> str:
    return "".join([" ".join(["", *line.split(), "\n"]) for line in lines])
