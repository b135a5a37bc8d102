"""What the tasks on a user's examples share."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Bool, Float, Float32, Int64, Shaped
from numpy import ndarray

from seqarena.core.batch import Batch, Scored
from seqarena.core.config import S
from seqarena.core.metric import Metric
from seqarena.core.prompting import Answerable
from seqarena.core.registry import SPLITS
from seqarena.core.task import Scorer, Task
from seqarena.own_data.config import BaselineConfig, Choices, ShareConfig
from seqarena.own_data.examples.dataset import Dataset, Sequences
from seqarena.own_data.examples.from_table.loading import load_table
from seqarena.own_data.examples.from_table.missing import filled
from seqarena.own_data.splits.splitting import Splits
from seqarena.own_data.tables.cells.numbers import parse
from seqarena.own_data.tables.table import Unusable, listed
from seqarena.own_data.tasks.baselines.contest import best_first
from seqarena.own_data.tasks.baselines.linear import Candidate
from seqarena.own_data.tasks.split_task import SplitTask
from seqarena.own_data.tasks.target_types import TargetType, deviation_of, target_type_for
from seqarena.tasks.base import Indices
from seqarena.utils.errors import InputError

Numbers = Float[ndarray, "step feature"]


class FromDataset(SplitTask[S], Answerable):
    @cached_property
    def data(self) -> Dataset:
        return self.load()

    def load(self) -> Dataset:
        return load_table(self.path, Choices.among(dict(self.settings)))

    @property
    def origin(self) -> str:
        """For messages."""
        return str(self.path)

    @property
    def splits(self) -> Splits:
        return self.data.splits

    def hashes(self, split: str) -> Shaped[ndarray, " item"]:
        return self.data.hashes[self.splits.members(split)]

    def targets_of(self, examples: Indices) -> Shaped[ndarray, "target ..."]:
        return self.data.targets[examples]

    def targets_in(self, split: str) -> Shaped[ndarray, "target ..."]:
        return self.targets_of(self.splits.members(split))

    @cached_property
    def target_type(self) -> TargetType:
        return target_type_for(self.data.classes, self.targets_in("train"), self.resources.fitted)

    @property
    def metrics(self) -> Sequence[Metric]:  # type: ignore[override]
        return self.target_type.metrics

    @property
    def baseline(self) -> str:  # type: ignore[override]
        return self.target_type.baseline

    @cached_property
    def _seen_elsewhere(self) -> dict[str, list[int]]:
        """By a test split's fingerprint, the places in it of what the weights met in other data."""
        return dict((self.resources.fitted or {}).get("seen", {}))

    def fitted(self) -> dict[str, Any]:
        seen = {"seen": self._seen_elsewhere} if self._seen_elsewhere else {}
        return super().fitted() | self.target_type.fitted() | seen

    def _learns_as(self, other: Task[Any]) -> bool:
        return all(self.provenance(split) == other.provenance(split) for split in SPLITS[:2])

    def after(self, earlier: Task[Any], scored: str | None, *, as_stored: bool = True) -> Self:
        """The weights may have met its test examples: in the other data, or in a run before that one."""
        if scored is None or not isinstance(earlier, FromDataset):
            return self
        key, whole, tested = self.provenance("test").fingerprint, self.splits.whole("test"), self.splits.members("test")
        seen = np.isin(tested, whole[self._seen_elsewhere.get(key, [])])
        if not (as_stored and self._learns_as(earlier)):
            again = self.tested_again(earlier)
            if not (again.all() and earlier.duplicates("test")):  # unless their own data repeats by nature
                seen |= again
        if not seen.any():
            return self
        task = type(self)(self.settings, self.resources)
        task._seen_elsewhere = self._seen_elsewhere | {key: whole.searchsorted(tested[seen]).tolist()}
        task.data = self.data
        if scored != "test":  # the test split may be scored later
            return task
        if seen.all():
            raise InputError(
                f"The weights were trained or selected on every example of the test split of {self.origin}. Give "
                "examples that are new to them."
            )
        copies = np.zeros(len(self.splits.parts), bool) if self.splits.copies is None else self.splits.copies.copy()
        copies[tested[seen]] = True
        task.data = replace(self.data, splits=self.splits.leaving_out(copies))
        return task

    def overlap(self, earlier: Task[Any], split: str) -> list[str] | None:
        if not isinstance(earlier, FromDataset):
            return None
        return [] if self._learns_as(earlier) else self.duplicates(split, earlier)

    def tested_again(self, trained_on: "FromDataset[Any]") -> Bool[ndarray, " member"]:
        """The members of the test split that the other data trains or validates on."""
        return self.among("test", trained_on, SPLITS[:2])

    def warnings(self, split: str) -> list[str]:
        of_targets = self.target_type.warnings(self.targets_in(split), split)
        return [*self.data.cautions, *super().warnings(split), *of_targets]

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
        return self.data.protocol | super().protocol()

    def inactive(self) -> dict[str, str]:
        shares = dict.fromkeys(self.splits.shares_unused, "data that does not name that split itself")
        return super().inactive() | shares | dict.fromkeys(self.data.unused, "data of another shape")

    def training_only(self, split: str) -> Sequence[str]:
        """Other splits would put training examples into the test."""
        fields = Choices.model_fields if isinstance(self.settings, ShareConfig) else ()
        return [name for name in fields if name not in ("extremes", "missing", "spellings")]


class OwnTask(FromDataset[S]):
    """Sequences of numbers, which models are given standardised."""

    data: Sequences
    fits: ClassVar[str] = "scaler"
    input_form = 'numbers, earliest first, as in "3.5 4 4.2", or for several inputs a list of steps: [[3.5, 1], [4, 0]]'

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
        return super().fitted() | {self.fits: self.scaler}
