"""Multi-head attention (Vaswani et al. 2017, arXiv:1706.03762), on PyTorch's fused kernels.

Departures: positions are rotary (Su et al. 2021, arXiv:2104.09864), so no parameter depends on the length. Attention
weights are not dropped out, which would rule out the fused CPU kernel.
"""

from pydantic import Field

from seqarena.core.config import Config
from seqarena.nn.kernels.attention import fused_attention
from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.padding import Lengths, Sequences, real_positions
from seqarena.nn.kernels.rotary import rotate
from seqarena.nn.kernels.shapes import check_input
from seqarena.nn.layers.base import Layer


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
