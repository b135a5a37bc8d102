"""A task written in Python: a function or class that takes a split's name and gives (input, target) pairs."""

import inspect
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Bool, Shaped
from numpy import ndarray

from seqarena.core.batch import Batch
from seqarena.core.config import Config, derived_config
from seqarena.core.provenance import Provenance
from seqarena.core.signature import Signature, Tokens, Vectors
from seqarena.own_data.examples.dataset import Sequences
from seqarena.own_data.examples.python import CONTRACT, UNSCORED, load_examples
from seqarena.own_data.rules import RULES, Rules
from seqarena.own_data.splits.splitting import Splits
from seqarena.own_data.tables.cells.column import places_in
from seqarena.own_data.tasks.base import FromDataset, Numbers
from seqarena.own_data.tasks.sequence_labels import WholeSequences
from seqarena.plugins.loading import Plugin, field_for
from seqarena.tasks.base import Indices
from seqarena.tasks.lengths import TestLengthsConfig, rows_at, sets_by_length, without_empty_lengths
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint


class PythonTask(WholeSequences[Config]):
    """Inputs reach the model as they are given."""

    plugin: ClassVar[Plugin]
    fits: ClassVar[str] = "written"
    loaded: ClassVar[list[tuple[tuple[Config, Rules], Sequences]]]
    """Lasts for one look-up only, since the function may read files that change."""

    def load(self) -> Sequences:
        key = self.settings, self._rules
        if not (self.loaded and self.loaded[0][0] == key):
            # A default that could not be recorded stays in force until it is set.
            fields = type(self.settings).model_fields
            given = {k: v for k, v in self.settings if v is not None or fields[k].default is not None}
            if isinstance(self.settings, TestLengthsConfig):
                del given["test_lengths"]
            if self.test_lengths and type(given.get("length")) is not int:
                raise InputError(
                    f"task.test_lengths needs {self.plugin.name} to have an argument `length` that is a whole number, "
                    "as in def examples(split, length=20). Give it one, or leave the field out."
                )
            self.loaded[:] = [(key, load_examples(self.plugin, given, self.test_lengths, self._rules.strict))]
        return self.loaded[0][1]

    @cached_property
    def _rules(self) -> Rules:
        """All fields here are the function's, so a run keeps its rules with its weights."""
        stored = self.resources.fitted or {}
        return Rules(rules=stored.get("rules", 2) if stored.get(self.fits) == self.plugin.name else RULES)

    @property
    def origin(self) -> str:
        return self.plugin.name

    def tested_again(self, trained_on: FromDataset[Any]) -> Bool[ndarray, " member"]:
        return super().tested_again(trained_on) & (getattr(self.plugin.target, "copies", "apart") != "keep")

    @cached_property
    def _own_splits(self) -> Splits:
        """With the examples that `after` leaves out, since a task's provenance is the same for all weights."""
        return self.load().splits

    @property
    def test_lengths(self) -> tuple[int, ...]:
        """A function that has an argument of this name keeps it for itself."""
        return self.settings.test_lengths if isinstance(self.settings, TestLengthsConfig) else ()

    @property
    def training_length(self) -> int:
        return self.data.longest_in_splits

    @property
    def probed_lengths(self) -> Sequence[int]:
        further = (int(self.data.lengths[each].max(initial=1)) for each in self.splits.further.values())
        return [*super().probed_lengths, *further]

    def eval_sets(self, split: str, limit: int | None) -> Sequence[str]:
        return (*super().eval_sets(split, limit), *sets_by_length(split, self.test_lengths))

    def eval_batches(self, name: str, batch_size: int, limit: int | None) -> Iterator[Batch]:
        longest = int(self.data.lengths[self.splits.members(name)].max())
        return super().eval_batches(name, rows_at(longest, batch_size, self.training_length), limit)

    def training_range(self) -> dict[str, int]:
        return {"length": dict(self.settings)["length"]} if self.test_lengths else {}

    @property
    def signature(self) -> Signature:
        values, per_step = self.data.values, self.data.per_step
        inputs = Tokens(int(values.max()) + 1) if values.ndim == 1 else Vectors(values.shape[1])
        causal = bool(getattr(self.plugin.target, "causal", per_step))
        return Signature(
            inputs, self.target_type.kind, self.max_length, causal, causal and per_step, pooled=not per_step
        )

    def encoded(self, values: Shaped[ndarray, "step ..."]) -> Shaped[ndarray, "step ..."]:
        return values.astype(self.data.values.dtype, copy=False)

    def typed(self, text: str) -> Numbers:
        steps, size = super().typed(text), self.signature.inputs.size
        if self.data.values.ndim > 1:
            return steps
        if not np.isin(steps, np.arange(size)).all():
            raise InputError(f"This task's tokens are whole numbers from 0 to {size - 1:,}. Give only those.")
        return steps[:, 0]

    def _at_steps(self, sequences: Indices) -> Shaped[ndarray, "step ..."]:
        return self.data.targets[places_in(self.data.starts[sequences], self.data.lengths[sequences])]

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
        return self.target_type.complete(Batch(inputs, self.targets_of(sequences), scored, lengths))

    def provenance(self, split: str) -> Provenance:
        """The examples are all that identifies what the code did, so where the targets stand counts too."""
        found, parts = super().provenance(split), []
        labels_steps = self.data.per_step and self.data.classes
        if labels_steps and (gaps := self._at_steps(self._own_splits.members(split)) == UNSCORED).any():
            parts.append(fingerprint(gaps))
        if split == "test" and self.test_lengths:
            further = np.concatenate(list(self.splits.further.values()))
            targets = self._at_steps(further) if self.data.per_step else self.targets_of(further)
            parts.append(fingerprint(self.data.hashes[further], targets))
        return found.model_copy(update={"fingerprint": "-".join([found.fingerprint, *parts])})

    def fitted(self) -> dict[str, Any]:
        """No scaler, since inputs are taken as they are."""
        return FromDataset.fitted(self) | {self.fits: self.plugin.name, **self._rules.model_dump()}

    def protocol(self) -> dict[str, Any]:
        own = self.settings.model_dump(mode="json")
        own = without_empty_lengths(own) if isinstance(self.settings, TestLengthsConfig) else own
        return own | super().protocol()


def task_from(plugin: Plugin) -> type[PythonTask]:
    """Its keyword arguments become its fields."""
    try:
        parameters = inspect.signature(plugin.target).parameters.values()
    except (TypeError, ValueError):
        raise InputError(f"{plugin.name} is not a function or a class. {CONTRACT}") from None
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    if not named or named[0].name == "width":
        raise InputError(f"{plugin.name} takes no split. {CONTRACT}")
    if clash := next((p.name for p in named[1:] if p.name.startswith("_") or hasattr(Config, p.name)), None):
        raise InputError(f"{plugin.name} has an argument called '{clash}', a name that seqarena uses. Rename it.")
    own: dict[str, Any] = {parameter.name: field_for(parameter) for parameter in named[1:]}
    fields = derived_config(Config if "test_lengths" in own else TestLengthsConfig, **own)
    return type("WrittenTask", (PythonTask,), {"plugin": plugin, "config_class": fields, "loaded": []})
