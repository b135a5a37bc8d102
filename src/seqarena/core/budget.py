"""How much training a run gets: steps, seconds or FLOPs."""

from dataclasses import dataclass
from typing import Literal

from seqarena.core.train_config import TrainConfig
from seqarena.utils.console import duration

_STEPS_BEFORE_ANY_IS_TIMED = 1000


@dataclass(frozen=True)
class Budget:
    """FLOPs are counted before training, which is then given the steps that they pay for."""

    amount: float
    unit: Literal["steps", "seconds", "flops"] = "steps"

    @classmethod
    def of(cls, recipe: TrainConfig) -> "Budget":
        return cls(recipe.seconds, "seconds") if recipe.seconds else cls(recipe.steps)

    def __str__(self) -> str:
        return duration(self.amount) if self.by_the_clock else f"{self.amount:,} {self.unit}"

    @property
    def by_the_clock(self) -> bool:
        return self.unit == "seconds"

    def steps(self, cost_of_a_step: float) -> int:
        """How many it pays for, if one costs so many of its seconds or FLOPs."""
        return int(self.amount) if self.unit == "steps" else max(1, round(self.amount / cost_of_a_step))

    def spent(self, steps: int, seconds: float) -> float:
        """The share that is gone after so much training."""
        return min(1.0, (seconds if self.by_the_clock else steps) / self.amount) if self.amount else 1.0

    def parts_spent(self, parts: int, steps: int, share: float) -> int:
        """Of so many equal ones. Steps are divided exactly, so that no rounding moves a validation."""
        return int(parts * share) if self.by_the_clock or not self.amount else parts * steps // int(self.amount)

    def expected_steps(self, steps: int, share: float) -> float:
        """For the schedule. By the clock, as many as make the steps so far the same share as the time so far."""
        if not self.by_the_clock:
            return self.amount
        return steps / share if share else _STEPS_BEFORE_ANY_IS_TIMED

    def position(self, steps: int, seconds: float) -> str:
        return f"step {steps:,}" + (
            f", after {duration(seconds)} of {self}" if self.by_the_clock else f" of {self.amount:,}"
        )
