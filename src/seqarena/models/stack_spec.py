"""A layer, or a hybrid of two, as a model: in the stack, between the task's encoder and head."""

from dataclasses import replace
from typing import Any

from pydantic import Field
from torch import nn

from seqarena.core.config import Config, derived_config
from seqarena.models.backbone import Backbone, BuildContext
from seqarena.models.layer_factory import PATTERN, LayerFactory, takes_mixer
from seqarena.models.sequence_model import AROUND_A_BACKBONE, SequenceModelSpec
from seqarena.models.stack import BlockConfig, Stack, StackConfig, StackDepthConfig

TAKEN = {name for fields in (StackDepthConfig, *AROUND_A_BACKBONE) for name in fields.model_fields}
"""What no argument of a layer may be called."""
STACK_FIELDS = ("blocks", "feedforward", "dropout", *BlockConfig.model_fields)


class StackSpec(SequenceModelSpec):
    may_carry = True

    def __init__(self, first: LayerFactory, second: LayerFactory | None = None) -> None:
        self.layers = layers = [first, second] if second else [first]
        super().__init__("+".join(layer.name for layer in layers), Stack)
        references = [layer.reference for layer in layers if layer.reference]
        self.reference = "+".join(references) if len(references) == len(layers) else None
        self.family = "stack"
        self.version = "-".join([self.version, *(layer.version for layer in layers)])
        self.is_plugin = any(layer.is_plugin for layer in layers)
        self.plugins = [layer.plugin for layer in layers if layer.is_plugin]
        self.backbone_fields = self._fields()

    def field(self, name: str) -> str:
        """What a field of the stack is called beside the first layer's own."""
        return name if name in StackDepthConfig.model_fields else self.layers[0].free_name(name)

    def _fields(self) -> type[Config]:
        ours: dict[str, Any] = {self.field(k): (v.annotation, v) for k, v in BlockConfig.model_fields.items()}
        if len(self.layers) > 1:
            about = "A letter for each block, repeated as needed: a takes the first layer, and m the second."
            ours[self.field("pattern")] = (str, Field("ma", pattern=PATTERN, max_length=256, description=about))
        fields = derived_config(StackDepthConfig, **ours)
        for layer in self.layers:
            fields = layer.with_fields(fields)
        stacked = self

        class Rules(Config, use_attribute_docstrings=False):
            def inactive(self) -> dict[str, str]:
                return super().inactive() | stacked._inactive(self)

        return derived_config(Rules, fields)

    def _inactive(self, settings: Config) -> dict[str, str]:
        own = self._own(settings)
        if own.blocks:
            needs = {"channel_dropout": "dropout", "swiglu": "feedforward", "short_conv_skip": "short_conv"}
            return {self.field(name): f"model.{need} above 0" for name, need in needs.items() if not getattr(own, need)}
        idle = {self.field(name): "model.blocks above 0" for name in STACK_FIELDS if name != "blocks"}
        return {name: need for name, need in idle.items() if not self.layers[0].takes(name)}

    def _own(self, settings: Config) -> StackConfig:
        return StackConfig(**{name: getattr(settings, self.field(name)) for name in StackConfig.model_fields})

    def pattern(self, settings: Config) -> str:
        return getattr(settings, self.field("pattern")) if len(self.layers) > 1 else "a"

    def stack(self, settings: Config) -> dict[str, Any] | None:
        own = self._own(settings)
        unused = set() if own.short_conv_skip else {"short_conv_skip"}  # so that stored runs' stacks stay equal to it
        return own.model_dump(include=set(STACK_FIELDS) - unused) if own.blocks else None

    def build_backbone(self, settings: Any, context: BuildContext) -> Backbone:
        pattern, own = self.pattern(settings), self._own(settings)
        branches = 2 if own.blocks and own.feedforward else 1

        def layer(depth: int) -> nn.Module:
            place = replace(context, layer_idx=depth, n_layers=max(1, own.blocks), n_residuals=branches)
            return self.layers[takes_mixer(pattern, depth)].build(settings, settings.width, place)

        return Stack(own, context, layer)
