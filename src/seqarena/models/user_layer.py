"""A user's layer as a model: `build(width, causal)` inside residual blocks."""

from collections.abc import Callable

from jaxtyping import Float, Int64
from pydantic import Field, create_model
from torch import Tensor, nn

from seqarena.core.plugins import Plugin
from seqarena.core.predictor import Features, State
from seqarena.models.assembly import Assembled, PatchFields, PoolingFields, TokenInputFields, TokenTargetFields
from seqarena.models.backbone import Backbone, BackboneFields, Site
from seqarena.models.global_convolution import set_spacing
from seqarena.models.layer_factory import CheckedMixer, LayerFactory
from seqarena.models.residual import ResidualStack
from seqarena.ops.dropout import Dropout
from seqarena.ops.linear import Linear
from seqarena.ops.padding import Lengths, Sequences


class WrapperFields(BackboneFields):
    blocks: int = Field(2, ge=0, le=256)
    """Residual blocks, each with its own copy of the layer; 0 makes the module the whole backbone."""
    feedforward: int = Field(2, ge=0, le=64)
    """The width of the feed-forward layer after each, in multiples of the width; 0 for none."""

    def inactive(self) -> dict[str, str]:
        return super().inactive() | ({} if self.blocks else {"feedforward": "model.blocks above 0"})


class Bare(nn.Module):
    """Only a projection to the width comes before the user's module."""

    def __init__(self, inputs: int, width: int, mixer: nn.Module) -> None:
        super().__init__()
        self.projection, self.mixer = Linear(inputs, width), mixer

    def forward(self, x: Float[Tensor, "batch length inputs"], lengths: Lengths, keep: int) -> Sequences:
        return self.mixer(self.projection(x), lengths)


class WrappedLayer(Backbone):
    Fields = WrapperFields

    def __init__(self, settings: WrapperFields, site: Site, mixer: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.width = settings.width
        shape = site.input_width, settings.width
        self.stack = (
            ResidualStack(*shape, mixer, settings.blocks, settings.feedforward, Dropout(settings.dropout))
            if settings.blocks
            else Bare(*shape, mixer())
        )

    def forward(
        self,
        x: Float[Tensor, "batch length input_width"],
        *,
        lengths: Int64[Tensor, " batch"] | None,
        state: State | None,
        keep: int,
    ) -> Features:
        return Features(self.stack(x, lengths, keep))

    def resample(self, spacing: int) -> None:
        set_spacing(self, spacing)  # for a layer that is built from ours
        for module in self.modules():
            if isinstance(module, CheckedMixer):
                module.spacing = spacing


class UserLayer(Assembled):
    foreign = True

    def __init__(self, plugin: Plugin) -> None:
        super().__init__(plugin.name, WrappedLayer)
        self.family = "plugin"
        self.reference = plugin.reference
        self.version = f"{self.version}-{plugin.version}"
        ours = (WrapperFields, TokenInputFields, TokenTargetFields, PatchFields, PoolingFields)
        factory = LayerFactory(plugin, taken={name for fields in ours for name in fields.model_fields})
        self.backbone_fields = create_model("LayerFields", __base__=WrapperFields, **factory.fields)
        self.build_backbone = lambda settings, site: WrappedLayer(
            settings, site, lambda: factory.build(settings, settings.width, site)
        )
