"""BERT, of Devlin, Chang, Lee and Toutanova (2018), arXiv:1810.04805, with any layer in place of its attention.

    x ← norm(token + segment + position);   then in each layer   x ← norm(x + mixer(x)),  x ← norm(x + feed-forward(x))

A sequence is classified from tanh(W x₀), and a hidden token is filled in from norm(GELU(W x)). Departures: the
embedding may be narrower than the layers, as in ELECTRA; attention weights are not dropped out, which would rule out
the fused CPU kernel; new weights start as PyTorch's own do; there is no next-sentence task.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from pydantic import Field
from torch import nn
from torch.nn import functional

from seqarena.core.config import Config
from seqarena.core.model import ModelOutput, Predictor, State
from seqarena.core.signature import Signature
from seqarena.core.task import PairTokenizer
from seqarena.models.backbone import Backbone, BuildContext, Encoded
from seqarena.models.hub.source import HubSource
from seqarena.models.layer_factory import LayerFactory
from seqarena.models.sequence_model import SequenceModelSpec
from seqarena.nn.kernels.dropout import Dropout
from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.padding import Lengths, Sequences
from seqarena.nn.layers.self_attention import SelfAttention
from seqarena.papers.sgconv.hosts.bert_weights import BertWeights
from seqarena.papers.sgconv.hosts.hosting import Host, PatternConfig
from seqarena.papers.sgconv.networks.transformer import MultiHeadConfig
from seqarena.utils.errors import InputError

_EPSILON = 1e-12
_POSITION_STD = 0.02


class BertConfig(MultiHeadConfig):
    layers: int = Field(2, ge=1, le=256)
    """Layers of a mixer and a feed-forward network."""
    heads: int = Field(2, ge=1, le=256)
    """Attention heads."""
    feedforward: int = Field(4, ge=1, le=64)
    """The feed-forward network's width, in multiples of the width."""
    positions: int | None = Field(None, ge=1, le=1_000_000)
    """The longest input that it will ever take, also when it is fine-tuned; none for the task's."""


class BertLayer(nn.Module):
    def __init__(self, mixer: nn.Module, width: int, inner: int, dropout: Dropout) -> None:
        super().__init__()
        self.mixer, self.mixer_norm = mixer, nn.LayerNorm(width, _EPSILON)
        self.inward, self.outward, self.norm = Linear(width, inner), Linear(inner, width), nn.LayerNorm(width, _EPSILON)
        self.dropout = dropout

    def forward(self, x: Sequences, lengths: Lengths, read: slice) -> Sequences:
        x = self.mixer_norm(x[:, read] + self.dropout(self.mixer(x, lengths)[:, read]))
        return self.norm(x + self.dropout(self.outward(functional.gelu(self.inward(x)))))


class BertBackbone(Backbone):
    config_class = BertConfig
    has_causal_form = causal = False
    pools = True

    def __init__(self, settings: BertConfig, context: BuildContext, mixer: Callable[[int], nn.Module | None]) -> None:
        """`mixer` gives the layer for a depth, or None for attention."""
        super().__init__()
        self.width = width = settings.width
        self.positions = nn.Embedding(settings.positions or context.max_length, context.input_width)
        nn.init.normal_(self.positions.weight, std=_POSITION_STD)
        self.norm = nn.LayerNorm(context.input_width, _EPSILON)
        self.dropout = Dropout(settings.dropout)
        self.projection = nn.Identity() if context.input_width == width else Linear(context.input_width, width)
        mixers = (mixer(d) or SelfAttention(width, settings.heads, False, rotary=False) for d in range(settings.layers))
        self.layers = nn.ModuleList(
            BertLayer(each, width, settings.feedforward * width, self.dropout) for each in mixers
        )
        self.pooler = nn.Sequential(Linear(width, width), nn.Tanh(), self.dropout) if context.pooled else None
        self.filler = (
            nn.Sequential(Linear(width, width), nn.GELU(), nn.LayerNorm(width, _EPSILON))
            if context.token_targets
            else None
        )
        self._require_positions(context.max_length)

    def _require_positions(self, length: int) -> None:
        if length > (known := self.positions.num_embeddings):
            raise InputError(
                f"This BERT has learnt {known:,} positions and cannot take {length:,}. Use a shorter task.length, or "
                "train it anew with more model.positions."
            )

    def forward(self, x: Encoded, *, lengths: Lengths, state: State | None, keep: int) -> ModelOutput:
        self._require_positions(x.shape[1])
        x = self.projection(self.dropout(self.norm(x + self.positions.weight[: x.shape[1]])))
        read = slice(-keep, None) if self.pooler is None else slice(1)
        for depth, layer in enumerate(self.layers, 1):
            x = layer(x, lengths, read if depth == len(self.layers) else slice(None))
        ending = self.pooler or self.filler
        return ModelOutput(x if ending is None else ending(x))


class Bert(Host, SequenceModelSpec):
    ignores = ("model.pooling",)  # it reads its first position

    def __init__(self, name: str, mixer: LayerFactory | None, source: HubSource | None = None) -> None:
        self._weights = BertWeights(source) if source else None
        SequenceModelSpec.__init__(self, name, BertBackbone)
        Host.__init__(self, name, mixer, self._weights)
        self.backbone_fields = self.with_mixers_fields(BertConfig, *([PatternConfig] if mixer else []))

    @cached_property
    def pair_tokenizer(self) -> PairTokenizer | None:
        return self._weights.tokenizer if self._weights else None

    def require_suited_to(self, signature: Signature) -> None:
        super().require_suited_to(signature)
        if self._weights and not signature.segmented:
            raise InputError(f"{self.name} has its own tokeniser, which only GLUE's tasks and masked-lm can use.")

    def shape(self, signature: Signature) -> dict[str, Any]:
        return self._weights.shape if self._weights else {}

    def build_backbone(self, settings: Any, context: BuildContext) -> Backbone:
        own = BuildContext(settings.width, False, settings.positions or context.max_length)
        return BertBackbone(settings, context, lambda depth: self.in_place_of_attention(settings, depth, own))

    def build(self, settings: Config, signature: Signature) -> Predictor:
        predictor = super().build(settings, signature)
        if self._weights and torch.get_default_device().type != "meta":
            self._weights.load_into(predictor)
        return predictor
