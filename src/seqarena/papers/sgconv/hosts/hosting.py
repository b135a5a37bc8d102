"""A standard backbone that hosts another layer, or starts from hub weights: `HOST[+LAYER][@hf:NAME]`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field
from torch import nn

from seqarena.core.config import Config, derived_config
from seqarena.core.model import ModelSpec
from seqarena.core.registry import short_name
from seqarena.models.backbone import BuildContext
from seqarena.models.hub.source import HubSource
from seqarena.models.layer_factory import PATTERN, LayerFactory, takes_mixer
from seqarena.utils.errors import InputError


class PatternConfig(Config):
    pattern: str = Field("ma", pattern=PATTERN, max_length=256)
    """A letter for each layer from the input on, repeated as needed: a keeps attention, and m takes the mixer."""


class HubWeights(ABC):
    """The weights from the hub that a host starts with."""

    architecture: ClassVar[str]
    auto_class: ClassVar[str]
    plain: ClassVar[Mapping[str, Any]]
    """What the hub's config must say for the model to be the one that we build."""
    version: str
    shape: dict[str, Any]
    regularisation: dict[str, float]

    def __init__(self, source: HubSource) -> None:
        self.source, self.what = source, f"a {self.architecture}"
        self.loaded = source.model(self.auto_class, self.what)
        self.config = self.loaded.model.config
        found = {key: getattr(self.config, key, None) for key in self.plain}
        unlike = (f"its {key} is {value}" for key, value in found.items() if value != self.plain[key])
        if why := next(unlike, None) or self.difference():
            host = self.plain["model_type"]
            raise InputError(
                f"{source.name} is not a plain {self.architecture} ({why}). Name it alone, without {host}@."
            )

    @abstractmethod
    def difference(self) -> str | None:
        """Whatever else keeps a model with a plain config from being ours."""


class Host(ModelSpec):
    """A subclass is built as `Subclass(name, mixer, source)`, and comes here once it has its own `version`."""

    def __init__(self, host: str, mixer: LayerFactory | None, weights: HubWeights | None = None) -> None:
        self.mixer = mixer
        self.name = self.family = short_name(f"{host}+{mixer.name}") if mixer else host
        self.reference = f"{host}+{mixer.reference}" if mixer else host
        self.version = "-".join(part.version for part in (self, weights, mixer) if part)
        if mixer and mixer.is_plugin:
            self.is_plugin, self.plugins = True, [mixer.plugin]
        if weights:
            self.name += f"@{weights.source.name}"
            self.reference += f"@{weights.source.reference}"
            self.family, self.pretrained, self.origin = "pretrained", True, weights.source.name
            self.needs += ("train.lr",)
            self.regularisation = weights.regularisation

    def with_mixers_fields(self, *bases: type[Config]) -> type[Config]:
        return derived_config(*bases) if self.mixer is None else self.mixer.with_fields(*bases)

    def in_place_of_attention(self, settings: Any, depth: int, context: BuildContext) -> nn.Module | None:
        """The mixer for one of a Transformer's layers, or None if that one keeps its attention."""
        if self.mixer is None:
            return None
        pattern, layers = settings.pattern, settings.layers
        if "m" not in pattern[:layers]:
            raise InputError(f"model.pattern ({pattern}) gives the mixer none of the {layers} layers. Put an m in it.")
        place = replace(context, layer_idx=depth, n_layers=layers, n_residuals=2)
        return self.mixer.build(settings, settings.width, place) if takes_mixer(pattern, depth) else None
