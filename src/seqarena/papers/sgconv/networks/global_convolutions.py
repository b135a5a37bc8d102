"""The network of SGConv, S4 and S4D: blocks with no feed-forward layer, and dropout inside each layer too."""

from typing import Any, ClassVar

from pydantic import Field

from seqarena.models.backbone import BuildContext
from seqarena.models.stack import NormConfig, Stack, StackConfig
from seqarena.nn.layers.global_convolution import GlobalConvolution
from seqarena.nn.layers.s4 import S4
from seqarena.nn.layers.s4d import S4D
from seqarena.nn.layers.sgconv import SGConv, SgconvConfig
from seqarena.nn.layers.state_space import StateSpaceConfig
from seqarena.nn.networks.config import NetworkConfig


class GlobalConfig(NormConfig, NetworkConfig):
    layers: int = Field(4, ge=1, le=256)
    """Residual blocks. Their dropout drops whole channels."""


class SgconvNetworkConfig(SgconvConfig, GlobalConfig):
    pass


class StateSpaceNetworkConfig(StateSpaceConfig, GlobalConfig):
    pass


class GlobalBackbone(Stack):
    layer: ClassVar[type[GlobalConvolution]]

    def __init__(self, settings: GlobalConfig, context: BuildContext) -> None:
        assert self.layer.config_class is not None
        arguments: dict[str, Any] = settings.model_dump(
            include={"width", "dropout", *self.layer.config_class.model_fields}
        )
        arguments |= {"max_length": context.max_length} if self.layer is SGConv else {}
        shared = settings.model_dump(include={"width", "dropout", "norm", "prenorm"})
        stack = StackConfig(blocks=settings.layers, feedforward=0, channel_dropout=True, **shared)
        super().__init__(stack, context, lambda _: self.layer(causal=context.causal, **arguments), masks=False)


class SgconvBackbone(GlobalBackbone):
    config_class, layer = SgconvNetworkConfig, SGConv


class S4Backbone(GlobalBackbone):
    config_class, layer = StateSpaceNetworkConfig, S4


class S4dBackbone(GlobalBackbone):
    config_class, layer = StateSpaceNetworkConfig, S4D
