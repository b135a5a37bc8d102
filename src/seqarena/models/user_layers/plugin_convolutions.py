"""Sends a user's depthwise `nn.Conv1d` to compiled loops. On a CPU, PyTorch's backward pass of one is slow."""

from functools import partial

import torch
from torch import Tensor, nn

from seqarena.nn.kernels.depthwise import depthwise_conv1d
from seqarena.nn.kernels.fused.dispatch import can_fuse, may_stand_in

_MOST_TAPS_FORWARDS = 64  # with more, only the backward pass gains


def route_convolutions(layer: nn.Module) -> None:
    """The modules keep their type, their weights and their hooks."""
    for module in layer.modules():
        if type(module) is nn.Conv1d and module.groups == module.in_channels == module.out_channels:
            vars(module).setdefault("_conv_forward", partial(_convolve, module))


def _convolve(module: nn.Conv1d, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Whatever is unusual or wrong is left to PyTorch, and to its messages."""
    padding, width = module.padding, module.groups
    is_usual = may_stand_in(x) and module.stride == module.dilation == (1,) and module.padding_mode == "zeros"
    fits = x.shape[1:-1] == (width,) and weight.shape[:-1] == (width, 1) and (bias is None or bias.shape == (width,))
    pays = torch.is_grad_enabled() or weight.shape[-1] <= _MOST_TAPS_FORWARDS
    if is_usual and fits and pays and type(padding) is tuple and can_fuse(x, weight, bias):
        return depthwise_conv1d(x, weight, bias, int(padding[0]))
    return nn.Conv1d._conv_forward(module, x, weight, bias)
