"""The optimiser, its schedule and the moving average of the weights."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn, optim

from seqarena.core.recipe import Recipe


def build_optimizer(parameters: Sequence[nn.Parameter], recipe: Recipe) -> optim.Optimizer:
    rate, decay, betas, eps = recipe.lr, recipe.weight_decay, (0.9, recipe.beta2), recipe.eps
    match recipe.optimizer:
        case "adamw":
            fused = all(p.is_floating_point() and (p.is_cpu or p.is_cuda) for p in parameters)
            return optim.AdamW(parameters, rate, betas, eps, decay, fused=fused or None)
        case "adamax":
            return optim.Adamax(parameters, rate, betas, eps, decay)
        case "rmsprop":
            return optim.RMSprop(parameters, rate, eps=eps, weight_decay=decay)
        case "sgd":
            return optim.SGD(parameters, rate, weight_decay=decay)


def learning_rate(recipe: Recipe, step: int, valid_losses: Sequence[float]) -> float:
    """The rate of a step, counted from 0. It keeps no state: the validation history is in the checkpoint."""
    warm = recipe.warmup * recipe.steps
    start = max(warm, recipe.decay_start * recipe.steps)
    elapsed = (step - start) / (recipe.steps - start) if step > start else 0.0
    match recipe.schedule:
        case "constant":
            factor = 1.0
        case "cosine":
            factor = (1 + math.cos(math.pi * elapsed)) / 2
        case "linear":
            factor = 1 - elapsed
        case "step":
            factor = recipe.decay_factor if step >= start else 1.0
        case "plateau":
            plateaus = sum(
                valid_losses[index] > max(valid_losses[index - recipe.patience : index])
                for index in range(recipe.patience, len(valid_losses))
            )
            factor = recipe.decay_factor**plateaus
    return recipe.lr * factor * (min(1.0, (step + 1) / warm) if warm else 1.0)


class WeightAverage:
    """An exponential moving average. With a decay of 0 it holds nothing and changes nothing."""

    def __init__(self, parameters: Sequence[nn.Parameter], decay: float) -> None:
        self._parameters: list[Tensor] = list(parameters) if decay else []
        self._decay = decay
        self.values = [parameter.detach().clone() for parameter in self._parameters]

    @torch.no_grad()
    def update(self, step: int) -> None:
        if self.values:
            # A short memory at first, or the random start would linger.
            torch._foreach_lerp_(self.values, self._parameters, 1 - min(self._decay, (1 + step) / (10 + step)))

    @contextmanager
    def applied(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    @torch.no_grad()
    def _swap(self) -> None:
        for parameter, value in zip(self._parameters, self.values, strict=True):
            held = parameter.clone()
            parameter.copy_(value)
            value.copy_(held)
