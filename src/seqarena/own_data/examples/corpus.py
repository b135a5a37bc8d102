"""A user's running text, read and cut into splits."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from seqarena.core.registry import SPLITS
from seqarena.datasets.io.formats import FASTA, FASTA_SUFFIXES, known_format
from seqarena.datasets.text.vocabulary import Unit
from seqarena.own_data.config import ShareConfig
from seqarena.own_data.rules import tidied
from seqarena.own_data.tables.folders import SplitFiles, Stamp, split_files, stamp_of
from seqarena.own_data.tables.formats.fasta import open_fasta
from seqarena.own_data.tables.table import span_of, whole_text
from seqarena.utils.console import note
from seqarena.utils.errors import InputError

TEXT_SUFFIXES = {".txt", ".text", ".md", ".tokens", ".raw"}
_FEWEST_CHARACTERS = 100
_ENOUGH_SEQUENCES = 10  # to keep each within one split


class CuttingConfig(ShareConfig):
    unit: Unit = "character"
    """character, or word: whatever lies between spaces."""


def corpus_files(path: Path, fields: CuttingConfig) -> SplitFiles:
    if not path.is_dir():
        return {"train": (path,)}
    kinds = (split_files(path, suffixes, fields.strict) for suffixes in (TEXT_SUFFIXES, FASTA_SUFFIXES))
    if files := next(filter(None, kinds), None):
        return files
    raise InputError(f"The folder {path} has no files such as train.txt and test.txt. Name one file in it.")


def holds_fasta(files: SplitFiles, fields: CuttingConfig) -> bool:
    return fields.by_content and known_format(files["train"][0]) == FASTA


def load_corpus(path: Path, fields: CuttingConfig, files: SplitFiles | None = None) -> dict[str, str]:
    files = files or corpus_files(path, fields)
    return _load(path, fields, tuple(files.items()), stamp_of(file for parts in files.values() for file in parts))


@lru_cache(maxsize=2)
def _load(
    path: Path, fields: CuttingConfig, files: tuple[tuple[str, tuple[Path, ...]], ...], stamp: Stamp
) -> dict[str, str]:
    is_fasta = holds_fasta(dict(files), fields)

    def read(file: Path) -> str:
        if is_fasta:
            return "".join(f"{sequence}\n" for sequence in open_fasta(file).as_text("sequence"))
        return whole_text(file, keep_line_ends=True) if fields.strict else tidied(whole_text(file))

    texts = {split: "".join(map(read, parts)) for split, parts in files}
    lengths = [len(line) for text in texts.values() for line in text.split()] if is_fasta else []
    by_line = is_fasta and texts["train"].count("\n") >= _ENOUGH_SEQUENCES
    how = "in order" if len(texts) == 1 else "by file"
    if len(texts) == 2:
        held, parts = files[-1]
        texts["test"] = texts[held]
        texts["train"], texts["valid"] = _cut(texts["train"], [1 - fields.valid_share], by_line)
        how = f"with {_names(parts)} as the test split, and validation from training's end"
    elif len(texts) == 1:
        ends = [1 - fields.valid_share - fields.test_share, 1 - fields.test_share]
        texts = dict(zip(SPLITS, _cut(texts["train"], ends, by_line), strict=True))
    if sum(map(len, texts.values())) < _FEWEST_CHARACTERS or not all(text.strip() for text in texts.values()):
        raise InputError(f"{path} is too short to fill three splits. Give at least {_FEWEST_CHARACTERS} characters.")
    other = "word" if fields.unit == "character" else "character"
    what = f"running text, modelled by {fields.unit} (or --set task.unit={other})"
    if is_fasta:
        what = (
            f"{len(lengths):,} sequences of {span_of(lengths)} symbols, in FASTA. Each symbol is predicted from "
            "those before it (or classify them, with --set task.target=description)"
        )
    joined = "".join(f"\n  Read one after another: {_names(parts)}." for _, parts in files if len(parts) > 1)
    note(
        f"{path.name}: {what}.\n"
        f"  Split {how}: {len(texts['train']):,} characters to train on, {len(texts['valid']):,} to validate and "
        f"{len(texts['test']):,} to test.{joined}"
    )
    return texts


def _names(files: Sequence[Path]) -> str:
    names = [file.name for file in files]
    return ", ".join(names) if len(names) < 6 else f"the {len(names):,} files from {names[0]} to {names[-1]}"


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
