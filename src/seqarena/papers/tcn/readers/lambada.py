"""LAMBADA (Paperno et al., 2016): its novels, and its passages as released or as OpenAI prepared them."""

import json
import tarfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from seqarena.core.provenance import Provenance
from seqarena.datasets.io.parquet import is_parquet, read_strings
from seqarena.datasets.io.reading import DataError, as_text, read_text, reading
from seqarena.datasets.store import DataStore
from seqarena.datasets.text.corpora import CorpusSplit
from seqarena.datasets.text.corpus_files import Corpus, lines_of, normalise
from seqarena.datasets.text.vocabulary import END_OF_LINE, UNKNOWN
from seqarena.utils.hashing import fingerprint

WORDS = 112_745  # the size of the release's word list, by its README


@dataclass(frozen=True)
class Passages:
    texts: list[str] = field(repr=False)
    """Whole passages. The target is what follows the last space."""
    provenance: Provenance


def load_passages(store: DataStore, name: str, split: str) -> Passages:
    """`name` is lambada or lambada-openai."""
    files = store.locate(name, split)
    (path,) = files.paths
    lines = read_strings([path]) if is_parquet(path) else read_text(path).split("\n")
    texts = [_passage(path, number, line) for number, line in enumerate(lines, start=1) if line.strip()]
    if not texts:
        raise DataError(path, "it has no passages")
    return Passages(texts, files.provenance(fingerprint(*texts), len(texts)))


def open_lambada(store: DataStore, split: str) -> CorpusSplit | Passages:
    return CorpusSplit(store, "lambada", split) if split == "train" else load_passages(store, "lambada", split)


def open_openai(store: DataStore, split: str) -> Passages:
    return load_passages(store, "lambada-openai", split)


def _passage(path: Path, number: int, line: str) -> str:
    text = line.strip()
    if path.suffix == ".jsonl":
        try:
            text = json.loads(line)["text"]
            text.encode()  # fails unless it is a string of whole characters
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DataError(path, f'line {number} is not a JSON object with a "text"') from error
    context, _, target = text.rpartition(" ")
    if not (context and target):
        raise DataError(path, f"line {number} is not a context, a space and a last word")
    return text


def _novels(paths: Sequence[Path], split: str) -> Iterator[str]:
    """One block for each training novel, in the order of their names where they have names."""
    if is_parquet(paths[0]):
        texts: Iterable[str] = read_strings(paths, rows=8)
    elif paths[0].is_dir():
        names = sorted(path.relative_to(paths[0]).as_posix() for path in paths[0].rglob("*.txt"))
        texts = (read_text(paths[0] / name) for name in names if _is_novel(name))
    else:
        texts = _novels_in_tar(paths[0])
    for text in texts:
        yield normalise(lines_of(text.strip()))  # the Parquet copy strips each novel, so all forms do


def _novels_in_tar(path: Path) -> Iterator[str]:
    with reading(path), tarfile.open(path) as tar:
        for member in sorted(tar.getmembers(), key=lambda member: member.name):
            if member.isfile() and _is_novel(member.name) and (content := tar.extractfile(member)):
                with reading(f"{member.name} in {path}"):
                    yield as_text(content).read()


def _is_novel(name: str) -> bool:
    return name.endswith(".txt") and not PurePosixPath(name).name.startswith(".")  # macOS adds ._NAME.txt


def _words(counts: Counter[str], word_list: Sequence[Path]) -> list[str]:
    """The release's list has a word on each line, perhaps with a tab and its count. Without it, the most frequent."""
    if not word_list:
        return sorted(counts.keys() - {END_OF_LINE, UNKNOWN}, key=lambda word: (-counts[word], word))[:WORDS]
    words = [fields[0] for line in read_text(word_list[0]).split("\n") if (fields := line.split())]
    if not words:
        raise DataError(word_list[0], "it lists no words")
    return words


NOVELS = Corpus(_novels, "word", END_OF_LINE, splits=("train",), words=_words)
