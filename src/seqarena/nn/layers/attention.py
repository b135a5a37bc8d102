"""Attention as in Llama (Touvron et al. 2023, arXiv:2302.13971): rotary positions and no biases.

    y = W · softmax(rotate(q) · rotate(k)ᵀ / √size) · v

Several heads may share their keys and values (arXiv:2305.13245), and a window w admits only positions less than w away.
"""

from typing import Annotated

import torch
from jaxtyping import Float
from torch import Tensor

from seqarena.nn.kernels import whole_layers
from seqarena.nn.kernels.padding import Lengths, Sequences
from seqarena.nn.kernels.rotary import rotate
from seqarena.nn.kernels.shapes import check_input, check_step
from seqarena.nn.kernels.windowed_attention import HeadSequences, windowed_attention
from seqarena.nn.layers.base import Layer, about
from seqarena.nn.layers.parts import Heads, by_head, count_heads, head_size, projection, runs_whole

Cache = tuple[Float[Tensor, "batch kv_head past size"], Float[Tensor, "batch kv_head past size"]]
Window = Annotated[int | None, about("Attend only to positions less than this far away; none for all.", ge=1)]


class Attention(Layer):
    """The arguments are the fields of `seqarena info attention`."""

    def __init__(
        self,
        width: int,
        causal: bool = True,
        *,
        heads: Annotated[
            Heads, about("Attention heads; none for heads of about 64 channels, and at least two.")
        ] = None,
        kv_heads: Annotated[
            Heads, about("Heads of keys and values, which must divide the heads; none for as many.")
        ] = None,
        window: Window = None,
    ) -> None:
        super().__init__()
        groups = kv_heads or 1
        heads = heads or -(-count_heads(width, 64) // groups) * groups
        if heads % groups:
            raise ValueError(f"kv_heads ({kv_heads}) must divide heads ({heads})")
        self.causal, self.window, self.receptive_field = causal, window, window
        self.heads = [heads, kv_heads or heads, kv_heads or heads]
        size = head_size(width, heads)
        self.in_proj = projection(width, sum(self.heads) * size)
        self.out_proj = projection(heads * size, width)

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        check_input(self, x, self.in_proj.in_features)
        inward, outward = self.in_proj, self.out_proj
        sees_all = (self.window or x.shape[1]) >= x.shape[1] and (self.causal or lengths is None)
        if sees_all and self.heads[0] == self.heads[1] and runs_whole(self, Attention, x, [inward, outward]):
            return whole_layers.attention(x, inward.weight, outward.weight, self.heads[0], self.causal)
        q, k, v = self._project(x)
        return self._attend(rotate(q), rotate(k), v, lengths)

    def step(self, x: Sequences, state: Cache | None = None) -> tuple[Sequences, Cache]:
        """The outputs for one or more further positions, and the keys and values to pass with the next ones."""
        check_step(self, self.causal, x, self.in_proj.in_features, state)
        q, k, v = self._project(x)
        past = 0 if state is None else state[0].shape[2]
        k = k if self.window else rotate(k, past)
        if state is not None:
            k, v = torch.cat([state[0], k], dim=2), torch.cat([state[1], v], dim=2)
        if not self.window:
            return self._attend(rotate(q, past), k, v), (k, v)
        # A window's keys are kept unturned, and count from its start, so that no angle grows large in a long text.
        kept = slice(max(0, k.shape[2] - self.window + 1), None)
        return self._attend(rotate(q, past), rotate(k), v), (k[:, :, kept].clone(), v[:, :, kept].clone())

    def _project(self, x: Sequences) -> tuple[HeadSequences, ...]:
        return by_head(self.in_proj(x), sum(self.heads)).transpose(1, 2).split(self.heads, dim=1)

    def _attend(self, q: HeadSequences, k: HeadSequences, v: HeadSequences, lengths: Lengths = None) -> Sequences:
        if (sharing := q.shape[1] // k.shape[1]) > 1:
            k, v = k.repeat_interleave(sharing, dim=1), v.repeat_interleave(sharing, dim=1)
        return self.out_proj(windowed_attention(q, k, v, self.window, self.causal, lengths).transpose(1, 2).flatten(2))
