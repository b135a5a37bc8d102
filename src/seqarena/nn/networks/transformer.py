"""The Transformer of Vaswani et al. (2017), arXiv:1706.03762. Departure: blocks are pre-norm, with GELU."""

from seqarena.nn.kernels.dropout import Dropout
from seqarena.nn.layers.self_attention import SelfAttention
from seqarena.nn.stack.residual import ResidualStack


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
