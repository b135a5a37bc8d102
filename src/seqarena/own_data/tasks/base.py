"""What the tasks on a user's examples share."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Bool, Float, Float32, Int64, Shaped
from numpy import ndarray

from seqarena.core.batch import Batch, Scored
from seqarena.core.config import S
from seqarena.core.metric import Metric
from seqarena.core.prompting import Answerable
from seqarena.core.provenance import Provenance
from seqarena.core.task import Scorer
from seqarena.core.units import Units
from seqarena.own_data.config import BaselineConfig, Choices, ShareConfig
from seqarena.own_data.examples.dataset import Dataset, Sequences
from seqarena.own_data.examples.from_table.loading import load_table
from seqarena.own_data.examples.from_table.missing import filled
from seqarena.own_data.splits.duplicates import COPIES_LEFT_OUT, Hashed, left_out, marked
from seqarena.own_data.splits.splitting import WITH_COPIES
from seqarena.own_data.splits.units import of_examples
from seqarena.own_data.tables.cells.numbers import parse
from seqarena.own_data.tables.table import Unusable, listed
from seqarena.own_data.tasks.baselines.contest import best_first
from seqarena.own_data.tasks.baselines.linear import Candidate
from seqarena.own_data.tasks.target_types import TargetType, deviation_of
from seqarena.tasks.base import IndexedTask
from seqarena.utils.errors import InputError

Numbers = Float[ndarray, "step feature"]


class FromDataset(IndexedTask[S], Answerable, Hashed):
    @property
    @abstractmethod
    def data(self) -> Dataset: ...

    @property
    @abstractmethod
    def target_type(self) -> TargetType: ...

    @property
    def metrics(self) -> Sequence[Metric]:  # type: ignore[override]
        return self.target_type.metrics

    @property
    def baseline(self) -> str:  # type: ignore[override]
        return self.target_type.baseline

    @property
    def path(self) -> Path:
        assert self.resources.path is not None
        return self.resources.path

    def table(self) -> Any:
        return load_table(self.path, Choices.among(dict(self.settings)))

    def units(self, name: str, limit: int | None) -> Units:
        return of_examples(self.data.splits, self.data.splits.members(name)[:limit])

    @cached_property
    def _seen_elsewhere(self) -> dict[str, list[int]]:
        """By a test split's fingerprint, the places in it of what the weights met in other data."""
        return dict((self.resources.fitted or {}).get("seen", {}))

    def fitted(self) -> dict[str, Any]:
        return super().fitted() | ({"seen": self._seen_elsewhere} if self._seen_elsewhere else {})

    def without_examples_of(self, trained_on: Hashed | None, split: str) -> Self:
        """The task for weights that may have met its test examples: in the other data, or in a run before that one."""
        splits, key = self.data.splits, self.provenance("test").fingerprint
        whole, tested = splits.members("test" + WITH_COPIES), splits.members("test")
        seen = np.isin(tested, whole[self._seen_elsewhere.get(key, [])])
        if trained_on is not None:
            again = self.tested_again(trained_on)
            if not (again.all() and trained_on.duplicates("test")):  # unless their own data repeats by nature
                seen |= again
        if not seen.any():
            return self
        task, places = type(self)(self.settings, self.resources), whole.searchsorted(tested[seen]).tolist()
        vars(task)["_seen_elsewhere"] = self._seen_elsewhere | {key: places}
        if split != "test":  # the test split may be scored later
            vars(task)["data"] = self.data
            return task
        if seen.all():
            raise InputError(
                f"The weights were trained or selected on every example of the test split of {self.path}. Give "
                "examples that are new to them."
            )
        copies = np.zeros(len(splits.parts), bool) if splits.copies is None else splits.copies.copy()
        copies[tested[seen]] = True
        vars(task)["data"] = replace(self.data, splits=replace(splits, copies=copies))
        return task

    def tested_again(self, trained_on: Hashed) -> Bool[ndarray, " member"]:
        """The members of the test split that the other data trains or validates on."""
        return np.isin(self.hashes("test"), np.concatenate([trained_on.hashes(name) for name in ("train", "valid")]))

    def baseline_scores(self, batch: Batch) -> Scored:
        return self.target_type.baseline_scores(batch)

    def further_baselines(self) -> Iterable[Candidate]:
        return ()

    def baselines(self) -> Mapping[str, Scorer]:
        if not isinstance(self.settings, BaselineConfig) or self.settings.baselines == "trivial":
            return {}
        if (key := (self.settings, self.metrics[0].name, self.baseline)) not in self.data.baselines:
            self.data.baselines[key] = best_first(self, self.target_type, self.further_baselines())
        return self.data.baselines[key]

    def reply(self, outputs: Float[ndarray, "read size"]) -> dict[str, Any]:
        return self.target_type.reply(outputs)

    def protocol(self) -> dict[str, Any]:
        return self.data.protocol | ({} if self.data.splits.copies is None else COPIES_LEFT_OUT)

    def eval_sets(self, split: str, limit: int | None) -> Sequence[str]:
        return (split, split + WITH_COPIES) if self.data.splits.copies_in(split) else (split,)

    def own_provenance(self, split: str, content: str) -> Provenance:
        """`content` is the fingerprint of the whole split, copies included."""
        return marked(Provenance(origin="own", fingerprint=content), self.data.splits.copies_in(split))

    def copies_left_out(self, split: str, what: str) -> list[str]:
        splits = self.data.splits
        return left_out(splits.copies_in(split), len(splits.members(split + WITH_COPIES)), split, what)

    def inactive(self) -> dict[str, str]:
        shares = dict.fromkeys(self.data.splits.shares_unused, "data that does not name that split itself")
        return super().inactive() | shares | dict.fromkeys(self.data.unused, "data of another shape")

    def training_only(self, split: str) -> Sequence[str]:
        """Other splits would put training examples into the test."""
        fields = Choices.model_fields if isinstance(self.settings, ShareConfig) else ()
        return [name for name in fields if name not in ("extremes", "missing", "spellings")]


class OwnTask(FromDataset[S]):
    """Sequences of numbers, which models are given standardised."""

    fits: ClassVar[str] = "scaler"
    input_form = 'numbers, earliest first, as in "3.5 4 4.2", or for several inputs a list of steps: [[3.5, 1], [4, 0]]'

    @property
    @abstractmethod
    def data(self) -> Sequences: ...

    @abstractmethod
    def as_given(self, split: str, numbers: Int64[ndarray, " example"]) -> list[Shaped[ndarray, "_length ..."]]:
        """Some examples' inputs, in the user's units."""

    @abstractmethod
    def training_features(self) -> Numbers: ...

    def typed(self, text: str) -> Numbers:
        """What a user gave to `predict`. Where training had gaps, so may it."""
        marked = self.data.marked
        width = self.data.values[0].size - len(marked)
        with suppress(Unusable):
            values = parse(text)
            steps = values.reshape(-1, 1) if values.ndim < 2 and width == 1 else values
            if steps.shape[1:] == (width,) and not np.isinf(steps).any():
                gaps = np.isnan(steps)
                if not np.delete(gaps, marked, axis=1).any() and not gaps.all(axis=0).any():
                    return np.hstack([filled(steps, [len(steps)]), gaps[:, marked]])
        order = f" A step is {listed(self.data.features[:width]) or f'{width} numbers'}." * (width > 1)
        raise InputError(f"{self.unreadable(text)}{order}")

    @cached_property
    def scaler(self) -> dict[str, Any]:
        if not self.resources.fitted:
            training = self.training_features()
            mean, deviation = np.nanmean(training, axis=0, dtype=np.float64), deviation_of(training)
            return {"inputs": list(self.data.features), "mean": mean.tolist(), "deviation": deviation.tolist()}
        stored = self.resources.fitted[self.fits]
        if stored["inputs"] != list(self.data.features) or len(stored["mean"]) != self.training_features().shape[1]:
            raise InputError(
                f"The weights were trained on the inputs {listed(stored['inputs'])}, and for their own goal; "
                f"{self.path} gives {listed(self.data.features)}. Use data of the same form, or train a new run."
            )
        return dict(stored)

    def standardised(self, values: Numbers) -> Float32[ndarray, "step feature"]:
        mean, deviation = (np.array(self.scaler[name], values.dtype) for name in ("mean", "deviation"))
        return np.nan_to_num((values - mean) / deviation, copy=False).astype(np.float32, copy=False)

    def fitted(self) -> dict[str, Any]:
        return super().fitted() | {self.fits: self.scaler} | self.target_type.fitted()
