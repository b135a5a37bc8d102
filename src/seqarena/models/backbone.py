"""The contract of a backbone: the part of a model that mixes positions, and that a comparison is about."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from jaxtyping import Float, Int64
from pydantic import Field
from torch import Tensor, nn

from seqarena.core.predictor import Features, State
from seqarena.core.settings import Probability, Settings

MAX_WIDTH = 16_384


class BackboneFields(Settings):
    width: int = Field(64, ge=1, le=MAX_WIDTH)
    """The hidden width; --params sets it."""
    dropout: Probability = 0.0
    """Dropout between layers."""


@dataclass(frozen=True)
class Site:
    """What the task asks of a backbone."""

    input_width: int
    causal: bool
    max_length: int


class Backbone(nn.Module, ABC):
    """Built as `Backbone(settings, site)`. It never sees a target."""

    Fields: ClassVar[type[BackboneFields]] = BackboneFields
    version: ClassVar[int] = 1
    stateful: ClassVar[bool] = False
    width: int
    causal: bool = True
    receptive_field: int | None = None

    @abstractmethod
    def forward(
        self,
        x: Float[Tensor, "batch length input_width"],
        *,
        lengths: Int64[Tensor, " batch"] | None,
        state: State | None,
        keep: int,
    ) -> Features:
        """Hidden states of shape (batch, tail, width) for at least the last `keep` positions."""
