"""The further fields under `train.` of the algorithmic tasks, and of the models that have penalties."""

from collections.abc import Collection
from typing import Any, ClassVar

from pydantic import Field, NonNegativeFloat, PositiveInt

from seqarena.core.config import Fraction
from seqarena.core.task import Task
from seqarena.core.train_config import TrainConfig

_PAST_EVERY_STAGE = 2**31
_PENALTY_FIELDS = {"relaxation": ("pull", "pull_growth"), "saturation": ("saturation",)}


class NeuralGpuRecipe(TrainConfig):
    hook: ClassVar[str] = "papers.neural_gpu.training.curriculum:Curriculum"

    curriculum: Fraction | None = None
    """Start short, and move on whenever the share of wrong training examples is below this; none for no curriculum."""
    gradient_noise: NonNegativeFloat = 0.0
    """The scale of noise on the gradients, which falls with the step and with that share."""
    pull: Fraction = 5e-4
    """The first weight of the penalty that draws a model's relaxed copies together."""
    pull_growth: float = Field(1.2, ge=1)
    """What that is multiplied by when the curriculum moves on. From 0.1 on, the copies are averaged too."""
    saturation: NonNegativeFloat = 1.0
    """A model's saturation cost is weighted to equal this × the rate × the loss."""
    feedback_steps: PositiveInt = 200
    """Steps between adjustments of the curriculum, the noise and the penalties' weights."""

    @classmethod
    def serves(cls, task: type[Task[Any]], penalties: Collection[str]) -> bool:
        return task.has_curriculum or bool(penalties)

    @property
    def last_stage(self) -> int | None:
        return None if self.curriculum is None else _PAST_EVERY_STAGE

    def inactive(self) -> dict[str, str]:
        return super().inactive() | ({"pull_growth": "train.curriculum"} if self.curriculum is None else {})

    def inactive_with(self, task: type[Task[Any]], penalties: Collection[str]) -> dict[str, str]:
        idle = super().inactive_with(task, penalties)
        if not task.has_curriculum:
            idle |= dict.fromkeys(("train.curriculum", "train.gradient_noise"), "an algorithmic task")
        for penalty, fields in _PENALTY_FIELDS.items():
            if penalty not in penalties:
                idle |= {f"train.{field}": f"a model with a {penalty} penalty" for field in fields}
        if self.curriculum is not None:
            idle["task.bins"] = "train.curriculum=none"
        elif not self.gradient_noise and "saturation" not in penalties:
            idle["train.feedback_steps"] = "a curriculum, gradient noise or a saturation penalty"
        return idle
