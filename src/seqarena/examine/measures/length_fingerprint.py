"""A model's behaviour at the lengths of its task, as a few numbers for each, from forward passes alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from seqarena.core.model import ModelInput, ModelOutput, Predictor
from seqarena.examine.faults import ignoring_faults
from seqarena.examine.measures.fingerprint import PROJECTIONS, SHORT, Probe, jitter, logarithm, random_batch
from seqarena.examine.measures.work import count_flops, rough_flops
from seqarena.models.backbone import Backbone
from seqarena.models.user_layers.plugin_adapters import PluginLayer
from seqarena.training.runtime.devices import reseed
from seqarena.utils.watchdog import WATCHDOG

_BUDGET = 1e10  # FLOPs of one pass: about a tenth of a second
_OPENED = 0.05  # the deviation of weights that would start at zero
_NEARLY_LINEAR = 256  # positions, up to which no model of ours is slow for its size
_COUNTED = 16  # positions


class Span(NamedTuple):
    """What a model is given at once, and how many times in a row, with its state carried along."""

    length: int
    pieces: int = 1

    def __str__(self) -> str:
        return f"{self.length}x{self.pieces}" if self.pieces > 1 else str(self.length)

    @classmethod
    def parse(cls, text: str) -> "Span":
        return cls(*map(int, text.split("x")))


@dataclass(frozen=True)
class LengthProbe:
    probe: Probe
    examples: int = 1
    opens: bool = True
    """Whether weights that start at zero get small values, so that a closed gate hides nothing."""

    def alternatives(self) -> list["LengthProbe"]:
        """A user's layer may fail on a single row, overflow once it is opened, or need a GPU."""
        on_each = {each.device: each for each in self.probe.alternatives()}.values()
        return [LengthProbe(probe, *how) for probe in on_each for how in ((1, True), (2, False))]

    def measure(self, spans: Sequence[Span]) -> list[tuple[Span, list[float], list[float]]]:
        """For each span at which the model works: its numbers, and those after a jitter of its weights."""
        with self.probe.built() as predictor:
            self._open(predictor)
            first = self._each(predictor, spans)
            jitter(predictor)
            return [(span, first[span], again) for span, again in self._each(predictor, list(first)).items()]

    def affordable(self, spans: Sequence[Span], parameters: float) -> list[Span]:
        """Each halved until it is within a budget. The Neural GPU takes minutes for one of its longest examples."""
        square = 0.0
        if any(span.length > _NEARLY_LINEAR for span in spans) and rough_flops(parameters, SHORT) < _BUDGET:
            with self.probe.built() as predictor:
                self._open(predictor)
                once, twice = (count_flops(partial(self._numbers, predictor, Span(n * _COUNTED))) for n in (1, 2))
            square = max(twice - 2 * once, 0) / (2 * _COUNTED**2)
        found: list[Span] = []
        for span in spans:
            length, pieces = span
            while pieces * (rough_flops(parameters, length) + square * length**2) > _BUDGET:
                length //= 2
            is_near_one = any(each.pieces == pieces and each.length > length / 2 for each in found)
            if length * pieces > SHORT and (length == span.length or not is_near_one):
                found.append(Span(length, pieces))
        return found

    @torch.no_grad()
    def _open(self, predictor: Predictor) -> None:
        generator = torch.Generator().manual_seed(0)
        for weight in predictor.eval().parameters():
            if self.opens and weight.is_floating_point() and not weight.any():
                weight.copy_(_OPENED * torch.randn(weight.shape, generator=generator))

    def _each(self, predictor: Predictor, spans: Sequence[Span]) -> dict[Span, list[float]]:
        found = {}
        for span in spans:
            with ignoring_faults():  # the run itself will say what is wrong
                if np.isfinite(numbers := self._numbers(predictor, span)).all():
                    found[span] = numbers
        return found

    @torch.no_grad()
    def _numbers(self, predictor: Predictor, span: Span) -> list[float]:
        """Of the outputs at every position, before any pooling, and of those of each of the user's layers."""
        device, draws, state = self.probe.device, np.random.RandomState(0), None
        sums, weights = list[list[float]](), np.random.RandomState(1)

        def add(module: object, inputs: object, output: Any) -> None:
            sums.append(_summary(output.hidden if isinstance(output, ModelOutput) else output, weights))

        parts = (part for part in predictor.modules() if isinstance(part, Backbone | PluginLayer))
        hooks = [part.register_forward_hook(add) for part in parts]
        reseed(device, 0, 0)
        try:
            for piece in range(span.pieces):
                WATCHDOG.beat()
                batch = random_batch(self.probe.signature, draws, span.length, examples=self.examples)
                if span.pieces > 1:
                    batch = replace(batch, continues=np.full(len(batch.inputs), piece > 0))
                output = predictor(ModelInput.of(batch, device), state)
                add(predictor, batch, output)
                state = output.state
        finally:
            for hook in hooks:
                hook.remove()
        size, *shares = np.sum(sums, axis=0).tolist()
        return [size / len(sums), *(share / len(sums) ** 0.5 for share in shares)]


def _summary(hidden: Float[Tensor, "... width"], draws: np.random.RandomState) -> list[float]:
    """Its size, and random projections. Each has a weight for every position times one for every channel."""
    outputs = hidden.reshape(-1, hidden.shape[-1]).cpu().double().numpy()
    if not np.isfinite(size := float(np.linalg.norm(outputs))):
        return [np.nan] * (1 + PROJECTIONS)
    positions, channels = (draws.standard_normal((PROJECTIONS, count)) for count in outputs.shape)
    return [logarithm(size), *((positions @ outputs * channels).sum(axis=1) / (size or 1))]
