"""A task written in Python: a function or class that takes a split's name and gives (input, target) pairs."""

import inspect
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Shaped
from numpy import ndarray

from seqarena.core.batch import Batch
from seqarena.core.config import Config, derived_config
from seqarena.core.provenance import Provenance
from seqarena.core.registry import SPLITS
from seqarena.core.signature import Signature, Tokens, Vectors
from seqarena.datasets.tabular.table import listed
from seqarena.plugins.dependencies import watching
from seqarena.plugins.loading import Plugin, describe_plugin_error, field_for
from seqarena.tasks.base import Indices
from seqarena.tasks.custom.base import Numbers
from seqarena.tasks.custom.examples import Sequences
from seqarena.tasks.custom.python_examples import CONTRACT, UNSCORED, PythonExample, gather
from seqarena.tasks.custom.sequence_labels import WholeSequences
from seqarena.tasks.custom.splits.leakage import RelatedExamples, unscored_where_possible
from seqarena.tasks.custom.splits.stretch_hashes import of_sequences
from seqarena.utils.console import note
from seqarena.utils.errors import InputError, SeqarenaError
from seqarena.utils.hashing import fingerprint

MAX_EXAMPLES = 2_000_000
_COMPARED = 16  # examples, of two calls


class PythonTask(WholeSequences[Config]):
    """Inputs reach the model as they are given."""

    plugin: ClassVar[Plugin]
    fits: ClassVar[str] = "written"
    loaded: ClassVar[list[tuple[Config, Sequences]]]
    """Lasts for one look-up only, since the function may read files that change."""

    @cached_property
    def data(self) -> Sequences:
        if not (self.loaded and self.loaded[0][0] == self.settings):
            # A default that could not be recorded stays in force until it is set.
            fields = type(self.settings).model_fields
            given = {k: v for k, v in self.settings if v is not None or fields[k].default is not None}
            self.loaded[:] = [(self.settings, _load(self.plugin, given))]
        return self.loaded[0][1]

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
        return self.target_type.complete(Batch(inputs, self.targets_of(sequences), scored, lengths))

    def provenance(self, split: str) -> Provenance:
        """The examples are all that identifies what the code did, so where the targets stand counts too."""
        found = super().provenance(split)
        if self.data.per_step and self.data.classes and (gaps := self._at_steps(self.members[split]) == UNSCORED).any():
            return found.model_copy(update={"fingerprint": f"{found.fingerprint}-{fingerprint(gaps)}"})
        return found

    def fitted(self) -> dict[str, Any]:
        return {self.fits: self.plugin.name} | self.target_type.fitted()

    def protocol(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json") | super().protocol()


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
    fields = derived_config(Config, **own)
    return type("WrittenTask", (PythonTask,), {"plugin": plugin, "config_class": fields, "loaded": []})


def _load(plugin: Plugin, fields: dict[str, Any]) -> Sequences:
    states = random.getstate(), np.random.get_state()
    try:
        with watching([plugin.dependencies]):  # so that the next command imports its modules afresh
            data = gather(plugin.name, (pair for split in SPLITS for pair in _pairs(plugin, split, fields)))
        again = islice(_pairs(plugin, "valid", fields), _COMPARED)
        for index, pair in zip(data.splits.members("valid"), again, strict=False):
            if not np.array_equal(data.sequence(index).ravel(), pair.inputs.astype(data.values.dtype).ravel()):
                raise InputError(
                    f"{plugin.name} gives other examples each time it is called, so models could not be compared. "
                    "Seed its generator inside it, by the split, as in numpy.random.default_rng(list(split.encode()))."
                )
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
    if getattr(plugin.target, "copies", "apart") != "keep":
        copies = RelatedExamples.of(of_sequences(data.values, data.lengths)).copies(data.splits.parts)
        data = replace(data, splits=unscored_where_possible(data.splits, copies))
    inputs = "tokens" if data.values.ndim == 1 else f"{data.values.shape[1]:,} numbers a step"
    goal = (
        f"classification, with {len(data.classes):,} labels ({listed(data.classes, 6)})"
        if data.classes
        else "regression"
    )
    _tell_once(
        f"{plugin.name}: sequences of up to {data.lengths.max():,} steps. Inputs: {inputs}.\n"
        f"  Goal: {goal}, of each {'step' if data.per_step else 'sequence'}.\n  {data.splits.describe('sequences')}"
    )
    return data


@lru_cache(maxsize=4)
def _tell_once(message: str) -> None:
    note(message)


def _pairs(plugin: Plugin, split: str, fields: dict[str, Any]) -> Iterator[PythonExample]:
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
            yield PythonExample(split, count, np.array(_plain(pair[0])), np.array(_plain(pair[1])))
    except SeqarenaError:
        raise
    except Exception as error:
        raise InputError(
            f"{plugin.name} failed on the {split} split ({describe_plugin_error(error)}). {CONTRACT}"
        ) from error
    if not count:
        raise InputError(f"{plugin.name} gave no {split} examples. {CONTRACT}")


def _plain(value: Any) -> Any:
    return value.detach().cpu().numpy() if hasattr(value, "detach") else value
