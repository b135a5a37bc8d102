"""Writes a trained model's predictions in the form that `score` reads."""

from collections.abc import Iterator
from copy import copy
from pathlib import Path

import torch

from seqarena.core.signature import Bits, Classes, Vectors
from seqarena.own_data.export.eval_split import EvalSplit
from seqarena.own_data.export.examples import id_columns, target_column
from seqarena.own_data.export.writing import Columns, require_destination, write_examples
from seqarena.study.trained.evaluation import Trained
from seqarena.tasks.text.language_modelling import LanguageModelling
from seqarena.training.evaluator import Evaluator
from seqarena.training.runtime.devices import reseed
from seqarena.utils.console import note


def save_predictions(trained: Trained, path: Path, overwrite: bool) -> None:
    require_destination(path, trained.plan.task.resources.path, overwrite)  # again, since a file may have come
    eval_split = EvalSplit(trained.plan.task, trained.plan.scope.split, trained.plan.scope.limit)
    count = write_examples(path, _predictions(trained, eval_split), classes=eval_split.classes)
    note(f"Saved {count:,} predictions in {path}")


def _size_columns(eval_split: EvalSplit, name: str) -> tuple[str, ...]:
    """None where the tokens do not spell the text out: their losses alone would give too few bits per byte."""
    task = eval_split.task
    whole = eval_split.is_stream and isinstance(task, LanguageModelling) and task.tokens_spell_out(name)
    return ("words", "characters", "bytes") if whole else ()


def _predictions(trained: Trained, eval_split: EvalSplit) -> Iterator[Columns]:
    predictor, targets, asking = trained.predictor(), eval_split.task.signature.targets, copy(eval_split.task)
    evaluator = Evaluator(asking, predictor, trained.device, trained.plan.recipe.batch_size)
    reseed(trained.device, trained.source.record.spec.seed if trained.source else 0, 0)  # as when it was scored
    for name in eval_split.sets:
        state, sizes = None, _size_columns(eval_split, name)
        for part in eval_split.batches(name, "predicting", evaluator.batch_size):
            batch = part.batch
            # Every class's score at every position, or every word's, would be far too much.
            whole = isinstance(targets, Classes) and part.single
            vars(asking).update(reads_outputs=whole or isinstance(targets, Bits))
            with torch.no_grad():
                scored, state = evaluator.judge(batch, state)
            columns = {} if scored.answers is None else {"prediction": eval_split.decode(batch, scored.answers)}
            if scored.outputs is not None:
                columns["logits" if whole else "probabilities"] = scored.outputs
            if not (whole or isinstance(targets, Vectors)):
                columns["log_probability"] = -scored.loss
            columns |= {key: batch.facts[key] for key in sizes}
            own = {key: part.by_example(values) for key, values in columns.items()}
            yield id_columns(eval_split, name, part) | own | target_column(eval_split, part)
