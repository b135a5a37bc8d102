"""A task written in Python: a function or class that takes a split's name and gives (input, target) pairs."""

import inspect
import json
import random
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Shaped
from numpy import ndarray
from pydantic import create_model

from seqarena.core.batch import Batch
from seqarena.core.console import note
from seqarena.core.errors import InputError, SeqarenaError
from seqarena.core.plugins import Plugin, blame, field_for
from seqarena.core.registry import SPLITS
from seqarena.core.settings import Settings
from seqarena.core.signature import Signature, Tokens, Vectors
from seqarena.datasets.own.table import listed
from seqarena.tasks.indexed import Indices
from seqarena.tasks.own.examples import Sequences
from seqarena.tasks.own.labelled import WholeSequences
from seqarena.tasks.own.pairs import CONTRACT, UNSCORED, Pair, gather

MAX_EXAMPLES = 2_000_000


class WrittenTask(WholeSequences[Settings]):
    """Inputs reach the model as they are given."""

    plugin: ClassVar[Plugin]
    fits: ClassVar[str] = "written"

    @cached_property
    def data(self) -> Sequences:
        # A default that could not be recorded stays in force until it is set.
        given = {
            k: v for k, v in self.settings if v is not None or type(self.settings).model_fields[k].default is not None
        }
        return _load(self.plugin, json.dumps(given, sort_keys=True))

    @property
    def signature(self) -> Signature:
        values, per_step = self.data.values, self.data.per_step
        inputs = Tokens(int(values.max()) + 1) if values.ndim == 1 else Vectors(values.shape[1])
        causal = bool(getattr(self.plugin.target, "causal", per_step))
        return Signature(inputs, self.goal.kind, self.max_length, causal, causal and per_step, pooled=not per_step)

    def encoded(self, values: Shaped[ndarray, "step ..."]) -> Shaped[ndarray, "step ..."]:
        return values

    def _at_steps(self, sequences: Indices) -> Shaped[ndarray, "step ..."]:
        lengths = self.data.lengths[sequences]
        shifts = self.data.starts[sequences] - (np.cumsum(lengths) - lengths)
        return self.data.targets[np.repeat(shifts, lengths) + np.arange(lengths.sum())]

    def targets_of(self, sequences: Indices) -> Shaped[ndarray, "target ..."]:
        if not self.data.per_step:
            return super().targets_of(sequences)
        targets = self._at_steps(sequences)
        return targets[targets != UNSCORED] if self.data.classes else targets

    def with_targets(
        self, inputs: Shaped[ndarray, "batch length ..."], lengths: Indices | None, sequences: Indices
    ) -> Batch:
        if not self.data.per_step:
            return super().with_targets(inputs, lengths, sequences)
        scored = np.arange(inputs.shape[1]) < self.data.lengths[sequences, None]
        if self.data.classes:
            scored[scored] = self._at_steps(sequences) != UNSCORED
        return self.goal.complete(Batch(inputs, self.targets_of(sequences), scored, lengths))

    def fitted(self) -> dict[str, Any]:
        return {self.fits: self.plugin.name} | self.goal.fitted()

    def protocol(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json")


def task_from(plugin: Plugin) -> type[WrittenTask]:
    """Its keyword arguments become its fields."""
    try:
        parameters = inspect.signature(plugin.target).parameters.values()
    except (TypeError, ValueError):
        raise InputError(f"{plugin.name} is not a function or a class. {CONTRACT}") from None
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    if not named or named[0].name == "width":
        raise InputError(f"{plugin.name} takes no split. {CONTRACT}")
    if clash := next((p.name for p in named[1:] if p.name.startswith("_") or hasattr(Settings, p.name)), None):
        raise InputError(f"{plugin.name} has an argument called '{clash}', a name that seqarena uses. Rename it.")
    own: dict[str, Any] = {parameter.name: field_for(parameter) for parameter in named[1:]}
    fields = create_model("TaskFields", __base__=Settings, **own)
    return type("WrittenTask", (WrittenTask,), {"plugin": plugin, "Fields": fields})


@lru_cache(maxsize=4)
def _load(plugin: Plugin, fields: str) -> Sequences:
    """Once, so that every model meets the same examples."""
    states = random.getstate(), np.random.get_state()
    try:
        data = gather(plugin.name, (pair for split in SPLITS for pair in _pairs(plugin, split, json.loads(fields))))
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
    inputs = "tokens" if data.values.ndim == 1 else f"{data.values.shape[1]:,} numbers a step"
    goal = (
        f"classification, with {len(data.classes):,} labels ({listed(data.classes, 6)})"
        if data.classes
        else "regression"
    )
    note(
        f"{plugin.name}: sequences of up to {data.lengths.max():,} steps. Inputs: {inputs}.\n"
        f"  Goal: {goal}, of each {'step' if data.per_step else 'sequence'}.\n  {data.splits.describe('sequences')}"
    )
    return data


def _pairs(plugin: Plugin, split: str, fields: dict[str, Any]) -> Iterator[Pair]:
    plugin.activate()
    random.seed(split)  # for code that draws from the global generators
    np.random.seed(SPLITS.index(split))
    count = 0
    try:
        made = plugin.target(split, **fields)
        indexed = hasattr(made, "__len__") and not hasattr(made, "__iter__")  # as a PyTorch Dataset is
        for count, pair in enumerate((made[index] for index in range(len(made))) if indexed else made, 1):
            if count > MAX_EXAMPLES:
                raise InputError(
                    f"{plugin.name} gives more than {MAX_EXAMPLES:,} {split} examples, the limit. Make it stop."
                )
            if not isinstance(pair, Sequence) or len(pair) != 2:
                raise InputError(
                    f"{plugin.name} gave a {type(pair).__name__} as its {split} example {count:,}. {CONTRACT}"
                )
            yield Pair(split, count, np.array(_plain(pair[0])), np.array(_plain(pair[1])))
    except SeqarenaError:
        raise
    except Exception as error:
        raise InputError(f"{plugin.name} failed on the {split} split ({blame(error)}). {CONTRACT}") from error
    if not count:
        raise InputError(f"{plugin.name} gave no {split} examples. {CONTRACT}")


def _plain(value: Any) -> Any:
    return value.detach().cpu().numpy() if hasattr(value, "detach") else value
