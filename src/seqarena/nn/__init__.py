"""seqarena's layers as plain `torch.nn.Module`s. All take and return (batch, length, channels).

Each is imported when it is first used. The package needs nothing of seqarena's tasks, models or training.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from seqarena.core.built_in import LAYERS
from seqarena.core.wing import load

_OTHERS = (
    "nn.kernels.fused.dispatch:unfused",
    "nn.kernels.scan.function:scan",
    "nn.layers.one_way:OneWayLayer",
    "nn.layers.tcn:TCN",
    "nn.networks.dngpu:DNGPU",
    "nn.networks.neural_gpu:NeuralGPU",
    "nn.networks.transformer:Transformer",
    "nn.parameter_settings:parameter_groups",
)
_LOCATIONS = {location.partition(":")[2]: location for location in (*LAYERS.values(), *_OTHERS)}

if TYPE_CHECKING:  # for editors and type checkers, which do not run the code below
    from seqarena.nn import functional as functional
    from seqarena.nn.kernels.fused.dispatch import unfused as unfused
    from seqarena.nn.kernels.scan.function import scan as scan
    from seqarena.nn.layers.attention import Attention as Attention
    from seqarena.nn.layers.hyena import Hyena as Hyena
    from seqarena.nn.layers.identity import Identity as Identity
    from seqarena.nn.layers.linear_rnn.deltanet import DeltaNet as DeltaNet
    from seqarena.nn.layers.linear_rnn.deltaproduct import DeltaProduct as DeltaProduct
    from seqarena.nn.layers.linear_rnn.gated_deltanet import GatedDeltaNet as GatedDeltaNet
    from seqarena.nn.layers.linear_rnn.gla import GLA as GLA
    from seqarena.nn.layers.linear_rnn.kda import KDA as KDA
    from seqarena.nn.layers.linear_rnn.lru import LRU as LRU
    from seqarena.nn.layers.linear_rnn.mamba import Mamba as Mamba
    from seqarena.nn.layers.linear_rnn.mamba2 import Mamba2 as Mamba2
    from seqarena.nn.layers.linear_rnn.mamba3 import Mamba3 as Mamba3
    from seqarena.nn.layers.linear_rnn.mingru import MinGRU as MinGRU
    from seqarena.nn.layers.linear_rnn.mlstm import MLSTM as MLSTM
    from seqarena.nn.layers.linear_rnn.rwkv7 import RWKV7 as RWKV7
    from seqarena.nn.layers.one_way import OneWayLayer as OneWayLayer
    from seqarena.nn.layers.recurrent import GRU as GRU
    from seqarena.nn.layers.recurrent import LSTM as LSTM
    from seqarena.nn.layers.recurrent import RNN as RNN
    from seqarena.nn.layers.s4 import S4 as S4
    from seqarena.nn.layers.s4d import S4D as S4D
    from seqarena.nn.layers.self_attention import SelfAttention as SelfAttention
    from seqarena.nn.layers.sgconv import SGConv as SGConv
    from seqarena.nn.layers.slstm import SLSTM as SLSTM
    from seqarena.nn.layers.tcn import TCN as TCN
    from seqarena.nn.layers.tcn import TCNLayer as TCNLayer
    from seqarena.nn.networks.dngpu import DNGPU as DNGPU
    from seqarena.nn.networks.neural_gpu import NeuralGPU as NeuralGPU
    from seqarena.nn.networks.transformer import Transformer as Transformer
    from seqarena.nn.parameter_settings import parameter_groups as parameter_groups
else:
    __all__ = sorted(_LOCATIONS)

    def __getattr__(name: str) -> Any:
        if name == "functional":
            return import_module("seqarena.nn.functional")
        if name not in _LOCATIONS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return load(_LOCATIONS[name])

    def __dir__() -> list[str]:
        return sorted([*__all__, "functional"])
