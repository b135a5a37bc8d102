"""Where a method adds to the training loop: to the loss, to the gradients, and to what the next batches hold."""

from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Float, Int64
from torch import Tensor, nn

from seqarena.core.batch import Batch
from seqarena.core.model import ModelOutput, Predictor
from seqarena.core.train_config import TrainConfig
from seqarena.training.runtime.distributed import DistContext


class Hook:
    """This one adds nothing. A recipe names its own as `TrainConfig.hook`."""

    stage: int | None = None
    """For `BatchRequest.stage`."""
    draws = False
    """Whether `before_update` draws random numbers, which all processes must then share."""

    def __init__(self, predictor: Predictor, recipe: TrainConfig, device: torch.device, dist: DistContext) -> None:
        self.totals: Float[Tensor, " total"] = torch.zeros(0, device=device)
        """What this process has added up. A checkpoint holds the sum over all of them."""

    def loss(
        self,
        loss: Float[Tensor, ""],
        batch: Batch,
        output: ModelOutput,
        targets: Int64[Tensor, " target"],
        share: float,
    ) -> Float[Tensor, ""]:
        """What to minimise for a micro-batch, which is this `share` of its step."""
        return loss

    def before_update(self, parameters: Sequence[nn.Parameter], step: int) -> None:
        """The gradients have been clipped."""

    def after_step(self, steps_done: int, rate: float) -> None:
        pass

    def state_dict(self) -> dict[str, Any]:
        """All else that a checkpoint must hold, as plain values."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass
