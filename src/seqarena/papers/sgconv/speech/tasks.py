"""Spoken words as raw audio or MFCC, as in S4 (Gu, Goel and Ré, 2022), with its test at half the sampling rate."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from jaxtyping import Float32
from numpy import ndarray

from seqarena.core.batch import Batch
from seqarena.core.config import Config
from seqarena.core.prompting import Answerable, Prompt
from seqarena.core.registry import SPLITS
from seqarena.core.signature import Classes, Signature, Vectors
from seqarena.datasets.audio.mfcc import COEFFICIENTS, FRAMES, mfcc
from seqarena.datasets.audio.wav import RATE
from seqarena.papers.sgconv.common.classification import Classification
from seqarena.papers.sgconv.common.examples import Examples, ExampleSource, Row
from seqarena.papers.sgconv.speech.reader import WORDS, decode_clip, load_clips
from seqarena.tasks.base import Indices, fixed_permutation, in_order
from seqarena.utils.errors import InputError

_HALF_RATE = f"rate={RATE // 2}"
_CLIPS_FOR_SCALER = 2048
_RANDOM_SHARES = (0.7, 0.85)


class SpeechConfig(Config):
    features: Literal["raw", "mfcc"] = "raw"
    """raw is 16,000 samples, also scored at half the rate; mfcc is 161 frames of 20 coefficients."""


F = TypeVar("F", bound=SpeechConfig)


class SpeechCommands(Classification[F], Answerable):
    """Which of 35 words a one-second clip holds. The official lists keep each speaker within one split."""

    config_class: ClassVar[type[Config]] = SpeechConfig
    classes: ClassVar[Sequence[str]] = WORDS
    commonest = WORDS.index("yes")
    fits = "scaler"
    baseline = "always answer yes, one of the commonest words"
    input_form = "the path of a WAV file of up to one second: mono, 16 bits, 16,000 Hz"

    @property
    def signature(self) -> Signature:
        width, length = (1, RATE) if self.settings.features == "raw" else (COEFFICIENTS, FRAMES)
        return Signature(Vectors(width), Classes(len(self.classes)), length, causal=False, pooled=True)

    @cached_property
    def clips(self) -> Examples:
        """Those of this task's words, labelled by their place among them."""
        clips = load_clips(self.store)
        labels = np.array([self.classes.index(word) if word in self.classes else -1 for word in WORDS])[clips.labels]
        return replace(clips, labels=labels).select(np.flatnonzero(labels >= 0))

    def open(self, name: str) -> ExampleSource:
        return self.members(name.partition("/")[0])

    def members(self, split: str) -> Examples:
        return self.clips.select(np.flatnonzero(self.clips.groups == SPLITS.index(split)))

    def eval_sets(self, split: str, limit: int | None) -> Sequence[str]:
        return (split, f"{split}/{_HALF_RATE}") if self.settings.features == "raw" else (split,)

    def batch(self, split: str, indices: Indices) -> Batch:
        rows, labels = self.examples(split).take(indices)
        spacing = 2 if split.endswith(_HALF_RATE) else 1  # as published: every second sample, with no filter
        return Batch(self._standardised(rows)[:, ::spacing], labels, spacing=spacing)

    def _features(self, rows: Sequence[Row]) -> Float32[ndarray, "batch length width"]:
        waves = np.zeros((len(rows), RATE), np.float32)  # a short clip ends in silence
        for wave, row in zip(waves, rows, strict=True):
            wave[: len(row) // 2] = row.view("<i2")
        waves /= 2**15
        return waves[..., None] if self.settings.features == "raw" else mfcc(waves)

    def _standardised(self, rows: Sequence[Row]) -> Float32[ndarray, "batch length width"]:
        mean, deviation = (np.array(self._scaler[name], np.float32) for name in ("mean", "deviation"))
        return (self._features(rows) - mean) / deviation

    @cached_property
    def _scaler(self) -> dict[str, list[float]]:
        if self.resources.fitted:
            return dict(self.resources.fitted[self.fits])
        training = self.examples("train")
        count, sums = 0, np.zeros((2, self.signature.inputs.size))
        for indices in in_order(len(training), 32, _CLIPS_FOR_SCALER):
            values = np.concatenate(self._features(training.take(indices)[0]), dtype=np.float64)
            count, sums = count + len(values), sums + np.stack([values.sum(axis=0), (values**2).sum(axis=0)])
        mean, square = sums / count
        return {"mean": mean.tolist(), "deviation": np.sqrt((square - mean**2).clip(min=1e-10)).tolist()}

    def fitted(self) -> dict[str, Any]:
        return {self.fits: self._scaler}

    def prompt(self, text: str) -> Prompt:
        try:
            samples = decode_clip(Path(text).expanduser().read_bytes())
        except (OSError, RuntimeError):
            raise self.unreadable(text) from None
        except ValueError as error:
            raise InputError(f"Cannot read {text}: {error}. Give {self.input_form}.") from None
        return Prompt(self._standardised([np.frombuffer(samples, np.uint8)])[0])


class TenWordConfig(SpeechConfig):
    partition: Literal["official", "s4-random"] = "official"
    """official follows the lists. s4-random drops short clips and deals each word's 70/15/15, mixing the speakers."""


class TenWords(SpeechCommands[TenWordConfig]):
    """Speech Commands with only yes, no, up, down, left, right, on, off, stop and go."""

    config_class = TenWordConfig
    classes = ("yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go")
    commonest = 0

    def members(self, split: str) -> Examples:
        if self.settings.partition == "official":
            return super().members(split)
        clips, chosen = self.clips, []
        whole = clips.lengths(np.arange(len(clips)))[:, 0] == 2 * RATE
        for label in range(len(self.classes)):
            members = np.flatnonzero(whole & (clips.labels == label))
            cuts = [round(share * len(members)) for share in _RANDOM_SHARES]
            chosen.append(np.split(members[fixed_permutation(len(members), key=label)], cuts)[SPLITS.index(split)])
        return clips.select(np.sort(np.concatenate(chosen)))

    def training_only(self, split: str) -> Sequence[str]:
        return ("partition",)  # the other partition's test clips are mostly among this one's training clips

    def warnings(self, split: str) -> list[str]:
        shared = "task.partition=s4-random tests on speakers heard in training, which flatters the score"
        return [] if self.settings.partition == "official" else [shared]
