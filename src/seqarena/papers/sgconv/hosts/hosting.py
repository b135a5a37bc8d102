"""A standard backbone that hosts another layer, or starts from hub weights: `HOST[+LAYER][@hf:NAME]`."""

from dataclasses import dataclass

from pydantic import Field

from seqarena.core.config import Config, derived_config
from seqarena.core.model import ModelSpec
from seqarena.core.registry import short_name
from seqarena.models.hub.source import HubSource
from seqarena.models.layer_factory import LayerFactory
from seqarena.utils.errors import InputError

PATTERN = "^[am]+$"


class PatternConfig(Config):
    pattern: str = Field("ma", pattern=PATTERN, max_length=256)
    """A letter for each layer from the input on, repeated as needed: a keeps attention, and m takes the mixer."""


def takes_mixer(pattern: str, depth: int) -> bool:
    return pattern[depth % len(pattern)] == "m"


def require_a_place(pattern: str, layers: int) -> None:
    if not any(takes_mixer(pattern, depth) for depth in range(layers)):
        raise InputError(f"model.pattern ({pattern}) gives the mixer none of the {layers} layers. Put an m in it.")


@dataclass(frozen=True)
class HostSpec:
    host: str
    mixer: LayerFactory | None = None
    weights: HubSource | None = None

    def describe(self, architecture: ModelSpec, version: str) -> None:
        """Give the host its identity. `version` is its own, and must cover the weights."""
        mixer, weights = self.mixer, self.weights
        name = short_name(f"{self.host}+{mixer.name}") if mixer else self.host
        reference = f"{self.host}+{mixer.reference}" if mixer else self.host
        architecture.name = f"{name}@{weights.name}" if weights else name
        architecture.reference = f"{reference}@{weights.reference}" if weights else reference
        architecture.family = "pretrained" if weights else name
        architecture.version = f"{version}-{mixer.version}" if mixer else version
        architecture.is_plugin = mixer is not None and mixer.is_plugin
        architecture.plugins = [mixer.plugin] if mixer is not None and mixer.is_plugin else []
        architecture.needs += ("train.lr",) if weights else ()
        architecture.pretrained, architecture.origin = weights is not None, weights.name if weights else None

    def fields(self, *bases: type[Config]) -> type[Config]:
        """The host's fields, and the mixer's."""
        return derived_config(*bases) if self.mixer is None else self.mixer.with_fields(*bases)
