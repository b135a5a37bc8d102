"""seqarena's layers as plain `torch.nn.Module`s. All take and return (batch, length, channels)."""

from seqarena.models.cellular_layers import DNGPU, NeuralGPU
from seqarena.models.recurrent import GRU, LSTM, RNN
from seqarena.models.s4 import S4
from seqarena.models.s4d import S4D
from seqarena.models.sgconv import SGConv
from seqarena.models.tcn import TCN, TCNLayer
from seqarena.models.transformer import SelfAttention, Transformer
from seqarena.training.optimizer import parameter_groups

__all__ = [
    "DNGPU", "GRU", "LSTM", "RNN", "S4", "S4D", "TCN", "NeuralGPU", "SGConv", "SelfAttention", "TCNLayer",
    "Transformer", "parameter_groups",
]  # fmt: skip
