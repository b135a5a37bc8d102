"""Puts an encoder and a head, chosen by the task's kinds, around a backbone."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, Literal

import torch
from jaxtyping import Float
from pydantic import Field, PositiveFloat, PositiveInt, field_validator
from torch import Tensor, nn

from seqarena.core.config import Config, Probability, derived_config
from seqarena.core.model import Head, ModelInput, ModelOutput, ModelSpec, Predictor, State
from seqarena.core.signature import Bits, Classes, Images, Signature, Tokens, Vectors
from seqarena.models.backbone import Backbone, BuildContext
from seqarena.models.decompression import Decompressor
from seqarena.models.heads import BitsHead, ClassHead, PairHead, RegressionHead
from seqarena.models.softmax import TokenHead
from seqarena.nn.kernels.dropout import Dropout
from seqarena.nn.kernels.padding import mean_of_ends, mean_over_positions
from seqarena.nn.networks.config import MAX_WIDTH
from seqarena.utils.errors import InputError

_EMBEDDING_STD = 0.05
_combine = lru_cache(maxsize=256)(derived_config)
# Without one of these, the task's own positions are read.
_POOLS = {"mean": mean_over_positions, "ends": mean_of_ends, "first": lambda x, lengths: x[:, 0]}


class TokenInputConfig(Config):
    embedding: int | None = Field(128, ge=1, le=MAX_WIDTH)
    """The embedding's width, which --params leaves alone; none for the model's own width, whatever that comes to."""
    embedding_std: PositiveFloat | None = None
    """The size of its first values; none for 1, or 0.05 where it is tied."""
    embedding_dropout: Probability = 0.0
    """Dropout on the embedded input."""


class TokenTargetConfig(Config):
    tied: bool = True
    """Use the embedding as the softmax's weights, through a projection if the widths differ."""
    cutoffs: tuple[PositiveInt, ...] = ()
    """The ids at which the adaptive softmax's clusters start, if the vocabulary has them; [] for none."""

    @field_validator("cutoffs")
    @classmethod
    def _rising(cls, cutoffs: tuple[int, ...]) -> tuple[int, ...]:
        if any(low >= high for low, high in pairwise(cutoffs)):
            raise ValueError("it should rise, as in [2000, 10000]")
        return cutoffs

    def inactive_on(self, signature: Signature) -> dict[str, str]:
        size = signature.targets.size
        fits = not self.cutoffs or (self.cutoffs[0] < size and self.cutoffs[-1] <= size)  # some tools end with the size
        idle = {} if fits else {"cutoffs": f"ids below the size of the vocabulary, which is {size:,}"}
        return super().inactive_on(signature) | idle


class PatchConfig(Config):
    patch: int = Field(16, ge=1, le=256)
    """The side of the squares that an image is cut into, each of which is one position."""


class PoolingConfig(Config):
    pooling: Literal["mean", "last", "ends"] = "mean"
    """What a sequence is classified from: the mean over its positions, the last, or the mean of its two ends."""


AROUND_A_BACKBONE = (TokenTargetConfig, TokenInputConfig, PatchConfig, PoolingConfig)


class Patches(nn.Module):
    """An image as a sequence, row by row. It has no weights: a backbone begins with a linear map of its own."""

    def __init__(self, size: int, patch: int) -> None:
        super().__init__()
        if size % patch:
            raise InputError(f"model.patch ({patch}) does not divide the image's side ({size}). Change one of them.")
        self.patch, self.width, self.positions = patch, 3 * patch**2, (size // patch) ** 2

    def forward(self, images: Float[Tensor, "batch size size 3"]) -> Float[Tensor, "batch position width"]:
        tiles = images.unflatten(2, (-1, self.patch)).unflatten(1, (-1, self.patch)).transpose(2, 3)
        return tiles.reshape(len(images), -1, self.width)


class SequenceModel(Predictor):
    def __init__(self, settings: Config, signature: Signature, make: Callable[[BuildContext], Backbone]) -> None:
        super().__init__()
        encoder, width, table = _encoder(settings, signature)
        self.segments = nn.Embedding.from_pretrained(torch.zeros(2, width), False) if signature.segmented else None
        length = encoder.positions if isinstance(encoder, Patches) else signature.max_length
        of_tokens = isinstance(signature.targets, Tokens)
        backbone = make(BuildContext(width, signature.causal, length, signature.next_step, signature.pooled, of_tokens))
        if table is not None and backbone.embedding_bound is not None:
            nn.init.uniform_(table, -backbone.embedding_bound, backbone.embedding_bound)
        head = _head(settings, signature, backbone.width, table)
        decoder = Decompressor(backbone.width) if signature.compressed else None
        self.encoder, self.backbone, self.decoder, self.head = encoder, backbone, decoder, head
        pooling = settings.pooling if isinstance(settings, PoolingConfig) else "first" if signature.pooled else "last"
        self.pool, self.paired = _POOLS.get(pooling), signature.paired
        self._spacing = 1
        self.receptive_field = backbone.receptive_field
        self.steps = backbone.steps and backbone.causal and not (self.pool or self.paired or decoder)

    def forward(self, batch: ModelInput, state: State | None = None) -> ModelOutput:
        if batch.spacing != self._spacing:
            self.backbone.resample(batch.spacing)
            self._spacing = batch.spacing
        x = self.encoder(batch.inputs)
        if self.segments is not None:
            x = x + (self.segments.weight[0] if batch.segments is None else self.segments(batch.segments))
        run = self.backbone if batch.continues is None else partial(self.backbone.carry, continues=batch.continues)
        keep = x.shape[1] if self.pool or self.decoder else batch.keep
        output = run(x, lengths=batch.lengths, state=state, keep=keep)
        hidden = self.decoder(output.hidden, batch.lengths) if self.decoder else output.hidden
        hidden = self.pool(hidden, batch.lengths) if self.pool else batch.read(hidden)
        if self.paired:
            hidden = hidden.unflatten(0, (-1, 2)).flatten(1)
        return ModelOutput(hidden, output.state, output.penalties)

    def step(self, batch: ModelInput, state: State | None) -> ModelOutput:
        output = self.backbone.step(self.encoder(batch.inputs), state)
        return ModelOutput(batch.read(output.hidden), output.state)

    def trace(self, batch: ModelInput) -> Float[Tensor, "step length width"] | None:
        return self.backbone.trace(self.encoder(batch.inputs[:1]))

    def count_non_embedding_parameters(self) -> int:
        """A table inside a layer counts, or a layer could grow by it for nothing."""
        softmax = (self.head.weight, self.head.bias) if isinstance(self.head, TokenHead) else ()
        return self.count_parameters() - sum(each.numel() for each in {*self.encoder.parameters(), *softmax})


class SequenceModelSpec(ModelSpec):
    """A backbone as a model for any task."""

    kinds = ("assembled",)

    def __init__(self, name: str, backbone: type[Backbone]) -> None:
        self.name = self.family = self.reference = name
        self.version = str(backbone.version)
        self.stateful = backbone.stateful
        self.penalties, self.needs = backbone.penalties, backbone.needs
        self.has_causal_form = backbone.has_causal_form
        self.mixes_precision = backbone.mixes_precision
        self._backbone = backbone
        self.backbone_fields: type[Config] = backbone.config_class

    def build_backbone(self, settings: Any, context: BuildContext) -> Backbone:
        return self._backbone(settings, context)

    def require_suited_to(self, signature: Signature) -> None:
        if signature.next_step and not self.has_causal_form:
            raise self._sees_the_future("Choose a causal model, such as tcn or lstm.")

    def _sees_the_future(self, fix: str) -> InputError:
        return InputError(f"{self.name} sees the future, which gives away the targets of a next-step task. {fix}")

    def fields(self, signature: Signature) -> type[Config]:
        wanted = {
            TokenTargetConfig: isinstance(signature.targets, Tokens),
            TokenInputConfig: isinstance(signature.inputs, Tokens),
            PatchConfig: isinstance(signature.inputs, Images),
            PoolingConfig: signature.pooled and not self._backbone.pools,
        }
        return _combine(*filter(wanted.get, AROUND_A_BACKBONE), self.backbone_fields)

    def build(self, settings: Config, signature: Signature) -> Predictor:
        model = SequenceModel(settings, signature, partial(self.build_backbone, settings))
        if signature.next_step and not model.backbone.causal:
            raise self._sees_the_future("Use its causal form.")
        return model


def _encoder(settings: Config, signature: Signature) -> tuple[nn.Module, int, nn.Parameter | None]:
    """The encoder, its output width, and its table of embeddings if it has one."""
    if isinstance(settings, PatchConfig):
        patches = Patches(signature.inputs.size, settings.patch)
        return patches, patches.width, None
    if not isinstance(settings, TokenInputConfig):
        return nn.Identity(), signature.inputs.size, None
    width = settings.embedding or dict(settings)["width"]
    embedding = nn.Embedding(signature.inputs.size, width)
    assert isinstance(embedding.weight, nn.Parameter)
    # A word that training hardly meets stays where it started, so it must start near zero.
    is_small = signature.segmented or (isinstance(settings, TokenTargetConfig) and settings.tied)
    if std := settings.embedding_std or _EMBEDDING_STD * is_small:  # as softmax weights, N(0, 1) would be far too sharp
        nn.init.normal_(embedding.weight, std=std)
    return nn.Sequential(embedding, Dropout(settings.embedding_dropout)), width, embedding.weight


def _head(settings: Config, signature: Signature, width: int, table: nn.Parameter | None) -> Head:
    match signature.targets:
        case Vectors(size):
            return RegressionHead(width, size)
        case Classes(size):
            return (PairHead if signature.paired else ClassHead)(width, size)
        case Bits(size, rate):
            return BitsHead(width, size, rate)
        case Tokens(size):
            assert isinstance(settings, TokenTargetConfig)
            return TokenHead(width, size, settings.cutoffs, table if settings.tied else None)
