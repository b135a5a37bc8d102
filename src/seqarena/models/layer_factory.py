"""Makes a layer from its factory, `build(width, causal)`. Built-ins and plug-ins come through the same door."""

import inspect
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from pydantic import Field
from torch import nn

from seqarena.core.config import Config, Probability, TaskNeeds, derived_config, parse_config
from seqarena.core.registry import LAYERS, load
from seqarena.core.signature import Signature
from seqarena.models.backbone import BuildContext
from seqarena.models.user_layers import arguments
from seqarena.models.user_layers.plugin_adapters import Bidirectional, Handling, PluginLayer
from seqarena.nn.parameter_settings import pin_parameter_settings
from seqarena.plugins.loading import Plugin, field_for
from seqarena.utils.errors import InputError
from seqarena.utils.watchdog import Stalled

MIXER_PREFIX = "mixer_"
"""What the fields of a hosted layer, or of a hybrid's second, begin with."""
PATTERN = "^[am]+$"
"""A letter for each block, of which m stands for that layer."""
OWN_DEFAULT = "<default>"
"""Stands for a default that cannot be recorded, such as a class. None would be a value like any other."""
AUTO = "<auto>"
"""Stands for what seqarena gives an argument of a user's layer, such as its depth, until a value is set."""

_GIVEN = ("causal", "max_length")
_PLACE = dict.fromkeys(arguments.DEPTHS, "layer_idx") | dict.fromkeys(arguments.COUNTS, "n_layers")
_ABOUT_AUTO = {
    "width": "The width.",
    "layer_idx": "The depth of its block, from 0.",
    "n_layers": "The number of blocks, or its own default if it seems to count something of its own.",
}
_CONTRACT = "It should be `build(width, causal)`, returning a module that keeps the shape (batch, length, width)."


def takes_mixer(pattern: str, depth: int) -> bool:
    return pattern[depth % len(pattern)] == "m"


def built_in(name: str) -> Plugin:
    layer = load(LAYERS[name])
    return Plugin(layer, name, name, str(layer.version))


def _role(parameter: inspect.Parameter) -> str | None:
    is_second_width = parameter.name in arguments.WIDTHS and arguments.is_required(parameter)
    return "width" if is_second_width else _PLACE.get(parameter.name)


class LayerFactory:
    """Its keyword arguments become fields, each called `prefix` and then its name. None may be in `taken`."""

    def __init__(self, plugin: Plugin, is_plugin: bool, prefix: str = "", taken: Collection[str] = ()) -> None:
        self.name, self.reference, self.version = plugin.name, plugin.reference, plugin.version
        self.plugin, self.is_plugin, self.prefix = plugin, is_plugin, prefix
        self._factory, self._activate = plugin.target, plugin.activate
        self._width, *rest = self._signature = self._parameters()
        self._is_ours = isinstance(self._factory, type) and self._factory.__module__.startswith("seqarena.nn.layers.")
        self._declared: type[Config] | None = getattr(self._factory, "config_class", None) if self._is_ours else None
        given = (*_GIVEN, *_PLACE) if self._is_ours else _GIVEN
        self._asked = [parameter.name for parameter in rest if parameter.name in given]
        self._auto = {each.name: role for each in rest if not self._is_ours and (role := _role(each))}
        # Alone and with a default, a count may well be that of the module's own layers.
        counts = (each for each in rest if each.name in arguments.COUNTS and type(each.default) is int)
        self._doubtful = {each.name: each.default for each in counts if "layer_idx" not in self._auto.values()}
        self._counts_own: dict[str, bool] = {}
        own: dict[str, Any]
        if self._declared is None:
            own = {each.name: self._field(each, taken) for each in rest if each.name not in given}
        else:
            own = {name: (field.annotation, field) for name, field in self._declared.model_fields.items()}
        self._own = list(own)
        self.fields = {prefix + name: field for name, field in own.items()}
        self._handling = {name: self.free_name(prefix + name) for name in Handling.model_fields} if is_plugin else {}
        for name, field in self._handling.items():
            self.fields[field] = (Handling.model_fields[name].annotation, Handling.model_fields[name])

    def free_name(self, name: str) -> str:
        """What one of our fields is called, given that the layer's own arguments keep their names."""
        return f"stack_{name}" if name in (self.prefix + own for own in self._own) else name

    def takes(self, argument: str) -> bool:
        return argument in self._own or argument in self._asked

    def _parameters(self) -> list[inspect.Parameter]:
        """The factory's named parameters, the width first."""
        if isinstance(self._factory, nn.Module) or not callable(self._factory):
            kind = type(self._factory).__name__
            raise InputError(f"{self.name} is an instance of {kind}, not a function or a class. {_CONTRACT}")
        if not (named := arguments.named_parameters(self._factory)):
            raise InputError(f"{self.name} takes no width. {_CONTRACT}")
        width = arguments.width_among(named)
        return sorted(named, key=lambda parameter: parameter is not width)

    def _field(self, parameter: inspect.Parameter, taken: Collection[str]) -> tuple[Any, Any]:
        name, default = self.prefix + parameter.name, parameter.default
        if name == "dropout":  # one rate serves the layer and the blocks around it
            return Probability, default if isinstance(default, float | int) else 0.0
        if name in taken or name.startswith("_") or hasattr(Config, name):
            raise InputError(f"{self.name} has an argument called '{name}', a name that seqarena uses. Rename it.")
        if self._is_ours:
            return parameter.annotation, default
        if role := self._auto.get(parameter.name):
            return Any, Field(AUTO, description=_ABOUT_AUTO[role])
        if parameter.name == "batch_first":
            return bool, True
        kind, recorded = field_for(parameter)
        return kind, OWN_DEFAULT if recorded is None and default is not None else recorded

    def with_fields(self, *bases: type[Config]) -> type[Config]:
        """`bases` with the layer's fields, and with the rules that it declares for them."""
        factory = self

        class Rules(Config, use_attribute_docstrings=False):
            def inactive(self) -> dict[str, str]:
                own, prefix = factory._settings(self).inactive(), factory.prefix
                return super().inactive() | {prefix + k: v.replace("model.", f"model.{prefix}") for k, v in own.items()}

            def inactive_on(self, signature: Signature) -> dict[str, str]:
                own = factory._settings(self).inactive_on(signature)
                return super().inactive_on(signature) | {factory.prefix + name: need for name, need in own.items()}

            def adapted(self, needs: TaskNeeds) -> dict[str, Any]:
                fixed = frozenset(name for name in factory._own if factory.prefix + name in needs.fixed)
                own = factory._settings(self).adapted(replace(needs, fixed=fixed))
                return super().adapted(needs) | {factory.prefix + name: value for name, value in own.items()}

        return derived_config(Rules, *bases, **self.fields)

    def _arguments(self, settings: Config) -> dict[str, Any]:
        """A default that cannot be recorded stays in force until it is set."""
        values = {name: value for name in self._own if (value := getattr(settings, self.prefix + name)) != OWN_DEFAULT}
        return {k: v for k, v in values.items() if v is not None or self.prefix + k in settings.model_fields_set}

    def _settings(self, settings: Config) -> Config:
        if self._declared is None:
            return Config()
        return parse_config(self._declared, self._arguments(settings), "model")

    def build(self, settings: Config, width: int, context: BuildContext) -> nn.Module:
        """A module that is called as `layer(x, lengths)`."""
        make = partial(self._make, settings, width, context)
        if not self.is_plugin:
            try:
                return make()
            except ValueError as error:  # fields that do not suit each other, or the width
                raise InputError(f"{self.name} cannot be built at width {width}: {error}.") from None
        handling = Handling(**{name: getattr(settings, field) for name, field in self._handling.items()})
        if handling.both_ways and context.causal:
            raise InputError(f"model.{self._handling['both_ways']} needs a task that reads both ways. Leave it out.")

        def checked() -> PluginLayer:
            promised = context.max_length if "max_length" in self._asked else None
            return PluginLayer(make(), self.name, width, context, promised, self._handling, handling)

        return Bidirectional(checked(), checked(), width) if handling.both_ways else checked()

    def _make(self, settings: Config, width: int, context: BuildContext) -> nn.Module:
        self._activate()
        if arguments.takes_config(self._width):
            raise InputError(
                f"{self.name} takes a config object, which seqarena cannot fill in. Save these lines as layer.py, "
                f"with any other settings that it needs, and name it as layer.py:build\n\n"
                f"{arguments.config_glue(self._factory, self._signature)}"
            )
        given = {name: getattr(context, _PLACE.get(name, name)) for name in self._asked} | self._arguments(settings)
        if self._is_ours and "n_residuals" in self._own and given.get("n_residuals") is None:
            given["n_residuals"] = context.n_residuals
        unset = [name for name in self._auto if given.get(name) == AUTO]
        given |= {name: width if self._auto[name] == "width" else getattr(context, self._auto[name]) for name in unset}
        for name in unset:
            if name in self._doubtful and (self._doubtful[name] > 1 or self._adds_parameters(name, width, given)):
                del given[name]
        layer = self._call(width, given)
        pin_parameter_settings(layer)
        return layer

    def _adds_parameters(self, name: str, width: int, given: dict[str, Any]) -> bool:
        """Whether a count is that of the module's own layers, as nn.LSTM's `num_layers` is."""
        if name not in self._counts_own:
            default = self._doubtful[name]
            with torch.random.fork_rng(devices=[]):
                layers = (self._call(width, given | {name: count}) for count in (default, default + 1))
                try:
                    sizes = {sum(weight.numel() for weight in layer.parameters()) for layer in layers}
                except Stalled:
                    raise
                except Exception:
                    return True  # if the default fails too, the real build says why
            self._counts_own[name] = len(sizes) > 1
        return self._counts_own[name]

    def _call(self, width: int, given: dict[str, Any]) -> nn.Module:
        if self._factory in (nn.LSTM, nn.GRU, nn.RNN) and given.get("num_layers", 1) == 1:
            given = given | {"dropout": 0.0}  # theirs acts between layers, and they warn if there is but one
        if self._width.kind is self._width.POSITIONAL_ONLY:
            layer = self._factory(width, **given)
        else:
            layer = self._factory(**{self._width.name: width}, **given)
        if not isinstance(layer, nn.Module):
            raise InputError(f"{self.name} returned a {type(layer).__name__}, not a torch.nn.Module. {_CONTRACT}")
        return layer
