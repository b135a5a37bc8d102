"""A fresh model after a few steps of training on noise, which open any gate that starts at zero."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import torch
from torch import nn

from seqarena.core.aux_loss import aux_loss_sources, collecting_aux_losses
from seqarena.core.model import Predictor
from seqarena.core.signature import Images, Signature
from seqarena.examine.checks.harness.target import LayerTarget, ModelTarget, finite
from seqarena.models.user_layers.plugin_adapters import PluginLayer
from seqarena.training.runtime.devices import reseed

SEED = 0

_STEPS = 3
_RATE = 2e-3


def as_model(predictor: Predictor, signature: Signature, device: torch.device) -> ModelTarget:
    longest = signature.inputs.size if isinstance(signature.inputs, Images) else signature.max_length
    return ModelTarget(module=predictor, signature=signature, device=device, longest=longest)


def users_layers(model: nn.Module, device: torch.device) -> list[LayerTarget]:
    mixers = (module for module in model.modules() if isinstance(module, PluginLayer))
    return [LayerTarget(module=mixer, device=device, longest=mixer.site.max_length) for mixer in mixers]


def distinct(layers: Iterable[LayerTarget]) -> list[LayerTarget]:
    """One of each make, since a factory may give another layer at another size or depth."""
    makes: dict[object, LayerTarget] = {}
    for layer in layers:
        parts = tuple((type(part), _options(part)) for part in layer.module.layer.modules())
        makes.setdefault((layer.module.width, layer.longest, parts), layer)
    return [*makes.values()]


def _options(part: nn.Module) -> str:
    plain = bool | int | str | None
    values = ((name, value if isinstance(value, tuple) else (value,)) for name, value in vars(part).items())
    return repr([(name, value) for name, value in values if all(isinstance(each, plain) for each in value)])


class WarmedModel:
    def __init__(self, build: Callable[[], Predictor], signature: Signature, device: torch.device, short: int) -> None:
        """The first step is at the full length, so that whatever will fail does so now; the rest are `short`."""
        self._build, self._signature, self._device = build, signature, device
        self.model = replace(self._fresh(SEED), rebuild=self._fresh)
        layers = enumerate(users_layers(self.model.module, device))
        self.layers = distinct(replace(layer, rebuild=partial(self._fresh_layer, index)) for index, layer in layers)
        head = set(self.model.module.head.parameters())
        self.idle = {p for p in self.model.module.parameters() if p.requires_grad and p not in head}
        """The parameters that no step has given a gradient."""
        self._step(self.model.longest, 0)
        length = self.model.longest if short >= self.model.longest else self.model.usable_length(short)
        self.model(self.model.random_inputs(2, length))  # as validation would, so that a cache that goes stale shows
        for step in range(1, _STEPS):
            self._step(length, step)

    def _fresh(self, seed: int) -> ModelTarget:
        reseed(self._device, seed)
        return as_model(self._build().to(self._device), self._signature, self._device)

    def _fresh_layer(self, index: int, seed: int) -> LayerTarget:
        return users_layers(self._fresh(seed).module, self._device)[index]

    def _step(self, length: int, seed: int) -> None:
        """Like Adam's first step, it moves each weight by the rate, however small its gradient."""
        with torch.enable_grad():
            with collecting_aux_losses(aux_loss_sources(self.model.module)) as aux_losses:
                y = self.model.track(self.model.random_inputs(2, length, 10 + seed), training=True, seed=seed)
            sum(aux_losses, (y * torch.randn_like(y)).sum()).backward()
        weight: nn.Parameter
        with torch.no_grad():
            for weight in self.model.module.parameters():
                if weight.grad is not None and (gradient := weight.grad.to_dense()).any():
                    self.idle.discard(weight)
                    weight.sub_(finite(gradient).sgn(), alpha=_RATE)
        self.model.module.zero_grad()
