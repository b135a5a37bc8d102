"""A task's split, with inputs and targets, for a model that is trained elsewhere."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from seqarena.core.signature import Bits, Tokens
from seqarena.own_data.export.eval_split import EvalBatch, EvalSplit
from seqarena.own_data.export.writing import Columns, write_examples
from seqarena.own_data.tasks.base import OwnTask
from seqarena.tasks.base import in_order
from seqarena.tasks.text.base import TextTask
from seqarena.tasks.text.language_modelling import LanguageModelling

_TOKENS_AT_ONCE = 65_536


def export_split(eval_split: EvalSplit, path: Path) -> dict[str, Any]:
    task, signature = eval_split.task, eval_split.task.signature
    vocabulary = task.fitted().get(task.fits) if isinstance(signature.inputs, Tokens) else None
    tokens = vocabulary.get("tokens") if isinstance(vocabulary, dict) else None
    parts = _stream(eval_split) if eval_split.is_stream else _examples(eval_split)
    count = write_examples(path, parts, classes=eval_split.classes, vocabulary=tokens)
    return {
        "path": str(path.absolute()),
        "split": eval_split.split,
        "count": count,
        "sets": list(eval_split.sets),
        "data": task.provenance(eval_split.split).model_dump(),
        "protocol": task.protocol(),
        "metrics": [metric.name for metric in task.metrics],
        "inputs": {"kind": type(signature.inputs).__name__.lower(), "size": signature.inputs.size},
        "targets": {"kind": type(signature.targets).__name__.lower(), "size": signature.targets.size},
        "causal": signature.next_step,
        "classes": eval_split.classes,
    }


def _stream(eval_split: EvalSplit) -> Iterator[Columns]:
    """A row for each token, in the order of the text. Its input is the token before."""
    task = eval_split.task
    assert isinstance(task, LanguageModelling)
    stream = task.stream(eval_split.split)
    spellings = np.array([task.lexicon.decode([index]) for index in range(task.lexicon.size)], dtype=object)
    for positions in in_order(len(stream.ids), _TOKENS_AT_ONCE, eval_split.limit):
        targets = stream.ids[positions].astype(np.int64)
        inputs = task.inputs_at(stream, positions)
        yield {
            "id": eval_split.ids(eval_split.split, positions),
            "input": inputs,
            "target": targets,
            "text": spellings[targets].tolist(),
        }


def _examples(eval_split: EvalSplit) -> Iterator[Columns]:
    for name in eval_split.sets:
        for part in eval_split.batches(name, "exporting"):
            yield id_columns(eval_split, name, part) | _inputs(eval_split, name, part) | target_column(eval_split, part)


def id_columns(eval_split: EvalSplit, name: str, part: EvalBatch) -> dict[str, Any]:
    sets = {"set": [name] * len(part.indices)} if len(eval_split.sets) > 1 else {}
    return {"id": eval_split.ids(name, part.indices)} | sets


def target_column(eval_split: EvalSplit, part: EvalBatch) -> dict[str, Any]:
    batch = part.batch
    targets = batch.targets.astype(np.int8) if isinstance(eval_split.task.signature.targets, Bits) else batch.targets
    column = part.by_example(eval_split.decode(batch, targets, are_targets=True))
    return {"target": column} | ({"target_known": batch.facts["known"]} if "known" in batch.facts else {})


def _inputs(eval_split: EvalSplit, name: str, part: EvalBatch) -> dict[str, Any]:
    batch, task = part.batch, eval_split.task
    lengths = np.full(len(batch.inputs), batch.inputs.shape[1]) if batch.lengths is None else batch.lengths
    kept = np.arange(len(lengths)) if batch.scored is None else np.flatnonzero(batch.scored.any(axis=1))

    def unpadded(array: Any) -> list[Any]:
        return [array[row, : lengths[row]] for row in kept]

    rows = task.as_given(name, part.indices) if isinstance(task, OwnTask) else unpadded(batch.inputs)
    columns: dict[str, Any] = {"input": rows[::2], "input_2": rows[1::2]} if task.signature.paired else {"input": rows}
    if batch.segments is not None:
        columns["segments"] = unpadded(batch.segments)
    if batch.scored is not None:
        columns["positions"] = part.by_example(batch.places[1])
    if isinstance(task, TextTask) and batch.ids is not None:
        sides = zip(*(task.examples(name).rows[number] for number in part.indices.tolist()), strict=True)
        columns |= dict(zip(("text", "text_2"), map(list, sides), strict=False))
    if isinstance(task, LanguageModelling):
        columns["text"] = [task.passage_texts(name)[number] for number in part.indices.tolist()]
    return columns
