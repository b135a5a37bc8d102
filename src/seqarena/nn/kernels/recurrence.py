"""Every state of a GRU or of a plain RNN, with the weights of `torch.nn.GRU` and `torch.nn.RNN`, in their order."""

from collections.abc import Callable
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor

from seqarena.nn.kernels.scan.own_steps import ScannedOperation, scan_own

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


def _step(cell: Callable[..., Start], *tensors: Tensor) -> tuple[Start, Start]:
    *weights, h, x = tensors
    h = cell(x, h, *weights)
    return h, h


def _by_steps(cell: Callable[..., Start], x: Inputs, start: Start, *weights: Tensor) -> States:
    return scan_own(_step, [start], [x.transpose(0, 1)], weights, (cell,))[0].transpose(0, 1)


gru = ScannedOperation("gru", _plain_gru, partial(_by_steps, torch.gru_cell))
rnn = ScannedOperation("rnn", _plain_rnn, partial(_by_steps, torch.rnn_tanh_cell))
