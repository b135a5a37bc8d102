"""The Transformer as the whole backbone."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from seqarena.core.config import CAUSAL_ONLY
from seqarena.core.model import ModelOutput, State
from seqarena.models.backbone import Backbone, BuildContext, Encoded
from seqarena.nn.kernels.padding import Lengths
from seqarena.nn.layers.self_attention import AttentionConfig
from seqarena.nn.networks.config import NetworkConfig
from seqarena.nn.networks.transformer import Transformer


class MultiHeadConfig(AttentionConfig, NetworkConfig):
    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width < self.heads:
            raise ValueError(f"model.width ({self.width}) is less than model.heads ({self.heads}). Change one of them")
        return self


class TransformerConfig(MultiHeadConfig):
    layers: int = Field(2, ge=1, le=256)
    """Blocks of attention and a feed-forward layer."""
    feedforward: int = Field(4, ge=0, le=64)
    """The feed-forward layer's width, in multiples of the width; 0 for none."""
    bidirectional: Annotated[bool, CAUSAL_ONLY] = False
    """Attend to later positions too. Next-step tasks refuse it."""


class TransformerBackbone(Backbone):
    config_class = TransformerConfig

    def __init__(self, settings: TransformerConfig, context: BuildContext) -> None:
        super().__init__()
        self.width = settings.width
        self.causal = context.causal and not settings.bidirectional
        shape = settings.model_dump(include={"width", "layers", "heads", "feedforward", "dropout"})
        self.transformer = Transformer(context.input_width, causal=self.causal, **shape)

    def forward(self, x: Encoded, *, lengths: Lengths, state: State | None, keep: int) -> ModelOutput:
        return ModelOutput(self.transformer(x, lengths, keep))
