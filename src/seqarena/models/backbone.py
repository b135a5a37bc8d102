"""What stands between a task's encoder and its head: the stack of layers, or a whole network as a paper builds it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from seqarena.core.model import ModelOutput, State
from seqarena.nn.kernels.padding import Lengths
from seqarena.nn.networks.config import NetworkConfig

Encoded = Float[Tensor, "batch length input_width"]


@dataclass(frozen=True)
class BuildContext:
    """What the task asks of a backbone."""

    input_width: int
    causal: bool
    max_length: int
    next_step: bool = False
    """Whether a model that looks ahead is refused."""
    pooled: bool = False
    """Whether an example has one target."""
    token_targets: bool = False
    layer_idx: int = 0
    """For a layer: the depth of its block, from 0."""
    n_layers: int = 1
    """For a layer: how many blocks there are."""
    n_residuals: int = 1
    """For a layer: how many residual branches a block has."""


class Backbone(nn.Module, ABC):
    """Built as `Backbone(settings, context)`. It never sees a target."""

    config_class: ClassVar[type[NetworkConfig]] = NetworkConfig
    version: ClassVar[int] = 1
    stateful: ClassVar[bool] = False
    """Whether `forward` takes and returns a state, so that training can carry it from batch to batch."""
    steps: bool = False
    """Whether its causal form has a `step`."""
    has_causal_form: ClassVar[bool] = True
    penalties: ClassVar[tuple[str, ...]] = ()
    """The names of those that it returns in training."""
    needs: ClassVar[tuple[str, ...]] = ()
    """See `ModelSpec.needs`."""
    embedding_bound: ClassVar[float | None] = None
    """Asks for token embeddings that start uniform within ± this."""
    mixes_precision: ClassVar[bool] = True
    pools: ClassVar[bool] = False
    """Whether, on a pooled task, it gives one summary of each row in place of the positions."""
    width: int
    causal: bool = True
    receptive_field: int | None = None
    """How many positions reach one output, from one side and counting its own."""

    @abstractmethod
    def forward(self, x: Encoded, *, lengths: Lengths, state: State | None, keep: int) -> ModelOutput:
        """Hidden states of shape (batch, tail, width) for at least the last `keep` positions."""

    def step(self, x: Encoded, state: State | None) -> ModelOutput:
        """Hidden states for the positions after those that `state` remembers, equal to those of `forward`."""
        if not self.stateful:
            raise NotImplementedError(f"{type(self).__name__} cannot step")
        return self(x, lengths=None, state=state, keep=x.shape[1])

    def carry(
        self, x: Encoded, continues: Bool[Tensor, " batch"], *, lengths: Lengths, state: State | None, keep: int
    ) -> ModelOutput:
        """`forward` on a batch of which some rows go on from the batch before. The others start afresh."""
        if state is not None:
            state = tuple(torch.where(continues.view(-1, *[1] * (s.ndim - 1)), s, 0) for s in state)
        return self(x, lengths=lengths, state=state, keep=keep)

    def resample(self, spacing: int) -> None:
        """Read inputs whose positions lie `spacing` of training's steps apart. Most models cannot adapt."""

    def trace(self, x: Float[Tensor, "1 length input_width"]) -> Float[Tensor, "step length width"] | None:
        """See `Predictor.trace`."""
        return None
