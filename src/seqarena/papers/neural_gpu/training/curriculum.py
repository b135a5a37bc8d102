"""What training adjusts from its own progress: the curriculum, penalty weights and gradient noise.

All of it changes only at the end of a period, from totals over that period, so no step waits for a device.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Float, Int64
from torch import Tensor, nn

from seqarena.core.batch import Batch
from seqarena.core.model import ModelOutput, Predictor
from seqarena.papers.neural_gpu.networks.cellular import NeuralGpu
from seqarena.papers.neural_gpu.training.recipe import NeuralGpuRecipe
from seqarena.training.hook import Hook
from seqarena.training.runtime.distributed import DistContext
from seqarena.utils.transfer import to_device

_PULL_THAT_MERGES = 0.1
_HEAVIEST_SATURATION = 1e-3
_TOLERATED_ERROR = 0.02
_NOISE_DECAY = 0.55
_EXAMPLES, _WRONG, _LOSS, _SATURATION = range(4)


class Curriculum(Hook):
    def __init__(self, predictor: Predictor, recipe: NeuralGpuRecipe, device: torch.device, dist: DistContext) -> None:
        self.predictor, self.recipe, self.dist = predictor, recipe, dist
        self.totals = torch.zeros(4, device=device)
        self.draws = recipe.gradient_noise > 0
        self.stage = None if recipe.curriculum is None else 0
        """How many periods have ended with the error below the curriculum's threshold."""
        self.error = 1.0
        """The share of training examples that had a wrong symbol, in the last period."""
        self.saturation_weight = _HEAVIEST_SATURATION

    def state_dict(self) -> dict[str, Any]:
        return {"stage": self.stage or 0, "error": self.error, "saturation_weight": self.saturation_weight}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.stage = None if self.stage is None else state["stage"]
        self.error, self.saturation_weight = state["error"], state["saturation_weight"]

    @property
    def pull(self) -> float:
        """It stops growing at 1, where it already holds merged copies together."""
        if not self.recipe.pull:
            return 0.0
        return math.exp(min(0.0, math.log(self.recipe.pull) + (self.stage or 0) * math.log(self.recipe.pull_growth)))

    def loss(
        self,
        loss: Float[Tensor, ""],
        batch: Batch,
        output: ModelOutput,
        targets: Int64[Tensor, " target"],
        share: float,
    ) -> Float[Tensor, ""]:
        """Note how a micro-batch went, and add its penalties."""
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
            loss = loss + self.saturation_weight * cost
        if "relaxation" in output.penalties:
            loss = loss + share * self.pull * output.penalties["relaxation"]
        return loss

    def before_update(self, parameters: Sequence[nn.Parameter], step: int) -> None:
        excess = max(0.0, self.error - _TOLERATED_ERROR)
        deviation = self.recipe.gradient_noise * math.sqrt((step + 1) ** -_NOISE_DECAY * excess)
        for parameter in parameters if deviation else ():
            if parameter.grad is not None:
                parameter.grad.add_(torch.randn_like(parameter.grad), alpha=deviation)

    def after_step(self, steps_done: int, rate: float) -> None:
        if steps_done % self.recipe.feedback_steps:
            return
        examples, wrong, loss, saturation = self.dist.sum(self.totals).tolist()
        self.totals.zero_()
        if saturation:
            self.saturation_weight = min(_HEAVIEST_SATURATION, self.recipe.saturation * rate * loss / saturation)
        if examples:
            self.error = wrong / examples
        if self.recipe.curriculum is not None and self.error < self.recipe.curriculum:
            if self.pull >= _PULL_THAT_MERGES:
                for network in self.predictor.modules():
                    if isinstance(network, NeuralGpu):
                        network.merge_copies()
            self.stage = (self.stage or 0) + 1
