"""Transformer-XL, of Dai et al. (2019), arXiv:1901.02860, with any causal layer in place of some of its attention.

    score(i, j) = (qᵢ + u) · kⱼ + (qᵢ + v) · W R(i − j),   R being sines and cosines of the distance

Each layer keeps its last inputs as the memory of the next segment, and no gradient flows into that. Departures: blocks
are pre-norm with GELU; u and v are each layer's own; every position sees the same number before it, as in the
authors' evaluation, so that the outputs do not depend on where segments are cut.
"""

from collections.abc import Callable
from itertools import count
from typing import Any

import torch
from jaxtyping import Float
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from seqarena.core.config import TaskNeeds
from seqarena.core.model import ModelOutput, State
from seqarena.core.signature import Signature
from seqarena.models.backbone import Backbone, BuildContext, Encoded
from seqarena.models.hub.source import HubSource
from seqarena.models.layer_factory import LayerFactory
from seqarena.models.sequence_model import SequenceModelSpec
from seqarena.nn.kernels.attention import fused_attention
from seqarena.nn.kernels.dropout import Dropout
from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.padding import Lengths, Sequences, real_positions
from seqarena.nn.stack.residual import ResidualStack
from seqarena.papers.sgconv.hosts.hosting import Host, PatternConfig
from seqarena.papers.sgconv.networks.transformer import TransformerConfig
from seqarena.utils.errors import InputError

_LONGEST_PERIOD = 10_000.0
_QUERIES_AT_ONCE = 128  # keeps the work on a long input linear in its length

Memory = Float[Tensor, "batch memory width+1"]
"""The last channel is 1 at real positions, so that a memory of zeros is an empty one."""


def _extended(x: Sequences, memory: Memory | None) -> Memory:
    marked = functional.pad(x, (0, 1), value=1)
    return marked if memory is None else torch.cat([memory, marked], dim=1)


class RelativeAttention(nn.Module):
    """A position sees itself and `span` before it, and as many after it unless the layer is causal."""

    def __init__(self, width: int, heads: int, span: int, causal: bool) -> None:
        super().__init__()
        self.heads, self.span, self.ahead = heads, span, 0 if causal else span
        inner = width // heads * heads
        self.query, self.key_value = Linear(width, inner, bias=False), Linear(width, 2 * inner, bias=False)
        self.distance, self.outward = Linear(width, inner, bias=False), Linear(inner, width, bias=False)
        self.content_bias = nn.Parameter(torch.zeros(heads, 1, width // heads))
        self.distance_bias = nn.Parameter(torch.zeros(heads, 1, width // heads))

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        return self._attend(x, x, None if lengths is None else real_positions(lengths, x.shape[1]))

    def step(self, x: Sequences, memory: Memory | None) -> tuple[Sequences, Memory]:
        seen = _extended(x, memory)
        return self._attend(x, seen[..., :-1], seen[..., -1] > 0), seen[:, -self.span :]

    def _split(self, x: Tensor) -> Float[Tensor, "... head position size"]:
        return x.unflatten(-1, (self.heads, -1)).transpose(-2, -3)

    def _distances(self, like: Sequences) -> Float[Tensor, "head distance size"]:
        """From −ahead to span."""
        exact, width = torch.promote_types(like.dtype, torch.float32), like.shape[2]
        rates = _LONGEST_PERIOD ** -(torch.arange(0, width, 2, device=like.device, dtype=exact) / width)
        angles = torch.arange(-self.ahead, self.span + 1, device=like.device, dtype=exact)[:, None] * rates
        return self._split(self.distance(torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width].to(like.dtype)))

    def _attend(self, x: Sequences, seen: Sequences, real: Tensor | None) -> Sequences:
        """`seen` ends with `x`."""
        query, (key, value) = self._split(self.query(x)), map(self._split, self.key_value(seen).chunk(2, dim=2))
        distances, total, parts = self._distances(x).transpose(1, 2), seen.shape[1], []
        for start, block in zip(count(total - x.shape[1], _QUERIES_AT_ONCE), query.split(_QUERIES_AT_ONCE, dim=2)):
            end = start + block.shape[2]
            keys = slice(max(0, start - self.span), min(total, end + self.ahead))
            gaps = torch.arange(start, end, device=x.device)[:, None] - torch.arange(total, device=x.device)[keys]
            near = gaps.clamp(-self.ahead, self.span)
            hidden = near != gaps
            if real is not None:
                hidden = hidden | (~real[:, None, None, keys] & (gaps != 0))  # padding sees itself, so no row is empty
            by_distance = (block + self.distance_bias) @ distances
            places = (near + self.ahead).expand(*block.shape[:2], -1, -1)
            bias = (by_distance.gather(3, places) * block.shape[3] ** -0.5).masked_fill(hidden, -torch.inf)
            asked = (block + self.content_bias).to(block.dtype)
            parts.append(fused_attention(asked, key[:, :, keys], value[:, :, keys], bias.to(block.dtype)))
        return self.outward(torch.cat(parts, dim=2).transpose(1, 2).flatten(2))


class WindowCache(nn.Module):
    """Gives any causal layer a memory, by running it over the last `span` inputs again."""

    def __init__(self, layer: nn.Module, span: int) -> None:
        super().__init__()
        self.layer, self.span = layer, span

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        return self.layer(x, lengths)

    def step(self, x: Sequences, memory: Memory | None) -> tuple[Sequences, Memory]:
        seen = _extended(x, memory)
        return self.layer(seen[..., :-1], None)[:, -x.shape[1] :], seen[:, -self.span :]


class XlConfig(TransformerConfig):
    memory: int = Field(64, ge=1, le=65_536)
    """How many earlier positions attention sees, in this segment or those before."""

    def adapted(self, needs: TaskNeeds) -> dict[str, Any]:
        enough = 0 if needs.reach is None or "memory" in needs.fixed else -(-(needs.reach - 1) // self.layers)
        return super().adapted(needs) | ({"memory": enough} if enough > self.memory else {})


class HybridConfig(PatternConfig):
    long_memory: int = Field(128, ge=1, le=1_000_000)
    """How many earlier positions the mixer is given with each segment, and the length of SGConv's kernel."""

    def inactive_on(self, signature: Signature) -> dict[str, str]:
        idle = {} if signature.next_step else {"long_memory": "a next-step task, which is read in segments"}
        return super().inactive_on(signature) | idle


class XlBackbone(Backbone):
    config_class = XlConfig
    stateful = steps = True
    needs = ("task.history",)

    def __init__(
        self, settings: XlConfig, context: BuildContext, mixer: Callable[[int, bool], nn.Module | None]
    ) -> None:
        """`mixer` gives the layer for a depth and a choice of causality, or None for attention."""
        super().__init__()
        self.width, self.causal = settings.width, context.causal and not settings.bidirectional
        others = [mixer(depth, self.causal) for depth in range(settings.layers)]
        layers = (own or RelativeAttention(self.width, settings.heads, settings.memory, self.causal) for own in others)
        self.stack = ResidualStack(
            context.input_width, self.width, lambda _: next(layers), settings.layers, settings.feedforward,
            Dropout(settings.dropout),
        )  # fmt: skip
        if not any(others):
            self.receptive_field = 1 + settings.layers * settings.memory
        self._carries = context.next_step

    def forward(self, x: Encoded, *, lengths: Lengths, state: State | None, keep: int) -> ModelOutput:
        return self.step(x, state) if self._carries else ModelOutput(self.stack(x, lengths, keep))

    def step(self, x: Encoded, state: State | None) -> ModelOutput:
        return ModelOutput(*self.stack.step_blocks(x, state))


class TransformerXl(Host, SequenceModelSpec):
    def __init__(self, name: str, mixer: LayerFactory | None, source: HubSource | None = None) -> None:
        if source:
            raise InputError(f"{name} cannot start from hub weights. Leave @{source.name} out.")
        SequenceModelSpec.__init__(self, name, XlBackbone)
        Host.__init__(self, name, mixer)
        self.backbone_fields = self.with_mixers_fields(XlConfig, *([HybridConfig] if mixer else []))

    def build_backbone(self, settings: Any, context: BuildContext) -> Backbone:
        length = context.max_length
        if self.mixer and context.next_step:  # to a user's layer, max_length promises the longest input
            length = settings.long_memory + length * self.mixer.is_plugin

        def mixer(depth: int, causal: bool) -> nn.Module | None:
            own = BuildContext(settings.width, causal, length, context.next_step)
            layer = self.in_place_of_attention(settings, depth, own)
            return None if layer is None else WindowCache(layer, settings.long_memory)

        return XlBackbone(settings, context, mixer)
