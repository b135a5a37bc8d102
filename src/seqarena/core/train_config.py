"""How a model is trained: the fields under `train.`."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from seqarena.core.config import Config, Fraction, Probability

# These change how work is done or saved, and not its mathematics, so a run's id leaves them out.
RUNTIME_FIELDS = {"checkpoint_steps", "checkpoint_seconds", "compile", "recompute"}


class TrainConfig(Config):
    steps: NonNegativeInt = 1000
    """Optimiser steps."""
    seconds: PositiveFloat | None = None
    """Train for this long instead, with a schedule that follows the clock; --seconds sets it."""
    batch_size: int = Field(32, ge=1, le=65_536)
    """Examples in a step."""
    optimizer: Literal["adamw", "adamax", "muon", "rmsprop", "sgd"] = "adamw"
    """adamw (plain Adam when there is no weight decay), adamax, muon (with adamw beside it), rmsprop or sgd."""
    lr: float = Field(2e-3, gt=0, le=1e30)
    """The highest learning rate."""
    beta2: float = Field(0.999, gt=0, lt=1)
    """How long adamw, also beside muon, and adamax remember a gradient's size."""
    eps: PositiveFloat = 1e-8
    """What an adaptive optimiser adds to that size."""
    weight_decay: NonNegativeFloat = 0.0
    """Decoupled for adamw and muon, an L2 term for the others."""
    clip: PositiveFloat | None = 1.0
    """The largest gradient norm, or none."""
    reduction: Literal["target", "example", "batch"] = "target"
    """What weighs alike in a step's loss: each target, each example's sum, or each micro-batch's mean."""
    schedule: Literal["constant", "cosine", "linear", "step", "plateau"] = "cosine"
    """How the rate falls: constant, cosine, linear, step (once) or plateau (when validation stalls)."""
    warmup: Fraction = 0.0
    """The share of the steps over which the rate rises."""
    decay_start: Fraction = 0.0
    """The share of the steps after which a cosine, linear or step schedule lowers the rate."""
    decay_factor: float = Field(0.1, gt=0, lt=1)
    """What a step or plateau schedule multiplies the rate by."""
    patience: PositiveInt = 3
    """A plateau is a validation loss worse than each of this many before it."""
    average: Probability = 0.0
    """The decay of a moving average of the weights, which is then what is scored; 0 for none."""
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
    validations: PositiveInt = 20
    """How many times, evenly spaced, validation is scored. The best of them is kept."""
    valid_limit: PositiveInt | None = None
    """Validate on a fixed sample of this many examples. The test split is not affected."""
    precision: Literal["fp32", "tf32", "bf16"] = "fp32"
    """tf32 lets CUDA round products. bf16 trains under autocast; weights stay in fp32, and scoring if the layer can."""
    accumulate: int = Field(1, ge=1, le=65_536)
    """Take each process's share of a batch in this many parts. It saves memory, and the batch stays the same."""
    recompute: bool = False
    """Activation checkpointing: run each block again in the backward pass, to save memory."""
    compile: bool = False
    """Train through torch.compile."""
    checkpoint_steps: PositiveInt = 5000
    """Save a checkpoint every so many steps."""
    checkpoint_seconds: PositiveFloat = 60.0
    """Save a checkpoint when the last is this old."""

    @property
    def tf32(self) -> bool:
        return self.precision == "tf32"

    def rows(self, processes: int) -> int:
        """How many examples a process takes at once."""
        return -(-self.batch_size // (self.accumulate * processes))

    def inactive(self) -> dict[str, str]:
        schedules = {
            "decay_start": ("cosine", "linear", "step"),
            "decay_factor": ("step", "plateau"),
            "patience": ("plateau",),
        }
        inactive = {
            field: f"train.schedule={' or '.join(names)}"
            for field, names in schedules.items()
            if self.schedule not in names
        }
        if self.seconds is not None:
            inactive["steps"] = "train.seconds=none"
        if self.optimizer not in ("adamw", "adamax", "muon"):
            inactive["beta2"] = "train.optimizer=adamw, adamax or muon"
        if self.optimizer == "sgd":
            inactive["eps"] = "another optimiser than sgd"
        if self.curriculum is None:
            inactive["pull_growth"] = "train.curriculum"
        return inactive
