"""The Transformer of Vaswani et al. (2017), arXiv:1706.03762, on PyTorch's fused attention.

Departures: blocks are pre-norm with GELU, and positions are rotary (Su et al. 2021, arXiv:2104.09864), so no
parameter depends on the length. Attention weights are not dropped out, which would rule out the fused CPU kernel.
"""

from typing import Self

from pydantic import Field, model_validator

from seqarena.core.config import Config
from seqarena.core.model import ModelOutput, State
from seqarena.core.signature import Signature
from seqarena.nn.backbone import Backbone, BackboneConfig, BuildContext, Encoded
from seqarena.nn.kernels.attention import fused_attention
from seqarena.nn.kernels.dropout import Dropout
from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.padding import Lengths, Sequences, real_positions
from seqarena.nn.kernels.rotary import rotate
from seqarena.nn.kernels.shapes import check_input
from seqarena.nn.layers.base import Layer
from seqarena.nn.stack.residual import ResidualStack


class AttentionConfig(Config):
    heads: int = Field(4, ge=1, le=256)
    """Attention heads."""


class SelfAttention(Layer):
    """Each head has `width // heads` channels, so any width of at least `heads` will do."""

    config_class = AttentionConfig

    def __init__(self, width: int, heads: int = 4, causal: bool = True, rotary: bool = True) -> None:
        super().__init__()
        if width < heads:
            raise ValueError(f"{heads} heads need a width of at least {heads}, not {width}")
        self.heads = heads
        self.causal, self.rotary = causal, rotary
        inner = width // heads * heads
        self.inward = Linear(width, 3 * inner)
        self.outward = Linear(inner, width)

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        check_input(self, x, self.inward.in_features)
        projected = self.inward(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key = rotate(projected[:2]) if self.rotary else projected[:2]
        mask = None
        if lengths is not None and not self.causal:  # padding is on the right, where a causal layer never looks
            mask = real_positions(lengths, x.shape[1])[:, None, None]
        mixed = fused_attention(query, key, projected[2], mask, self.causal)
        return self.outward(mixed.transpose(1, 2).flatten(2))


class Transformer(ResidualStack):
    """From (batch, length, inputs) to (batch, length, width). `forward` also takes the `lengths` of padded rows."""

    def __init__(
        self,
        inputs: int,
        width: int,
        *,
        layers: int = 2,
        heads: int = 4,
        causal: bool = True,
        feedforward: int = 4,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(
            inputs, width, lambda _: SelfAttention(width, heads, causal), layers, feedforward, Dropout(dropout)
        )


class MultiHeadConfig(AttentionConfig, BackboneConfig):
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
    bidirectional: bool = False
    """Attend to later positions too. Next-step tasks refuse it."""

    def inactive_on(self, signature: Signature) -> dict[str, str]:
        idle = {} if signature.causal else {"bidirectional": "a task that builds causal models"}
        return super().inactive_on(signature) | idle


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
