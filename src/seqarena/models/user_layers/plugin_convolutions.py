"""Sends a user's depthwise `nn.Conv1d` to compiled loops. On a CPU, PyTorch's backward pass of one is slow."""

import copy
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from seqarena.nn.kernels.depthwise import depthwise_conv1d, depthwise_convolution
from seqarena.nn.kernels.fused.dispatch import can_fuse, may_stand_in
from seqarena.utils.clock import off_the_clock

_MOST_TAPS_CHANNELS_LAST = 8
_MOST_TAPS_FORWARDS = 64  # with more, only the backward pass gains


class ConvolutionLayout:
    """Layers transpose into a short convolution and back, which leaves all that follows on slow, strided tensors.

    In training, its output keeps the channels last in memory instead. A layer could notice that, as by `view` or
    `as_strided`, so for each shape of input a copy of the layer first has to give the same outputs either way.
    """

    def __init__(self, layer: nn.Module) -> None:
        self._convolutions, self._is_unnoticed = _short_convolutions(layer), dict[torch.Size, bool]()

    def choose(self, layer: nn.Module, run: Callable[[nn.Module, Tensor], Tensor], x: Tensor) -> None:
        if not self._convolutions or torch.compiler.is_compiling():
            return
        is_training = layer.training and torch.is_grad_enabled() and may_stand_in(x)
        if is_training and x.shape not in self._is_unnoticed:
            self._is_unnoticed[x.shape] = False
            with off_the_clock(), suppress(Exception):  # a fault of the layer's own shows again in the real call
                plain, ours = (_tried(layer, run, x, each) for each in (False, True))
                self._is_unnoticed[x.shape] = bool((ours - plain).abs().max() <= 1e-4 * plain.abs().max() > 0)
        _keep_channels_last(self._convolutions, is_training and self._is_unnoticed[x.shape])


def _tried(layer: nn.Module, run: Callable[[nn.Module, Tensor], Tensor], x: Tensor, channels_last: bool) -> Tensor:
    """Weights that are zero are drawn, as they would hide any difference."""
    _keep_channels_last(_short_convolutions(layer := copy.deepcopy(layer)), channels_last)
    with _leaving_no_trace():
        for weight in layer.parameters():
            if weight.is_floating_point() and not weight.any():
                nn.init.normal_(weight, std=0.1)
        return run(layer, torch.randn_like(x).requires_grad_() * 1).detach()


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """Nothing is saved for a backward pass: it would count as the step's memory, and upset checkpointing."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]), torch.autograd.graph.saved_tensors_hooks(lambda _: None, torch.clone):
            torch.default_generator.manual_seed(0)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def _short_convolutions(layer: nn.Module) -> list[nn.Module]:
    routed = (each for each in layer.modules() if isinstance(each, nn.Conv1d) and "_conv_forward" in vars(each))
    return [each for each in routed if each.kernel_size[0] <= _MOST_TAPS_CHANNELS_LAST]


def _keep_channels_last(convolutions: list[nn.Module], on: bool) -> None:
    for each in convolutions:
        vars(each)["_channels_last"] = on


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
        is_transposed = x.stride(1) == 1 and x.shape[2] + 2 * padding[0] >= weight.shape[2]
        if is_transposed and vars(module).get("_channels_last"):
            return depthwise_convolution(functional.pad(x.mT, (0, 0, *padding * 2)), weight, bias).mT
        return depthwise_conv1d(x, weight, bias, int(padding[0]))
    return nn.Conv1d._conv_forward(module, x, weight, bias)
