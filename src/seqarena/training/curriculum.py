"""What training adjusts from its own progress: the curriculum, penalty weights and gradient noise.

All of it changes only at the end of a period, from totals over that period, so no step waits for a device.
"""

import math
from collections.abc import Sequence

import torch
from jaxtyping import Float, Int64
from pydantic import BaseModel
from torch import Tensor, nn

from seqarena.core.batch import Batch
from seqarena.core.model import ModelOutput, Predictor
from seqarena.core.train_config import TrainConfig
from seqarena.training.runtime.distributed import DistContext
from seqarena.utils.transfer import to_device

_PULL_THAT_MERGES = 0.1
_HEAVIEST_SATURATION = 1e-3
_TOLERATED_ERROR = 0.02
_NOISE_DECAY = 0.55
_EXAMPLES, _WRONG, _LOSS, _SATURATION = range(4)


class CurriculumState(BaseModel):
    stage: int = 0
    """How many periods have ended with the error below the curriculum's threshold."""
    error: float = 1.0
    """The share of training examples that had a wrong symbol, in the last period."""
    saturation_weight: float = _HEAVIEST_SATURATION


class Curriculum:
    def __init__(self, predictor: Predictor, recipe: TrainConfig, device: torch.device, dist: DistContext) -> None:
        self.dist = dist
        self.predictor = predictor
        self.recipe = recipe
        self.controls = CurriculumState()
        self.totals: Float[Tensor, "4"] = torch.zeros(4, device=device)

    @property
    def stage(self) -> int | None:
        return None if self.recipe.curriculum is None else self.controls.stage

    @property
    def pull(self) -> float:
        """It stops growing at 1, where it already holds merged copies together."""
        if not self.recipe.pull:
            return 0.0
        return math.exp(min(0.0, math.log(self.recipe.pull) + self.controls.stage * math.log(self.recipe.pull_growth)))

    def observe(
        self,
        batch: Batch,
        output: ModelOutput,
        targets: Int64[Tensor, " target"],
        loss: Float[Tensor, ""],
        share: float,
    ) -> Float[Tensor, ""]:
        """Note how a micro-batch went, and add its penalties to `loss`. It is this `share` of its step."""
        if self.recipe.curriculum is not None or self.recipe.gradient_noise:
            with torch.no_grad():
                rows = to_device(batch.places[0], targets.device)
                wrong = (self.predictor.head.answer(output.hidden) != targets).float()
                self.totals[_WRONG] += wrong.new_zeros(len(batch.inputs)).index_add_(0, rows, wrong).count_nonzero()
                self.totals[_EXAMPLES] += len(batch.inputs)
        if self.recipe.saturation and "saturation" in output.penalties:
            cost = share * output.penalties["saturation"]
            self.totals[_LOSS] += loss.detach()
            self.totals[_SATURATION] += cost.detach()
            loss = loss + self.controls.saturation_weight * cost
        if "relaxation" in output.penalties:
            loss = loss + share * self.pull * output.penalties["relaxation"]
        return loss

    def add_noise(self, parameters: Sequence[nn.Parameter], step: int) -> None:
        excess = max(0.0, self.controls.error - _TOLERATED_ERROR)
        deviation = self.recipe.gradient_noise * math.sqrt((step + 1) ** -_NOISE_DECAY * excess)
        for parameter in parameters if deviation else ():
            if parameter.grad is not None:
                parameter.grad.add_(torch.randn_like(parameter.grad), alpha=deviation)

    def end_step(self, steps_done: int, rate: float) -> None:
        if steps_done % self.recipe.feedback_steps:
            return
        examples, wrong, loss, saturation = self.dist.sum(self.totals).tolist()
        self.totals.zero_()
        if saturation:
            self.controls.saturation_weight = min(
                _HEAVIEST_SATURATION, self.recipe.saturation * rate * loss / saturation
            )
        if examples:
            self.controls.error = wrong / examples
        if self.recipe.curriculum is not None and self.controls.error < self.recipe.curriculum:
            if self.pull >= _PULL_THAT_MERGES:
                self.predictor.merge_copies()
            self.controls.stage += 1
