"""One label, or some numbers, for each of a user's sequences or recordings."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Float32, Int64, Shaped
from numpy import ndarray

from seqarena.core.batch import Batch
from seqarena.core.config import Config, S
from seqarena.core.prompting import Prompt
from seqarena.core.provenance import Provenance
from seqarena.core.signature import Signature, Vectors
from seqarena.core.task import BatchRequest
from seqarena.own_data.config import BaselineConfig, LengthConfig, RecordingConfig, SeriesConfig
from seqarena.own_data.examples.dataset import Sequences
from seqarena.own_data.examples.recordings import features_of, load_recordings
from seqarena.own_data.splits.splitting import TRAIN
from seqarena.own_data.tasks.base import Numbers, OwnTask
from seqarena.own_data.tasks.baselines import linear
from seqarena.tasks.base import Indices, shuffled
from seqarena.tasks.buckets import bucketed, longest_first, padded_length
from seqarena.utils.hashing import fingerprint


class LabelledConfig(BaselineConfig, LengthConfig, SeriesConfig):
    pass


class WholeSequences(OwnTask[S]):
    counted = "sequences"

    @cached_property
    def max_length(self) -> int:
        longest = int(self.data.lengths.max())
        return min(longest, self.settings.length) if isinstance(self.settings, LengthConfig) else longest

    @property
    def signature(self) -> Signature:
        inputs = Vectors(len(self.scaler["mean"]))
        return Signature(inputs, self.target_type.kind, self.max_length, causal=False, pooled=True)

    def provenance(self, split: str) -> Provenance:
        whole = self.splits.whole(split)
        content = fingerprint(self.data.hashes[whole], self.targets_of(whole), *self.data.classes)
        return self.splits.provenance(split, content)

    def training_features(self) -> Numbers:
        return self.data.values[np.repeat(self.splits.parts == TRAIN, self.data.lengths)]

    def _sequences(self, split: str, numbers: Indices) -> Iterator[Shaped[ndarray, "_length ..."]]:
        return (self.data.sequence(index, self.max_length) for index in self.splits.members(split)[numbers].tolist())

    def as_given(self, split: str, numbers: Indices) -> list[Shaped[ndarray, "_length ..."]]:
        return list(map(np.nan_to_num, self._sequences(split, numbers)))

    def further_baselines(self) -> Iterator[linear.Candidate]:
        examples, lengths = linear.some_of(self.size("train")), self.data.lengths.clip(max=self.max_length)
        return linear.of_sequences(
            lambda name, indices: map(self.standardised, self._sequences(name, indices)),
            examples, self.targets_of(self.splits.members("train")[examples]), lengths, self.data.values.shape[1],
        )  # fmt: skip

    def _lengths(self, split: str, indices: Indices) -> Int64[ndarray, " batch"]:
        return self.data.lengths[self.splits.members(split)[indices]].clip(max=self.max_length)

    def encoded(self, values: Shaped[ndarray, "step ..."]) -> Shaped[ndarray, "step ..."]:
        return self.standardised(values)

    def batch(self, split: str, indices: Indices) -> Batch:
        lengths, steps = self._lengths(split, indices), self.encoded(np.concatenate([*self._sequences(split, indices)]))
        length = min(padded_length(int(lengths.max())), self.max_length)
        inputs = np.zeros((len(indices), length, *steps.shape[1:]), steps.dtype)
        inputs[np.arange(length) < lengths[:, None]] = steps
        padded = lengths if lengths.min() < length else None
        return self.with_targets(inputs, padded, self.splits.members(split)[indices])

    def with_targets(
        self, inputs: Shaped[ndarray, "batch length ..."], lengths: Indices | None, sequences: Indices
    ) -> Batch:
        return self.target_type.complete(Batch(inputs, self.targets_of(sequences), lengths=lengths))

    def train_batches(self, request: BatchRequest) -> Sequence[Batch]:
        # Few sequences in batches of like length would meet the same companions in every epoch.
        if (size := self.size("train")) < 8 * request.size:
            return [self.batch("train", shuffled(request, size))]
        return [self.batch("train", bucketed(request, size, partial(self._lengths, "train")))]

    def eval_batches(self, name: str, batch_size: int, limit: int | None) -> Iterator[Batch]:
        batches = longest_first(self.within(name, limit), batch_size, partial(self._lengths, name))
        return (self.batch(name, indices).numbered(indices) for indices in batches)

    def warnings(self, split: str) -> list[str]:
        members = self.splits.members(split)
        cut = int((self.data.lengths[members] > self.max_length).sum())
        warning = f"{cut:,} of the {len(members):,} {split} sequences are cut off after {self.max_length:,} steps"
        return super().warnings(split) + [warning] * bool(cut)

    def context(self) -> dict[str, Any]:
        return {"length": self.max_length} if self.max_length < self.data.lengths.max() else {}

    def prompt(self, text: str) -> Prompt:
        values = self.typed(text)
        cut = f"Only the first {self.max_length:,} steps were read." * (len(values) > self.max_length)
        inputs = self.encoded(values[: self.max_length])
        return Prompt(inputs, len(inputs) if self.data.per_step else 1, note=cut)


class LabelledSequences(WholeSequences[LabelledConfig]):
    config_class: ClassVar[type[Config]] = LabelledConfig


class Recordings(WholeSequences[RecordingConfig]):
    config_class: ClassVar[type[Config]] = RecordingConfig
    input_form = "the path of a WAV file"

    def load(self) -> Sequences:
        return load_recordings(self.path, self.settings)

    def typed(self, text: str) -> Float32[ndarray, "step feature"]:
        return features_of(Path(text).expanduser(), self.settings.features)
