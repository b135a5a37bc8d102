"""LAMBADA's passages (Paperno et al., 2016), as released or as OpenAI prepared them."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from seqarena.core.provenance import Provenance
from seqarena.datasets.io.parquet import is_parquet, read_strings
from seqarena.datasets.io.reading import DataError, read_text
from seqarena.datasets.store import DataStore
from seqarena.utils.errors import unknown_name
from seqarena.utils.hashing import fingerprint

SPLITS = {"lambada": ("valid", "test"), "lambada-openai": ("test",)}


@dataclass(frozen=True)
class Passages:
    texts: list[str] = field(repr=False)
    """Whole passages. The target is what follows the last space."""
    provenance: Provenance


def load_passages(store: DataStore, name: Literal["lambada", "lambada-openai"], split: str) -> Passages:
    if split not in SPLITS[name]:
        raise unknown_name(f"split of {name}'s passages", split, SPLITS[name])
    files = store.locate(name, split)
    (path,) = files.paths
    lines = read_strings([path]) if is_parquet(path) else read_text(path).split("\n")
    texts = [_passage(path, number, line) for number, line in enumerate(lines, start=1) if line.strip()]
    if not texts:
        raise DataError(path, "it has no passages")
    return Passages(texts, files.provenance(fingerprint(*texts), len(texts)))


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
