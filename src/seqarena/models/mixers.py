"""The layers that can stand in a host's place for mixing positions. Their fields are called `mixer_NAME`."""

from abc import ABC, abstractmethod
from typing import Any

from pydantic import create_model
from torch import nn

from seqarena.core.plugins import Plugin
from seqarena.core.registry import MODELS
from seqarena.core.settings import Settings
from seqarena.models.backbone import Backbone, Site
from seqarena.models.global_convolution import GlobalBackbone, GlobalConvolution
from seqarena.models.layer_factory import LayerFactory
from seqarena.ops.linear import Linear
from seqarena.ops.padding import Lengths, Sequences

MIXERS = ("sgconv", "s4", "s4d", "tcn", "lstm", "gru", "rnn", "transformer")

_PREFIX = "mixer_"
_THE_HOSTS = {"width", "dropout", "bidirectional", "layers", "norm", "prenorm", "feedforward", "last_width"}


class Mixer(ABC):
    name: str
    reference: str | None
    version: str
    foreign = False
    Fields: type[Settings]

    @abstractmethod
    def build(self, settings: Settings, width: int, site: Site, depthwise: bool = False) -> nn.Module:
        """A module called as `mixer(x, lengths)` that keeps x's shape. `settings` holds this mixer's `Fields`.

        With `depthwise`, a global convolution leaves the mixing of channels to its host.
        """

    def inactive(self, settings: Settings) -> dict[str, str]:
        return {}


class UserMixer(Mixer):
    foreign = True

    def __init__(self, plugin: Plugin) -> None:
        self.name, self.reference, self.version = plugin.name, plugin.reference, plugin.version
        self._factory = LayerFactory(plugin, _PREFIX)
        self.Fields = create_model("MixerFields", __base__=Settings, **self._factory.fields)

    def build(self, settings: Settings, width: int, site: Site, depthwise: bool = False) -> nn.Module:
        return self._factory.build(settings, width, site)


class BuiltInMixer(Mixer):
    """One layer of a built-in backbone."""

    def __init__(self, name: str) -> None:
        self.name = self.reference = name
        self._backbone = MODELS[name].load()
        self.version = str(self._backbone.version)
        self._own = {
            name: field for name, field in self._backbone.Fields.model_fields.items() if name not in _THE_HOSTS
        }
        fields: dict[str, Any] = {_PREFIX + name: (field.annotation, field) for name, field in self._own.items()}
        self.Fields = create_model("MixerFields", __base__=Settings, **fields)

    def _settings(self, settings: Settings, **fixed: Any) -> Any:
        fields = self._backbone.Fields
        fixed = {name: value for name, value in fixed.items() if name in fields.model_fields}
        return fields(**{name: getattr(settings, _PREFIX + name) for name in self._own}, **fixed)

    def inactive(self, settings: Settings) -> dict[str, str]:
        inactive = self._settings(settings, width=1024).inactive()
        return {_PREFIX + name: need.replace("model.", f"model.{_PREFIX}") for name, need in inactive.items()}

    def build(self, settings: Settings, width: int, site: Site, depthwise: bool = False) -> nn.Module:
        own = self._settings(settings, width=width, layers=1, feedforward=0)
        backbone = self._backbone(own, Site(width, site.causal, site.max_length, site.next_step))
        if isinstance(backbone, GlobalBackbone) or self.name == "transformer":
            (layer,) = (block.mixer for block in backbone.modules() if hasattr(block, "mixer"))
            return Depthwise(layer) if depthwise and isinstance(layer, GlobalConvolution) else layer
        return WholeBackbone(backbone, width)


class Depthwise(nn.Module):
    def __init__(self, layer: GlobalConvolution) -> None:
        super().__init__()
        del layer.outward
        self.layer = layer

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        return self.layer.convolve(x, lengths)


class WholeBackbone(nn.Module):
    def __init__(self, backbone: Backbone, width: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.outward = Linear(backbone.width, width)

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        return self.outward(self.backbone(x, lengths=lengths, state=None, keep=x.shape[1]).hidden)
