"""The adding problem, as in Bai et al. (2018)."""

from typing import Any

import numpy as np
from jaxtyping import Float
from pydantic import Field

from seqarena.core.batch import Batch, Scored
from seqarena.core.prompting import Answerable, Prompt
from seqarena.core.signature import Signature, Vectors
from seqarena.metrics.regression import MSE
from seqarena.tasks.base import Indices
from seqarena.tasks.lengths import GradedConfig, GradedTask


class AddingConfig(GradedConfig):
    length: int = Field(600, ge=2, le=100_000)
    """The length of a sequence, T."""

    def obstacle(self, length: int) -> str | None:
        return "two numbers are marked, so give at least 2" if length < 2 else None


class Adding(GradedTask[AddingConfig], Answerable):
    """Channel 0 holds uniform numbers and channel 1 marks two of them. Their sum is due at the last step."""

    config_class = AddingConfig
    metrics = (MSE,)
    baseline = "always answer 1 (expected MSE 1/6 = 0.1667)"
    input_form = 'numbers from 0 to 1, two of them marked with *, as in "0.1 0.25* 0.9 0.5*"'

    @property
    def signature(self) -> Signature:
        return Signature(Vectors(2), Vectors(1), self.max_length)

    def batch(self, split: str, indices: Indices) -> Batch:
        length = self.length_of(split)
        inputs = np.zeros((len(indices), length, 2), dtype=np.float32)
        for row, generator in zip(inputs, self.generators(split, indices), strict=True):
            row[:, 0] = generator.random(length, dtype=np.float32)
            row[generator.choice(length, 2, replace=False), 1] = 1
        return Batch(inputs, (inputs[..., 0] * inputs[..., 1]).sum(axis=1, keepdims=True))

    def baseline_scores(self, batch: Batch) -> Scored:
        return Scored(batch, (batch.targets[:, 0].astype(np.float64) - 1) ** 2, np.ones_like(batch.targets))

    def prompt(self, text: str) -> Prompt:
        items = text.replace(",", " ").split()
        try:
            typed = np.array([(float(item.strip("*")), "*" in item) for item in items], dtype=np.float32)
        except ValueError:
            raise self.unreadable(text) from None
        if len(typed) < 2 or typed[:, 1].sum() != 2 or not ((typed >= 0) & (typed <= 1)).all():
            raise self.unreadable(text)
        filler = np.zeros((max(0, self.settings.length - len(typed)), 2), dtype=np.float32)
        filler[:, 0] = np.random.default_rng(0).random(len(filler))
        note = (
            f"{len(filler):,} unmarked numbers were put in front, to reach the training length." if len(filler) else ""
        )
        return Prompt(np.concatenate([filler, typed]), expected=round(float(typed[:, 0] @ typed[:, 1]), 6), note=note)

    def reply(self, outputs: Float[np.ndarray, "1 1"]) -> dict[str, Any]:
        return {"answer": outputs.item()}
