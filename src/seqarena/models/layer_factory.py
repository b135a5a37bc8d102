"""Calls a user's `build(width, causal)`, and holds the layer that it returns to its contract."""

import inspect
from collections.abc import Collection
from typing import Any, cast

import torch
from torch import Tensor, nn

from seqarena.core.errors import InputError
from seqarena.core.plugins import Plugin, field_for
from seqarena.core.settings import Probability, Settings
from seqarena.models.backbone import Site, each_length
from seqarena.ops.padding import Lengths, Sequences, zero_padding

_GIVEN = ("causal", "max_length")
_CONTRACT = "It should be `build(width, causal)`, returning a module that keeps the shape (batch, length, width)."


class CheckedMixer(nn.Module):
    def __init__(self, layer: nn.Module, name: str, width: int, site: Site, max_length: int | None) -> None:
        """`max_length` is what the layer was promised, if it asked."""
        super().__init__()
        self.layer = layer
        self.name = name
        self.width, self.site = width, site
        self.causal = site.next_step
        """Whether it is checked to be so."""
        self.max_length = max_length
        self.spacing = 1
        self.asked = [name for name in ("lengths", "spacing") if name in inspect.signature(layer.forward).parameters]

    def forward(self, x: Sequences, lengths: Lengths) -> Sequences:
        if self.max_length is not None and x.shape[1] > self.max_length:
            raise InputError(
                f"{self.name} was built for a max_length of {self.max_length:,} and cannot take {x.shape[1]:,} "
                "positions. Use a shorter length, or train it at this one."
            )
        if "lengths" in self.asked or self.causal or self.training:
            return self._call(zero_padding(x, lengths), lengths)
        return each_length(self._call, x, lengths)  # it may read the padding, which must not change a score

    def _call(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        if "lengths" in self.asked and lengths is None:
            lengths = torch.full((len(x),), x.shape[1], device=x.device)
        offered = {"lengths": lengths, "spacing": self.spacing}
        return self._shaped_like(x, self.layer(x, **{name: offered[name] for name in self.asked}), "forward")

    @property
    def steps(self) -> bool:
        """Whether the layer has a method `step(x, state)`."""
        step = getattr(self.layer, "step", None)
        if not inspect.ismethod(step):
            return False
        try:
            inspect.signature(step).bind("x", "state")
        except TypeError:
            return False
        return True

    def step(self, x: Sequences, state: Any) -> tuple[Sequences, Any]:
        answer = cast(Any, self.layer).step(x, state)
        if not isinstance(answer, tuple | list) or len(answer) != 2:
            raise InputError(f"{self.name} returned no pair from step. Make it return the outputs and the next state.")
        return self._shaped_like(x, answer[0], "step"), answer[1]

    def _shaped_like(self, x: Sequences, y: object, method: str) -> Sequences:
        if not isinstance(y, Tensor) or y.shape != x.shape:
            found = f"shape {tuple(y.shape)}" if isinstance(y, Tensor) else f"a {type(y).__name__}"
            raise InputError(
                f"{self.name} returned {found} for an input of shape {tuple(x.shape)}. "
                f"Make its {method} return one tensor of the same shape, (batch, length, width)."
            )
        return y


class LayerFactory:
    """Its keyword arguments become fields, each called `prefix` and then its name. None may be in `taken`."""

    def __init__(self, plugin: Plugin, prefix: str = "", taken: Collection[str] = ()) -> None:
        self.name, self.prefix = plugin.name, prefix
        self._factory, self._activate = plugin.target, plugin.activate
        self._width, *rest = self._parameters()
        self._asked = [parameter.name for parameter in rest if parameter.name in _GIVEN]
        self._own = [parameter for parameter in rest if parameter.name not in _GIVEN]
        self.fields: dict[str, Any] = {prefix + own.name: self._field(own, taken) for own in self._own}

    def _parameters(self) -> list[inspect.Parameter]:
        """The factory's named parameters, the width first."""
        if isinstance(self._factory, nn.Module) or not callable(self._factory):
            kind = type(self._factory).__name__
            raise InputError(f"{self.name} is an instance of {kind}, not a function or a class. {_CONTRACT}")
        parameters = inspect.signature(self._factory).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        if not named:
            raise InputError(f"{self.name} takes no width. {_CONTRACT}")
        return sorted(named, key=lambda parameter: parameter.name != "width")

    def _field(self, parameter: inspect.Parameter, taken: Collection[str]) -> tuple[Any, Any]:
        name, default = self.prefix + parameter.name, parameter.default
        if name == "dropout":  # one rate serves the layer and the blocks around it
            return Probability, default if isinstance(default, float | int) else 0.0
        if name in taken or name.startswith("_") or hasattr(Settings, name):
            raise InputError(f"{self.name} has an argument called '{name}', a name that seqarena uses. Rename it.")
        return field_for(parameter)

    def build(self, settings: Settings, width: int, site: Site) -> CheckedMixer:
        self._activate()
        given = {name: getattr(site, name) for name in self._asked}
        for parameter in self._own:
            field = self.prefix + parameter.name
            if field in settings.model_fields_set or getattr(settings, field) is not None:
                given[parameter.name] = getattr(settings, field)
        if self._width.kind is self._width.POSITIONAL_ONLY:
            layer = self._factory(width, **given)
        else:
            layer = self._factory(**{self._width.name: width}, **given)
        if not isinstance(layer, nn.Module):
            raise InputError(f"{self.name} returned a {type(layer).__name__}, not a torch.nn.Module. {_CONTRACT}")
        return CheckedMixer(layer, self.name, width, site, given.get("max_length"))
