"""seqarena's layers as plain `torch.nn.Module`s. All take and return (batch, length, channels)."""

from typing import Any

from seqarena.core.registry import LAYERS, load
from seqarena.nn.kernels.fused.dispatch import unfused
from seqarena.nn.layers.tcn import TCN
from seqarena.nn.layers.transformer import Transformer
from seqarena.papers.neural_gpu.networks.cellular_layers import DNGPU, NeuralGPU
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
