"""The weights from the hub that a host starts with."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from seqarena.models.hub.source import HubSource
from seqarena.utils.errors import InputError


class HubWeights(ABC):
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
