"""The weights of a ConvNeXt on the hub, under the names that ours has."""

import re
from typing import ClassVar

import torch

from seqarena.core.model import Predictor
from seqarena.core.signature import Classes
from seqarena.models.hub.source import HubSource
from seqarena.papers.sgconv.hosts.hosting import HubWeights
from seqarena.papers.sgconv.pretrained.images import HubPreprocessor, match_synsets
from seqarena.utils.console import warn
from seqarena.utils.hashing import fingerprint

_HEAD = "head.linear"
_NAMES = {
    r"^convnext\.embeddings\.patch_embeddings": "entries.0.0",
    r"^convnext\.embeddings\.layernorm": "entries.0.1",
    r"^convnext\.encoder\.stages\.(\d+)\.downsampling_layer": r"entries.\1",
    r"^convnext\.encoder\.stages\.(\d+)\.layers": r"stages.\1",
    r"^convnext\.layernorm|layernorm": "norm",
    r"dwconv": "convolution",
    r"pwconv1": "inward",
    r"pwconv2": "outward",
    r"layer_scale_parameter": "scale",
    r"^classifier": _HEAD,
}


class ConvNextWeights(HubWeights):
    architecture, auto_class = "ConvNeXt", "AutoModelForImageClassification"
    plain: ClassVar = {"model_type": "convnext", "hidden_act": "gelu", "patch_size": 4, "num_channels": 3}

    def __init__(self, source: HubSource) -> None:
        super().__init__(source)
        config = self.config
        self.preprocessor = HubPreprocessor(source, self.what)
        self.version = fingerprint(self.loaded.fingerprint, self.preprocessor.written)
        self.regularisation = {"stochastic_depth": config.drop_path_rate}
        self.shape = {
            "width": config.hidden_sizes[0],
            "depths": tuple(config.depths[: config.num_stages]),
            "layer_scale": config.layer_scale_init_value,
        }

    def difference(self) -> str | None:
        config = self.config
        if list(config.hidden_sizes) != [config.hidden_sizes[0] << stage for stage in range(config.num_stages)]:
            return "its width does not double from stage to stage"
        if config.layer_scale_init_value <= 0:
            return "it has no layer scale"
        return next((f"it lacks {name}" for name in sorted(self.loaded.missing) if "classifier" not in name), None)

    def load_into(self, predictor: Predictor, classes: Classes) -> None:
        """A block whose convolution was replaced keeps its new mixer. The head is kept if its labels are the task's."""
        weights = {_renamed(name): tensor for name, tensor in self.loaded.weights.items()}
        head = {name: weights.pop(name) for name in list(weights) if name.startswith(_HEAD)}
        labels = match_synsets(self.loaded.labels, classes)
        if labels is not None:
            weights |= {name: tensor[torch.tensor(labels).argsort()] for name, tensor in head.items()}
        elif head:
            warn(f"The labels of {self.source.name} could not be matched to ImageNet's, so its classifier starts anew.")
        predictor.load_state_dict(weights, strict=False)


def _renamed(name: str) -> str:
    for theirs, ours in _NAMES.items():
        name = re.sub(theirs, ours, name)
    return name
