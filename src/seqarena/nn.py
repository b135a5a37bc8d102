"""seqarena's layers as plain `torch.nn.Module`s. All take and return (batch, length, channels)."""

from typing import Any

from seqarena.core.registry import LAYERS, load
from seqarena.models.backbones.cellular_layers import DNGPU, NeuralGPU
from seqarena.models.layers.tcn import TCN
from seqarena.models.layers.transformer import Transformer
from seqarena.ops.fused.dispatch import unfused
from seqarena.training.optimizer import parameter_groups

_LAYERS = {location.partition(":")[2]: location for location in LAYERS.values()}

__all__ = ["DNGPU", "TCN", "NeuralGPU", "Transformer", "parameter_groups", "unfused"]
__all__ += _LAYERS


def __getattr__(name: str) -> Any:
    if name not in _LAYERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return load(_LAYERS[name])


def __dir__() -> list[str]:
    return sorted(__all__)
