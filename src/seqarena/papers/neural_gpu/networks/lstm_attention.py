"""An LSTM encoder-decoder with attention, the Neural GPU paper's baseline.

Training feeds the decoder the true previous symbol. Evaluation feeds it only its own.
Departure: attention is the scaled bilinear form of Luong et al. (2015), arXiv:1508.04025, and the attended
vector is not fed back, so that training needs no loop over positions.
"""

import torch
from jaxtyping import Bool, Float, Int64
from pydantic import Field
from torch import Tensor, nn

from seqarena.core.config import Config
from seqarena.core.model import ModelInput, ModelOutput, ModelSpec, Predictor, State
from seqarena.core.signature import Classes, Signature, Tokens
from seqarena.models.heads import ClassHead
from seqarena.nn.kernels.attention import fused_attention
from seqarena.nn.kernels.dropout import Dropout
from seqarena.nn.kernels.padding import Sequences, each_length
from seqarena.nn.kernels.precision import full_precision
from seqarena.nn.networks.config import NetworkConfig
from seqarena.utils.errors import InputError


class EncoderDecoderConfig(NetworkConfig):
    layers: int = Field(1, ge=1, le=16)
    """Layers in the encoder, which is bidirectional, and in the decoder."""


class EncoderDecoder(Predictor):
    def __init__(self, settings: EncoderDecoderConfig, symbols: int, classes: int) -> None:
        super().__init__()
        width = settings.width
        self.start = classes
        self.source_embedding = nn.Embedding(symbols, width)
        self.target_embedding = nn.Embedding(classes + 1, width)
        self.encoder = nn.LSTM(width, width, settings.layers, batch_first=True, bidirectional=True)
        self.decoder = nn.LSTM(width, width, settings.layers, batch_first=True)
        self.keys_and_values = nn.Linear(2 * width, 2 * width)
        self.combine = nn.Linear(2 * width, width)
        self.dropout = Dropout(settings.dropout)
        self.head = ClassHead(width, classes)

    def forward(self, batch: ModelInput, state: State | None = None) -> ModelOutput:
        with full_precision(batch.inputs):  # under autocast, cuDNN's LSTM would take float16
            return self._translate(batch)

    def _translate(self, batch: ModelInput) -> ModelOutput:
        size, length = batch.inputs.shape
        encoded = each_length(lambda x: self.encoder(x)[0], self.source_embedding(batch.inputs), batch.lengths)
        keys, values = (part.contiguous() for part in self.keys_and_values(self.dropout(encoded)).chunk(2, dim=2))
        real = None if batch.lengths is None else torch.arange(length, device=keys.device) < batch.lengths[:, None]
        previous = batch.inputs.new_full((size, 1), self.start)
        if self.training and batch.teacher is not None:
            taught = (
                batch.teacher.view(size, length)
                if real is None
                else batch.inputs.masked_scatter(real, batch.teacher) * real
            )
            hidden, _ = self._decode(torch.cat([previous, taught[:, :-1]], 1), None, keys, values, real)
            return ModelOutput(batch.read(hidden))
        memory, steps = None, []
        for _ in range(length):
            hidden, memory = self._decode(previous, memory, keys, values, real)
            previous = self.head.answer(hidden[:, 0])[:, None]
            steps.append(hidden)
        return ModelOutput(batch.read(torch.cat(steps, 1)))

    def _decode(
        self,
        previous: Int64[Tensor, "batch steps"],
        memory: tuple[Tensor, Tensor] | None,
        keys: Sequences,
        values: Sequences,
        real: Bool[Tensor, "batch length"] | None,
    ) -> tuple[Float[Tensor, "batch steps width"], tuple[Tensor, Tensor]]:
        asked, after = self.decoder(self.target_embedding(previous), memory)
        mask = None if real is None else real[:, None, None]
        attended = fused_attention(asked[:, None], keys[:, None], values[:, None], mask)[:, 0]
        return self.dropout(self.combine(torch.cat([asked, attended], 2)).tanh()), after


class LstmAttention(ModelSpec):
    name = family = reference = "lstm-attention"
    version = "1"
    has_causal_form = False

    def require_suited_to(self, signature: Signature) -> None:
        symbols = isinstance(signature.inputs, Tokens) and isinstance(signature.targets, Classes)
        if signature.causal or signature.pooled or not symbols:
            raise InputError(
                f"{self.name} reads a whole sequence of symbols and writes another, so it runs on the algorithmic "
                "tasks only. Use lstm here."
            )

    def fields(self, signature: Signature) -> type[Config]:
        return EncoderDecoderConfig

    def build(self, settings: Config, signature: Signature) -> Predictor:
        assert isinstance(settings, EncoderDecoderConfig)
        return EncoderDecoder(settings, signature.inputs.size, signature.targets.size)
