"""Every state of a GRU or of a plain RNN, with the weights of `torch.nn.GRU` and `torch.nn.RNN`, in their order."""

import torch
from jaxtyping import Float
from torch import Tensor

from seqarena.nn.kernels.operation import Operation

Inputs = Float[Tensor, "length batch inputs"]
States = Float[Tensor, "length batch width"]
Start = Float[Tensor, "batch width"]


def torch_options() -> tuple[bool, int, float, bool, bool, bool]:
    """Biases, one layer, no dropout, whether a backward pass may follow, one direction, time first."""
    return True, 1, 0.0, torch.is_grad_enabled(), False, False


def _plain_gru(
    x: Inputs, start: Start, weight_ih: Float[Tensor, "3*width inputs"], weight_hh: Float[Tensor, "3*width width"],
    bias_ih: Float[Tensor, " 3*width"], bias_hh: Float[Tensor, " 3*width"],
) -> States:  # fmt: skip
    return torch.gru(x, start[None], [weight_ih, weight_hh, bias_ih, bias_hh], *torch_options())[0]


def _plain_rnn(
    x: Inputs, start: Start, weight_ih: Float[Tensor, "width inputs"], weight_hh: Float[Tensor, "width width"],
    bias_ih: Float[Tensor, " width"], bias_hh: Float[Tensor, " width"],
) -> States:  # fmt: skip
    return torch.rnn_tanh(x, start[None], [weight_ih, weight_hh, bias_ih, bias_hh], *torch_options())[0]


gru = Operation("gru", _plain_gru, "seqarena.nn.kernels.fused.recurrence")
rnn = Operation("rnn", _plain_rnn, "seqarena.nn.kernels.fused.recurrence")
