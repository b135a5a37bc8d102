"""A layer, or a hybrid of two, as a model: in the stack, between the task's encoder and head."""

from dataclasses import replace
from typing import Any

from pydantic import Field, create_model

from seqarena.core.config import Needs, Settings
from seqarena.models.backbone import Backbone, Site
from seqarena.models.backbones.hosting import PATTERN, takes_mixer
from seqarena.models.sequence_model import Assembled, PatchFields, PoolingFields, TokenInputFields, TokenTargetFields
from seqarena.models.stack.layer_factory import LayerFactory
from seqarena.models.stack.stack import BlockFields, DepthFields, Stack, StackFields

_AROUND = (DepthFields, TokenInputFields, TokenTargetFields, PatchFields, PoolingFields)
TAKEN = {name for fields in _AROUND for name in fields.model_fields}
"""What no argument of a layer may be called."""
STACK_FIELDS = ("blocks", "feedforward", "dropout", *BlockFields.model_fields)


class Stacked(Assembled):
    may_carry = True

    def __init__(self, first: LayerFactory, second: LayerFactory | None = None) -> None:
        self.layers = layers = [first, second] if second else [first]
        super().__init__("+".join(layer.name for layer in layers), Stack)
        references = [layer.reference for layer in layers if layer.reference]
        self.reference = "+".join(references) if len(references) == len(layers) else None
        self.family = "stack"
        self.version = "-".join([self.version, *(layer.version for layer in layers)])
        self.foreign = any(layer.foreign for layer in layers)
        self.plugins = [layer.plugin for layer in layers if layer.foreign]
        self.backbone_fields = self._fields()
        self.build_backbone = self._backbone

    def field(self, name: str) -> str:
        """What a field of the stack is called beside the first layer's own."""
        return name if name in DepthFields.model_fields else self.layers[0].free_name(name)

    def _fields(self) -> type[Settings]:
        ours: dict[str, Any] = {self.field(k): (v.annotation, v) for k, v in BlockFields.model_fields.items()}
        if len(self.layers) > 1:
            about = "A letter for each block, repeated as needed: a takes the first layer, and m the second."
            ours[self.field("pattern")] = (str, Field("ma", pattern=PATTERN, max_length=256, description=about))
        fields = self._with_layers(create_model("StackFields", __base__=DepthFields, **ours))
        stacked = self

        class Rules(Settings):
            def inactive(self) -> dict[str, str]:
                return super().inactive() | stacked._inactive(self)

            def adapted(self, needs: Needs) -> dict[str, Any]:
                """Each block needs to cover only its share of the reach."""
                copies = max(1, stacked._own(self).blocks // len(stacked.layers))
                return super().adapted(replace(needs, reach=needs.reach and 1 + -(-(needs.reach - 1) // copies)))

        return create_model("StackFields", __base__=(Rules, fields))

    def _with_layers(self, fields: type[Settings]) -> type[Settings]:
        for layer in self.layers:
            fields = layer.with_fields(fields)
        return fields

    def _inactive(self, settings: Settings) -> dict[str, str]:
        own = self._own(settings)
        if own.blocks:
            return {} if own.dropout else {self.field("channel_dropout"): "model.dropout above 0"}
        idle = {self.field(name): "model.blocks above 0" for name in STACK_FIELDS if name != "blocks"}
        return {name: need for name, need in idle.items() if not self.layers[0].takes(name)}

    def _own(self, settings: Settings) -> StackFields:
        return StackFields(**{name: getattr(settings, self.field(name)) for name in StackFields.model_fields})

    def pattern(self, settings: Settings) -> str:
        return getattr(settings, self.field("pattern")) if len(self.layers) > 1 else "a"

    def stack(self, settings: Settings) -> dict[str, Any] | None:
        own = self._own(settings)
        return own.model_dump(include=set(STACK_FIELDS)) if own.blocks else None

    def _backbone(self, settings: Any, site: Site) -> Backbone:
        pattern = self.pattern(settings)
        return Stack(
            self._own(settings),
            site,
            lambda depth: self.layers[takes_mixer(pattern, depth)].build(settings, settings.width, site),
        )
