"""The TCN as the whole backbone, as Bai, Kolter and Koltun (2018) build it."""

from pydantic import Field

from seqarena.core.model import ModelOutput, State
from seqarena.models.backbone import Backbone, BuildContext, Encoded
from seqarena.nn.kernels.padding import Lengths
from seqarena.nn.layers.tcn import TCN, TcnLayerConfig
from seqarena.nn.networks.config import MAX_WIDTH, NetworkConfig


class TcnConfig(TcnLayerConfig, NetworkConfig):
    last_width: int | None = Field(None, ge=1, le=MAX_WIDTH)
    """Another width for the last level; the paper's language models use the embedding's."""
    channel_dropout: bool = False
    """Drop whole channels, as the paper does, instead of single values."""

    def inactive(self) -> dict[str, str]:
        return super().inactive() | ({} if self.dropout else {"channel_dropout": "model.dropout above 0"})


class TcnBackbone(Backbone):
    config_class = TcnConfig
    steps = True

    def __init__(self, settings: TcnConfig, context: BuildContext) -> None:
        super().__init__()
        self.width = settings.last_width or settings.width
        self.causal = context.causal
        self.tcn = TCN(
            context.input_width,
            [settings.width] * (settings.levels - 1) + [self.width],
            settings.kernel_size,
            causal=context.causal,
            dropout=settings.dropout,
            channel_dropout=settings.channel_dropout,
            init_std=settings.init_std,
        )
        self.receptive_field = self.tcn.receptive_field

    def forward(self, x: Encoded, *, lengths: Lengths, state: State | None, keep: int) -> ModelOutput:
        return ModelOutput(self.tcn(x, lengths, keep))

    def step(self, x: Encoded, state: State | None) -> ModelOutput:
        return ModelOutput(*self.tcn.step(x, state))
