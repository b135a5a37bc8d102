"""How a model is trained: the fields under `train.`."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from seqarena.core.config import Config, Fraction, Probability, parse_config
from seqarena.core.registry import hooks
from seqarena.utils.errors import InputError

if TYPE_CHECKING:
    from seqarena.core.task import Task

# These change how work is done or saved, and not its mathematics, so a run's id leaves them out.
RUNTIME_FIELDS = {"checkpoint_steps", "checkpoint_seconds", "compile", "recompute"}
_REMOVED = {
    "valid_sample": "train.valid_limit always takes a fixed sample of the whole split",
    "latest_at_chance": "the latest checkpoint at chance is kept wherever task.select_length is above task.length",
}


class TrainConfig(Config):
    hook: ClassVar[str] = "training.hook:Hook"
    """Where the class lies that carries a subclass's fields out. It needs torch, and this module does not."""

    steps: NonNegativeInt = 1000
    """Optimiser steps."""
    seconds: PositiveFloat | None = None
    """Train for this long instead, with a schedule that follows the clock; --seconds sets it."""
    tokens_per_parameter: float | None = Field(None, gt=0, le=1e6)
    """On running text: the size, counted without embeddings, gets so many tokens and decides the recipe."""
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

    @property
    def last_stage(self) -> int | None:
        """The `BatchRequest.stage` at which batches cost the most."""
        return None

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
        return inactive

    @classmethod
    def serves(cls, task: "type[Task[Any]]", penalties: Collection[str]) -> bool:
        """Whether these are the fields for that task, and a model that has those penalties."""
        return True

    def inactive_with(self, task: "type[Task[Any]]", penalties: Collection[str]) -> dict[str, str]:
        """As `inactive`, but for that task and model, and by dotted names."""
        return {f"train.{name}": need for name, need in self.inactive().items()}


def recipe_class(task: "type[Task[Any]]", penalties: Collection[str] = ()) -> type[TrainConfig]:
    """A paper's own subclass, where it has one for this task or model."""
    kinds: list[type[TrainConfig]] = [*hooks("recipe"), TrainConfig]
    return next(kind for kind in kinds if kind.serves(task, penalties))


def parse_recipe(values: Mapping[str, Any], task: "type[Task[Any]]", penalties: Collection[str]) -> TrainConfig:
    kind = recipe_class(task, penalties)
    for name in sorted(values.keys() - kind.model_fields.keys()):
        if name in _REMOVED:
            raise InputError(f"train.{name} no longer exists: {_REMOVED[name]}. Leave it out.")
        for other in hooks("recipe"):
            if need := name in other.model_fields and other().inactive_with(task, penalties).get(f"train.{name}"):
                raise InputError(f"train.{name} would have no effect: it needs {need}. Leave it out.")
    return parse_config(kind, values, "train")
