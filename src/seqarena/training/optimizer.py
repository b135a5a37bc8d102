"""The optimiser, its schedule and the moving average of the weights."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn, optim
from torch.optim.swa_utils import get_ema_multi_avg_fn

from seqarena.core.train_config import TrainConfig
from seqarena.nn.parameter_settings import parameter_groups
from seqarena.training.flat_adamw import FlatAdamW, are_small
from seqarena.training.muon import MuonWithAdamW, hidden_matrices


def build_optimizer(model: nn.Module, recipe: TrainConfig) -> optim.Optimizer:
    groups = [each | {"share": each.get("lr", recipe.lr) / recipe.lr} for each in parameter_groups(model, recipe.lr)]
    rate, decay, betas, eps = recipe.lr, recipe.weight_decay, (0.9, recipe.beta2), recipe.eps
    fused = all(p.is_floating_point() and (p.is_cpu or p.is_cuda) for p in model.parameters()) or None
    match recipe.optimizer:
        case "adamw":
            kind = FlatAdamW if are_small([each for group in groups for each in group["params"]]) else optim.AdamW
            return kind(groups, rate, betas, eps, decay, fused=fused)
        case "adamax":
            return optim.Adamax(groups, rate, betas, eps, decay)
        case "muon":
            return MuonWithAdamW(groups, hidden_matrices(model), rate, betas, eps, decay, fused)
        case "rmsprop":
            return optim.RMSprop(groups, rate, eps=eps, weight_decay=decay)
        case "sgd":
            return optim.SGD(groups, rate, weight_decay=decay)


def set_rate(optimizer: optim.Optimizer, rate: float) -> None:
    """A group with a rate of its own follows the schedule in proportion."""
    for group in optimizer.param_groups:
        group["lr"] = rate * group["share"]


def learning_rate(recipe: TrainConfig, step: int, valid_losses: Sequence[float], steps: float | None = None) -> float:
    """The rate of a step, counted from 0, out of `steps` or the recipe's. It keeps no state of its own."""
    steps = steps or recipe.steps
    warm = recipe.warmup * steps
    start = max(warm, recipe.decay_start * steps)
    elapsed = (step - start) / (steps - start) if step > start else 0.0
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
            get_ema_multi_avg_fn(min(self._decay, (1 + step) / (10 + step)))(self.values, self._parameters, step)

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
