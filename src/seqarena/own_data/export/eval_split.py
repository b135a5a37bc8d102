"""A task's split as outside models meet it: its sets, and their examples under stable ids."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Int64, Shaped
from numpy import ndarray

from seqarena.core.batch import Batch
from seqarena.core.overrides import user_overrides
from seqarena.core.signature import Classes, Vectors
from seqarena.core.task import Task
from seqarena.metrics.regression import in_own_units
from seqarena.own_data.options import SplitOptions
from seqarena.own_data.splits.splitting import WITH_COPIES
from seqarena.presets.library import DEFAULT_PRESET
from seqarena.study.open_task import open_task
from seqarena.study.request import EvalConfig
from seqarena.tasks.resolve import FoundTask, TaskName
from seqarena.tasks.text.language_modelling import LanguageModelling
from seqarena.utils.console import progress
from seqarena.utils.hashing import fingerprint

BATCH_SIZE = 64


@dataclass(frozen=True)
class EvalBatch:
    """A batch as examples, each with one target or more."""

    batch: Batch
    indices: Int64[ndarray, " example"]
    sizes: Int64[ndarray, " example"]
    single: bool
    """Whether an example's target stands alone, and not in a list."""

    def by_example(self, values: Shaped[ndarray, "target ..."]) -> Any:
        return values if self.single else np.split(values, np.cumsum(self.sizes)[:-1])


@dataclass(frozen=True)
class EvalSplit:
    task: Task[Any]
    split: str
    limit: int | None

    @cached_property
    def is_stream(self) -> bool:
        """Whether each token of a running text is an example."""
        return isinstance(self.task, LanguageModelling) and not self.task.passage_texts(self.split)

    @cached_property
    def sets(self) -> Sequence[str]:
        """Less those that score the same targets again: with a shorter context, or beside copies of training's."""
        names = (self.split,) if self.is_stream else self.task.eval_sets(self.split, self.limit)
        return [name for name in names if not name.endswith(WITH_COPIES)]

    @cached_property
    def id_hash(self) -> str:
        """Part of every id, so that predictions for other data or other settings cannot be scored by mistake."""
        # Renaming a task's class would change the ids in users' files.
        protocol = json.dumps(self.task.protocol(), sort_keys=True)
        if isinstance(self.task, LanguageModelling) and self.task.reads_subwords and not self.task.resources.tokenizer:
            protocol += repr(self.task.lexicon.key)
        return fingerprint(type(self.task).__name__, self.task.provenance(self.split).fingerprint, protocol)[:6]

    def ids(self, name: str, indices: Int64[ndarray, " example"]) -> list[str]:
        return [f"{name}:{self.id_hash}:{number}" for number in indices.tolist()]

    @cached_property
    def classes(self) -> list[str]:
        """The labels' names, where they have any."""
        targets = self.task.signature.targets
        named = [names[0] for names in targets.names] if isinstance(targets, Classes) else []
        return named or list(getattr(self.task, "classes", ()))

    @cached_property
    def names_labels(self) -> bool:
        """A user's own labels stay as typed; a benchmark's are numbers."""
        numbered = self.classes == [str(number) for number in range(len(self.classes))]
        return not numbered and self.task.provenance(self.split).origin == "own"

    def decode(
        self, batch: Batch, values: Shaped[ndarray, "target ..."], are_targets: bool = False
    ) -> Shaped[ndarray, "target ..."]:
        """Targets or predictions, as files hold them."""
        if isinstance(self.task.signature.targets, Vectors):
            own = batch.facts.get("given", values) if are_targets else in_own_units(batch, values)
            return own[:, 0] if own.shape[1] == 1 else own
        return np.array(self.classes)[values] if self.names_labels else values

    def batches(self, name: str, activity: str, batch_size: int = BATCH_SIZE) -> Iterator[EvalBatch]:
        seen, size = 0, self.task.size(name)
        with progress(f"{activity} {name}", min(size, self.limit or size)) as bar:
            for batch in self.task.eval_batches(name, batch_size, self.limit):
                ids = batch.ids_after(seen)
                starts = np.flatnonzero(np.diff(ids, prepend=-1))
                single = self.is_stream or batch.scored is None
                yield EvalBatch(batch, ids[starts], np.diff(starts, append=len(ids)), single)
                seen += batch.examples
                bar.advance(self.task.examples_in(batch))


def open_split(name: TaskName, options: SplitOptions, **fields: Any) -> tuple[FoundTask, EvalSplit]:
    """`fields` of the task override the user's."""
    scope = EvalConfig.of(options.data_dir, options.split, options.limit)
    asked = user_overrides(None, options.set) | {f"task.{field}": value for field, value in fields.items()}
    layers = [user_overrides(options.config, None), asked]
    found, task = open_task(name, options.preset or DEFAULT_PRESET, layers, scope.data_dir)
    task.provenance(scope.split)
    return found, EvalSplit(task, scope.split, options.limit)
