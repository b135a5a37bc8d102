"""GLUE's nine tasks (Wang et al., 2019), from the official TSV files or Hugging Face's Parquet copies."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from seqarena.datasets.io.parquet import is_parquet, numbered_rows
from seqarena.datasets.io.reading import DataError, as_text, open_bytes, reading
from seqarena.datasets.store import DataStore
from seqarena.papers.sgconv.common.tsv import read_label, read_rows
from seqarena.tasks.text.base import Texts
from seqarena.utils.hashing import fingerprint

HIGHEST_SIMILARITY = 5.0

Row = tuple[int, Sequence[object]]
"""Its number, and its texts followed by its label, if it has one."""


@dataclass(frozen=True)
class Layout:
    columns: tuple[str, ...]
    """The texts, then the label."""
    labels: tuple[str, ...] = ("0", "1")
    """As the files and the server spell them, in Parquet's order. Empty for a number."""
    in_parquet: tuple[str, ...] = ("sentence1", "sentence2")


_ENTAILMENT = ("entailment", "not_entailment")
LAYOUTS = {
    "cola": Layout(("sentence", "label"), in_parquet=("sentence",)),
    "sst2": Layout(("sentence", "label"), in_parquet=("sentence",)),
    "mrpc": Layout(("#1 string", "#2 string", "quality")),
    "stsb": Layout(("sentence1", "sentence2", "score"), ()),
    "qqp": Layout(("question1", "question2", "is_duplicate"), in_parquet=("question1", "question2")),
    "mnli": Layout(
        ("sentence1", "sentence2", "gold_label"), ("entailment", "neutral", "contradiction"), ("premise", "hypothesis")
    ),
    "qnli": Layout(("question", "sentence", "label"), _ENTAILMENT, ("question", "sentence")),
    "rte": Layout(("sentence1", "sentence2", "label"), _ENTAILMENT),
    "wnli": Layout(("sentence1", "sentence2", "label")),
}
_COLA_HEADER = ("source", "label", "mark", "sentence")  # which its labelled files lack


def load_glue(store: DataStore, name: str) -> Texts:
    """A part, such as cola/dev, in the files' order. The labels of a `test` part are hidden, and stand as zeros."""
    task, part = name.split("/")
    files, layout, labelled = store.locate("glue", name), LAYOUTS[task], not part.startswith("test")
    path, count = files.paths[0], len(layout.in_parquet)
    found: Iterator[Row]
    if is_parquet(path):
        found = numbered_rows(files.paths, *layout.in_parquet, *["label"] * labelled)
    elif len(files.paths) == 2:
        found = _from_mrpc_corpus(path, files.paths[1], part)
    else:
        found = _from_table(path, layout.columns[: count + labelled], _COLA_HEADER if task == "cola" else ())
    rows, labels = [], []
    for number, fields in found:
        if not all(isinstance(text, str) for text in fields[:count]):
            raise DataError(path, f"row {number:,} has no text")
        rows.append(tuple(str(text).strip() for text in fields[:count]))
        labels.append(_label(path, number, str(fields[-1]).strip(), layout) if labelled else 0)
    if not rows:
        raise DataError(path, "it holds no examples")
    if not all(any(row[side] for row in rows) for side in range(count)):  # single empty texts do occur
        raise DataError(path, "one of its columns of text is empty")
    targets = np.array(labels, np.int64) if layout.labels else np.array(labels, np.float32)[:, None]
    return Texts(rows, targets, files.provenance(fingerprint("\n".join(map("\t".join, rows)), targets), len(rows)))


def _label(path: Path, number: int, text: str, layout: Layout) -> float:
    if layout.labels and (is_parquet(path) or layout.labels[0].isdigit()):
        return read_label(path, number, text, len(layout.labels))
    try:
        value = layout.labels.index(text.lower()) if layout.labels else float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value <= HIGHEST_SIMILARITY:
        expected = f"one of {', '.join(layout.labels)}" if layout.labels else "a number from 0 to 5"
        raise DataError(path, f"line {number:,} has the label '{text[:20]}', not {expected}")
    return value


def _from_table(path: Path, wanted: Sequence[str], implied_header: Sequence[str] = ()) -> Iterator[Row]:
    with reading(path), open_bytes(path) as file:
        first = next((line for line in as_text(file) if not line.isspace()), "")
    if not first:
        raise DataError(path, "it is empty")
    header: Sequence[str] = [name.strip(' "').lower() for name in first.rstrip().split("\t")]
    has_header = set(wanted) <= set(header)
    if not has_header:
        if len(header) != len(implied_header):
            lacking = next(name for name in wanted if name not in header)
            raise DataError(path, f"its first line names no tab-separated column '{lacking}'")
        header = implied_header
    places, lines = [header.index(name) for name in wanted], read_rows(path, header)
    if has_header:
        next(lines)
    return ((number, [fields[place] for place in places]) for number, fields in lines)


def _from_mrpc_corpus(corpus: Path, dev_ids: Path, part: str) -> Iterator[Row]:
    """MRPC's development set is the pairs of the corpus's training file that a list names."""
    held = {tuple(name.strip() for name in fields) for _, fields in read_rows(dev_ids, ("id", "id"))}
    for number, fields in _from_table(corpus, ("#1 id", "#2 id", *LAYOUTS["mrpc"].columns)):
        if (tuple(fields[:2]) in held) == (part == "dev"):
            yield number, fields[2:]
