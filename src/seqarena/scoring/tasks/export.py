"""A task's split, with inputs and targets, for a model that is trained elsewhere."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from seqarena.core.signature import Bits, Tokens
from seqarena.scoring.tasks.eval_split import Exam, Part
from seqarena.scoring.tasks.writing import Columns, write_examples
from seqarena.tasks.base import in_order
from seqarena.tasks.custom.base import OwnTask
from seqarena.tasks.text.base import TextTask
from seqarena.tasks.text.lambada import Lambada
from seqarena.tasks.text.language_modelling import LanguageModelling

_TOKENS_AT_ONCE = 65_536


def export_split(exam: Exam, path: Path) -> dict[str, Any]:
    task, signature = exam.task, exam.task.signature
    tables: dict[str, Any] = {"classes": exam.classes} if exam.classes else {}
    vocabulary = task.fitted().get(task.fits) if isinstance(signature.inputs, Tokens) else None
    if isinstance(vocabulary, dict) and "tokens" in vocabulary:
        tables["vocabulary"] = vocabulary["tokens"]
    parts = _stream(exam) if exam.is_stream else _examples(exam)
    count = write_examples(path, parts, tables)
    return {
        "path": str(path.absolute()),
        "split": exam.split,
        "count": count,
        "sets": list(exam.sets),
        "data": task.provenance(exam.split).model_dump(),
        "protocol": task.protocol(),
        "metrics": [metric.name for metric in task.metrics],
        "inputs": {"kind": type(signature.inputs).__name__.lower(), "size": signature.inputs.size},
        "targets": {"kind": type(signature.targets).__name__.lower(), "size": signature.targets.size},
        "causal": signature.next_step,
        "classes": exam.classes,
    }


def _stream(exam: Exam) -> Iterator[Columns]:
    """A row for each token, in the order of the text. Its input is the token before."""
    task = exam.task
    assert isinstance(task, LanguageModelling)
    stream = task.stream(exam.split)
    spellings = np.array([task.lexicon.decode([index]) for index in range(task.lexicon.size)], dtype=object)
    for places in in_order(len(stream.ids), _TOKENS_AT_ONCE, exam.limit):
        targets = stream.ids[places].astype(np.int64)
        inputs = np.where(places > 0, stream.ids[places - 1].astype(np.int64), task.lexicon.start)
        yield {
            "id": exam.ids(exam.split, places),
            "input": inputs,
            "target": targets,
            "text": spellings[targets].tolist(),
        }


def _examples(exam: Exam) -> Iterator[Columns]:
    for name in exam.sets:
        for part in exam.parts(name, "exporting"):
            yield identify(exam, name, part) | _inputs(exam, name, part) | targets_of(exam, part)


def identify(exam: Exam, name: str, part: Part) -> dict[str, Any]:
    return {"id": exam.ids(name, part.numbers)} | ({"set": [name] * len(part.numbers)} if len(exam.sets) > 1 else {})


def targets_of(exam: Exam, part: Part) -> dict[str, Any]:
    batch = part.batch
    targets = batch.targets.astype(np.int8) if isinstance(exam.task.signature.targets, Bits) else batch.targets
    return {"target": part.by_example(exam.spelt(batch, targets, are_targets=True), exam.is_single(batch))}


def _inputs(exam: Exam, name: str, part: Part) -> dict[str, Any]:
    batch, task = part.batch, exam.task
    lengths = np.full(len(batch.inputs), batch.inputs.shape[1]) if batch.lengths is None else batch.lengths
    kept = np.arange(len(lengths)) if batch.scored is None else np.flatnonzero(batch.scored.any(axis=1))

    def unpadded(array: Any) -> list[Any]:
        return [array[row, : lengths[row]] for row in kept]

    rows = task.as_given(name, part.numbers) if isinstance(task, OwnTask) else unpadded(batch.inputs)
    columns: dict[str, Any] = {"input": rows[::2], "input_2": rows[1::2]} if task.signature.paired else {"input": rows}
    if batch.segments is not None:
        columns["segments"] = unpadded(batch.segments)
    if batch.scored is not None:
        columns["positions"] = part.by_example(batch.places[1], single=False)
    if isinstance(task, TextTask) and batch.ids is not None:
        sides = zip(*(task.texts(name).rows[number] for number in part.numbers.tolist()), strict=True)
        columns |= dict(zip(("text", "text_2"), map(list, sides), strict=False))
    if isinstance(task, Lambada):
        columns["text"] = [task.passages(name).texts[number] for number in part.numbers.tolist()]
    return columns
