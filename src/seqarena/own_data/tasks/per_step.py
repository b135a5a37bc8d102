"""A target at each step of a user's series: its next value, or a label or number of the step itself."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Bool, Float32, Float64, Int64, Shaped, UInt64
from numpy import ndarray

from seqarena.core.batch import Batch, Scored
from seqarena.core.config import Config
from seqarena.core.prompting import Prompt
from seqarena.core.provenance import Provenance
from seqarena.core.signature import Signature, Vectors
from seqarena.core.task import BatchRequest
from seqarena.core.units import Units, grouped, stretches_by
from seqarena.metrics.parts import totals_by_part
from seqarena.metrics.regression import OWN_MAE, OWN_MSE, in_own_units
from seqarena.own_data.examples.series_scales import SeriesScales
from seqarena.own_data.examples.steps import StepConfig, StepExamples
from seqarena.own_data.splits import stretch_hashes
from seqarena.own_data.splits.splitting import LEFT_OUT, TEST, TRAIN, VALID
from seqarena.own_data.tasks.base import FromDataset, Numbers, OwnTask
from seqarena.own_data.tasks.baselines.forecasts import Forecaster
from seqarena.own_data.tasks.baselines.linear import Answers, Candidate, ridge, some_of
from seqarena.own_data.tasks.target_types import ClassTargets, RealTargets, TargetType, Values, deviation_of
from seqarena.tasks.base import Indices, shuffled
from seqarena.utils.hashing import fingerprint

_MOST_SERIES = 2000  # that each get a score
_MOST_VALUES = 2_000_000  # of the targets, from which those of all steps ahead are scaled
_DENSE_FORECASTS = 8  # in one horizon: neighbours teach nearly the same
_LINEAR_INPUTS = 512
_ENOUGH_SERIES = 10  # fewer would give too rough an estimate, and are cut into stretches of time
_HORIZONS = 4  # in a stretch at least: forecasts that overlap make the same errors


def _with_changes(values: Numbers, first: Indices | int, scales: SeriesScales | None) -> Numbers:
    """`first` is the first step of each one's series."""
    changes = np.nan_to_num(values - values[np.maximum(np.arange(len(values)) - 1, first)], copy=False)
    if scales is None:
        return np.hstack([values, changes])
    return np.hstack([(values - scales.mean) / scales.deviation, changes / scales.change])


class Stepwise(OwnTask[StepConfig]):
    """Each target is scored once, from the true steps before it, which may lie in an earlier split.

    Models read each input's level and its change since the step before. Where they see the target's own past, they
    predict its change, so that a series that drifts out of the training range can still be followed.
    """

    config_class: ClassVar[type[Config]] = StepConfig
    counted, compared = "steps", f"stretches of {stretch_hashes.STRETCH} steps"
    _typed_units: tuple[Values | None, Values | float] = None, 1.0
    """The end of the latest prompt, to which the model's answer is added; and its scale."""

    @cached_property
    def _steps(self) -> StepExamples:
        return StepExamples(self.data, self.settings, self.path)

    @cached_property
    def _trained(self) -> Int64[ndarray, " series"]:
        return np.add.reduceat(self.splits.parts == TRAIN, self.data.starts, dtype=np.int64)

    @cached_property
    def _by_series(self) -> bool:
        """Weights keep the scaling that they were trained with."""
        if self.resources.fitted:
            return bool(self.resources.fitted.get("by_series"))
        is_cut = 2 * ((self._trained > 0) & (self._trained < self.data.lengths)).sum() >= (self._trained > 0).sum()
        return bool(self.settings.scaling == "series" and self.data.targets_at and len(self._trained) > 1 and is_cut)

    @cached_property
    def _scales(self) -> SeriesScales | None:
        return SeriesScales.of(self.data.values, self.data.lengths, self._trained) if self._by_series else None

    def _of_targets(self, figures: Numbers, origins: Indices) -> Values:
        return figures[origins[:, None], self.data.targets_at]

    @cached_property
    def _training_deviation(self) -> Float64[ndarray, " target"]:
        return deviation_of(self.data.targets[self.splits.parts == TRAIN])

    @cached_property
    def target_type(self) -> TargetType:
        data, origins, leads = self.data, self._steps.origins["train"], self._steps.leads
        if data.classes:
            return ClassTargets(data.classes, data.targets[origins])
        if len(leads) > 1:
            origins = origins[some_of(len(origins), 1 + _MOST_VALUES // (len(leads) * data.targets.shape[1]))]
        training, origins = data.targets[(origins[:, None] + leads).ravel()], origins.repeat(len(leads))
        last, stored = data.targets[origins] if data.targets_at else None, (self.resources.fitted or {}).get("targets")
        if self._scales and last is not None:
            unit = self._of_targets(self._scales.change, origins)
            return RealTargets(training / unit, last / unit, stored, len(leads)).by_series()
        found = RealTargets(training, last, stored, len(leads))
        if self.settings.standard:
            found.metrics = (OWN_MSE, OWN_MAE)
        return found

    def training_features(self) -> Numbers:
        return _with_changes(self.data.values, self._steps.first, self._scales)[self.splits.parts == TRAIN]

    @cached_property
    def _inputs(self) -> Float32[ndarray, "step feature"]:
        return self.standardised(_with_changes(self.data.values, self._steps.first, self._scales))

    def fitted(self) -> dict[str, Any]:
        return super().fitted() | ({"by_series": True} if self._by_series else {})

    @property
    def signature(self) -> Signature:
        return Signature(Vectors(len(self.scaler["mean"])), self.target_type.kind, self.settings.window, next_step=True)

    def provenance(self, split: str) -> Provenance:
        steps = self.splits.whole(split)
        parts = self.data.values[steps], self.data.targets[steps], steps - self._steps.first[steps]
        missing = [] if self.data.missing is None else [self.data.missing[steps]]
        return self.splits.provenance(split, fingerprint(*parts, *missing, *self.data.classes))

    def size(self, name: str) -> int:
        return len(self._steps.origins[name])

    def units(self, name: str, limit: int | None) -> Units:
        steps = self._steps.origins[name][:limit] + self._steps.horizon
        ordering, series = self.splits.ordering, self._steps.first[steps]
        if ordering and ordering.kind == "groups" and len(np.unique(ordering.keys[steps])) > 1:
            return grouped(ordering.keys[steps])
        if len(np.unique(series)) >= _ENOUGH_SERIES:
            return grouped(series)
        keys = ordering.keys[steps] if ordering and ordering.kind == "stretches" else steps
        return stretches_by(keys, max(1, _HORIZONS * self._steps.horizon))

    def as_given(self, split: str, numbers: Indices) -> list[Shaped[ndarray, "_length ..."]]:
        spans = zip(*self._steps.spans(split, numbers), strict=True)
        return [np.nan_to_num(self.data.values[start : start + length]) for start, length in spans]

    def _batch(self, split: str, indices: Indices, dense: bool) -> Batch:
        starts, lengths = self._steps.spans(split, indices)
        offsets = np.arange(lengths.max())
        inside: Bool[ndarray, "batch length"] = offsets < lengths[:, None]
        places, scored = np.where(inside, starts[:, None] + offsets, 0), None
        if dense:
            spaced = (lengths[:, None] - 1 - offsets) % max(1, len(self._steps.leads) // _DENSE_FORECASTS) == 0
            scored = inside & spaced & (offsets >= lengths[:, None] // 2) & self._steps.usable[places]
        inputs, padded = self._inputs[places] * inside[..., None], None if inside.all() else lengths
        origins = starts + lengths - 1 if scored is None else places[scored]
        return self._with_targets(Batch(inputs, origins, scored, padded), origins)

    def _with_targets(self, batch: Batch, origins: Indices) -> Batch:
        data, steps = self.data, origins[:, None] + self._steps.leads
        if not isinstance(self.target_type, RealTargets):
            return replace(batch, targets=data.targets[origins])
        batch, sizes = replace(batch, targets=data.targets[steps].reshape(len(origins), -1)), {}
        if data.missing is not None and batch.targets.shape[1] > 1:
            batch = replace(batch, facts={"known": ~data.missing[steps].reshape(batch.targets.shape)})
        if scales := self._scales:
            figures = {"scale": scales.change, "spread": scales.error_unit}
            sizes = {name: self._of_targets(each, origins) for name, each in figures.items()}
        elif self.settings.standard:
            sizes = {"unit": self._training_deviation}
        return self.target_type.complete(batch, data.targets[origins] if data.targets_at else None, **sizes)

    def batch(self, split: str, indices: Indices) -> Batch:
        return self._batch(split, indices, dense=False)

    def train_batches(self, request: BatchRequest) -> Sequence[Batch]:
        """Training learns from the later half of each window."""
        return [self._batch("train", shuffled(request, self.size("train")), dense=True)]

    def further_baselines(self) -> Iterator[Candidate]:
        data = self.data
        if data.targets_at:
            assert isinstance(self.target_type, RealTargets)
            common = self.target_type.mean, self._training_deviation
            mean, unit = (np.broadcast_to(each, data.targets.shape) for each in common)
            if self._scales:
                mean, unit = (each[:, data.targets_at] for each in (self._scales.mean, self._scales.change))
            yield from Forecaster(self._steps, mean, unit, self._by_series).candidates()
        if len(data.features) - len(data.marked) > 1 or not data.targets_at:
            yield from self._linear_of_inputs()

    def _linear_of_inputs(self) -> Iterator[Candidate]:
        """It reads what a network reads, and answers in the same units."""
        origins, width, examples = self._steps.origins, self._inputs.shape[1], some_of(self.size("train"))
        lags = min(self.settings.window, _LINEAR_INPUTS // width, 1 + len(examples) // (4 * width))

        def features(name: str, indices: Indices) -> Float64[ndarray, "example feature"]:
            ends = origins[name][indices, None]
            places = np.maximum(ends - np.arange(lags), self._steps.first[ends])
            return self._inputs[places].reshape(len(indices), -1).astype(np.float64)

        def targets(name: str, indices: Indices) -> Batch:
            return self._with_targets(Batch(indices, indices), origins[name][indices])

        def in_units(answers: Answers, name: str, indices: Indices) -> Shaped[ndarray, "example ..."]:
            return in_own_units(targets(name, indices), answers(name, indices))

        if lags:
            variants = ridge(features, features("train", examples), np.nan_to_num(targets("train", examples).targets))
            what = f"the last {lags:,} steps" if lags > 1 else "the last step"
            yield f"a linear model of all inputs at {what}", [partial(in_units, each) for each in variants]

    def part_totals(self, name: str, scored: Scored) -> dict[str, Float64[ndarray, " total"]]:
        data, by_series = self.data, 1 < len(self.data.names) <= _MOST_SERIES
        if scored.answers is None or scored.batch.ids is None or not (by_series or len(self._steps.leads) > 1):
            return {}
        series = data.starts.searchsorted(self._steps.origins[name][scored.batch.ids], "right") - 1
        return totals_by_part(scored, self.metrics, data.names if by_series else (), series, len(self._steps.leads))

    @cached_property
    def _stretches(self) -> UInt64[ndarray, " step"]:
        """A hash of the steps up to each."""
        return stretch_hashes.of_stretches(stretch_hashes.of_steps(self.data.values), self._steps.first)

    def hashes(self, split: str) -> UInt64[ndarray, " step"]:
        # A short start, such as a single zero, may well recur.
        depth = np.arange(len(self._steps.first)) - self._steps.first + 1
        long = depth >= np.minimum(stretch_hashes.STRETCH, np.repeat(self.data.lengths, self.data.lengths))
        steps = self.splits.members(split)
        return self._stretches[steps[long[steps]]]

    def tested_again(self, trained_on: FromDataset[Any]) -> Bool[ndarray, " member"]:
        tested = self.splits.members("test")
        if not isinstance(trained_on, Stepwise):
            return np.zeros(len(tested), bool)
        ours, theirs = self.data, trained_on.data
        earlier = np.where(np.isin(theirs.splits.parts, (TRAIN, VALID)), TRAIN, LEFT_OUT)
        parts = np.r_[np.where(ours.splits.parts == TEST, TEST, LEFT_OUT), earlier].astype(np.int8)
        steps = np.concatenate([stretch_hashes.of_steps(data.values) for data in (ours, theirs)])
        return stretch_hashes.copied_steps(steps, np.r_[ours.lengths, theirs.lengths], parts)[tested]

    def targets_in(self, split: str) -> Shaped[ndarray, "target ..."]:
        return self.targets_of(self._steps.origins[split] + self._steps.horizon)

    def prompt(self, text: str) -> Prompt:
        values, window, at = self.typed(text), self.settings.window, self.data.targets_at
        length = np.array([len(values)])
        scales = SeriesScales.of(values, length, length) if self._by_series else None
        self._typed_units = values[-1:, at] if at else None, scales.change[-1:, at] if scales else 1.0
        notes = [f"Only the last {window:,} steps were read."] * (len(values) > window)
        notes += ["The series is scaled by these steps, so give all that you have."] * self._by_series
        return Prompt(self.standardised(_with_changes(values, 0, scales)[-window:]), note=" ".join(notes))

    def reply(self, outputs: Values) -> dict[str, Any]:
        if isinstance(self.target_type, RealTargets):
            return self.target_type.reply(outputs, *self._typed_units)
        return self.target_type.reply(outputs)

    def inactive(self) -> dict[str, str]:
        of_forecasts = () if self.data.ahead else ("horizon", "forecast")
        return super().inactive() | dict.fromkeys(of_forecasts, "task.goal=next-step")

    def training_only(self, split: str) -> Sequence[str]:
        return (*super().training_only(split), "horizon", "forecast", "scaling")

    def protocol(self) -> dict[str, Any]:
        forecast = "all" if len(self._steps.leads) > 1 else None
        own = {"horizon": self._steps.horizon, "forecast": forecast, "standard": self.settings.standard}
        return super().protocol() | {name: value for name, value in own.items() if value}

    def selection(self) -> str:
        if self.settings.standard:
            return "Errors are in units of each channel's deviation in training, as is standard for ETT."
        scaled = "Each series is scaled by its own training steps, and scaled_mse weighs them alike."
        return scaled * self._by_series

    def context(self) -> dict[str, Any]:
        return {"window": self.settings.window}
