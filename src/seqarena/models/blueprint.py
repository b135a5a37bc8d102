"""A model that is ready to be built."""

from dataclasses import dataclass, replace
from typing import Any, Self

from seqarena.core.config import Config
from seqarena.core.model import ModelSpec, Predictor
from seqarena.core.overrides import Flat, refuse_idle
from seqarena.core.signature import Signature


@dataclass(frozen=True)
class Blueprint:
    architecture: ModelSpec
    settings: Config
    signature: Signature
    """What the model is built for: its task's, unless the weights were trained on another."""

    def build(self) -> Predictor:
        return self.architecture.build(self.settings, self.signature)

    def changed(self, **fields: Any) -> Self:
        """With other fields under `model.`."""
        return replace(self, settings=self.settings.changed(**fields))

    def refuse_idle(self, asked: Flat) -> None:
        refuse_idle(asked, self.settings.inactive() | self.settings.inactive_on(self.signature), "model.")
