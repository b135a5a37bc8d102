"""seqarena's layers as plain `torch.nn.Module`s. All take and return (batch, length, channels)."""

from seqarena.models.tcn import TCN
from seqarena.models.transformer import Transformer

__all__ = ["TCN", "Transformer"]
