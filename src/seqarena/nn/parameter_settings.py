"""The learning rate and weight decay that single parameters ask for."""

from typing import Any

from torch import nn

_PINNED = "_seqarena_parameter_settings"


def _marks(parameter: nn.Parameter) -> dict[str, Any]:
    """`_optim` is the convention of the S4 authors' code, and `_no_weight_decay` that of Mamba's."""
    exempt = {"weight_decay": 0.0} if getattr(parameter, "_no_weight_decay", False) else {}
    return {**getattr(parameter, "_optim", {}), **exempt}


def pin_parameter_settings(layer: nn.Module) -> None:
    """Note them on the modules, since a parameter loses its attributes in a deep copy and in some moves."""
    for module in layer.modules():
        if marks := {name: own for name, each in module.named_parameters(recurse=False) if (own := _marks(each))}:
            vars(module)[_PINNED] = marks


def parameter_settings(model: nn.Module) -> dict[nn.Parameter, dict[str, Any]]:
    """What a module's `optimizer_settings()` says of a parameter goes above the parameter's own marks."""
    found = {parameter: _marks(parameter) for parameter in model.parameters()}
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False):
            found[parameter] = vars(module).get(_PINNED, {}).get(name, {}) | found[parameter]
    for module in model.modules():
        for name, settings in getattr(module, "optimizer_settings", dict)().items():
            found[module.get_parameter(name)].update(settings)
    return found


def parameter_groups(model: nn.Module, lr: float | None = None) -> list[dict[str, Any]]:
    """The trainable parameters for a PyTorch optimiser, with the `lr` and `weight_decay` that some of them ask for.

    A module asks through `optimizer_settings()`, a map from its parameters' names. A parameter's attributes
    `_optim` and `_no_weight_decay` count too. An `lr_scale` asks for a multiple of the optimiser's rate, and is
    honoured if that rate is given as `lr`.
    """
    groups: dict[tuple[tuple[str, float], ...], list[nn.Parameter]] = {}
    for parameter, own in parameter_settings(model).items():
        if parameter.requires_grad:
            if lr is not None and "lr_scale" in own:
                own = {"lr": lr * own["lr_scale"]} | own
            key = tuple((name, own[name]) for name in ("lr", "weight_decay") if own.get(name) is not None)
            groups.setdefault(key, []).append(parameter)
    return [{"params": members, **dict(key)} for key, members in groups.items()]
