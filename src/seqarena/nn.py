"""seqarena's layers as plain `torch.nn.Module`s. All take and return (batch, length, channels)."""

from seqarena.models.backbones.cellular_layers import DNGPU, NeuralGPU
from seqarena.models.layers.recurrent import GRU, LSTM, RNN
from seqarena.models.layers.s4 import S4
from seqarena.models.layers.s4d import S4D
from seqarena.models.layers.sgconv import SGConv
from seqarena.models.layers.tcn import TCN, TCNLayer
from seqarena.models.layers.transformer import SelfAttention, Transformer
from seqarena.training.optimizer import parameter_groups

__all__ = [
    "DNGPU", "GRU", "LSTM", "RNN", "S4", "S4D", "TCN", "NeuralGPU", "SGConv", "SelfAttention", "TCNLayer",
    "Transformer", "parameter_groups",
]  # fmt: skip
