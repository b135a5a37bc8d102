"""What the arguments of a layer's constructor mean, going by the names that the field gives them."""

import dataclasses
import inspect
from collections.abc import Sequence
from inspect import Parameter
from typing import Any, get_overloads

WIDTHS = (
    "width", "d_model", "embed_dim", "n_embd", "model_dim", "embedding_dim", "hidden_size", "dim", "input_size",
    "in_features", "out_features", "channels", "in_channels", "out_channels", "hidden_dim", "input_dim", "d", "w",
)  # fmt: skip
DEPTHS = ("layer_idx", "layer_id", "layer_index", "block_idx", "block_index")
COUNTS = ("n_layers", "n_layer", "num_layers", "num_hidden_layers", "n_blocks", "num_blocks")

_CONFIGS = ("config", "cfg", "configs", "args", "hparams")
_LONGEST = ("context_length", "max_seq_len", "block_size", "l_max")
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def named_parameters(factory: Any) -> list[Parameter]:
    """A class that takes only `*args, **kwargs`, as nn.LSTM does, has those of what it passes them to."""
    named = [p for p in inspect.signature(factory).parameters.values() if p.kind not in _VARIADIC]
    for base in factory.__mro__ if isinstance(factory, type) and not named else ():
        if inspect.isfunction(init := vars(base).get("__init__")):
            wrapped = inspect.getclosurevars(init).nonlocals.values()  # a decorator may hide the real one
            forms: list[Any] = [*get_overloads(init), init, *(f for f in wrapped if _is_constructor(f))]
            for form in forms:
                if found := [p for p in inspect.signature(form).parameters.values() if p.kind not in _VARIADIC][1:]:
                    return found
    return named


def _is_constructor(value: Any) -> bool:
    return inspect.isfunction(value) and value.__name__ == "__init__"


def is_required(parameter: Parameter) -> bool:
    return parameter.default is Parameter.empty


def width_among(parameters: Sequence[Parameter]) -> Parameter:
    """The first, unless another has a better claim: with a default, `dim` is as often an axis or an inner size."""
    first, by_name = parameters[0], {each.name: each for each in parameters}
    if "width" in by_name:
        return by_name["width"]
    if first.name in WIDTHS or first.kind is first.POSITIONAL_ONLY or takes_config(first):
        return first
    known = [by_name[name] for name in WIDTHS if name in by_name]
    gives_way = not is_required(first) or "head" in first.name or first.name in (*DEPTHS, "causal", "max_length")
    return next(filter(is_required, known), known[0] if known and gives_way else first)


def takes_config(parameter: Parameter) -> bool:
    kind = getattr(parameter.annotation, "__name__", str(parameter.annotation))
    return parameter.annotation not in (int, "int") and (parameter.name in _CONFIGS or kind.endswith("Config"))


def config_glue(factory: Any, parameters: Sequence[Parameter]) -> str:
    """The lines that a user would write for a constructor whose first parameter is a config object."""
    module, name = inspect.getmodule(factory), getattr(factory, "__name__", "Layer")
    kind = parameters[0].annotation
    if isinstance(kind, str) or kind is Parameter.empty:
        namesakes = (kind, getattr(factory, "config_class", None), f"{name}Config")
        found = (getattr(module, each, None) if isinstance(each, str) else each for each in namesakes)
        kind = next((each for each in found if isinstance(each, type) and each is not Parameter.empty), None)
    fields = _config_fields(kind) if isinstance(kind, type) else {}
    given = {next((width for width in WIDTHS if width in fields), "d_model"): "width"}
    given |= {each: "1" if each in COUNTS else "..." for each in fields if fields[each] and each not in given}
    longest = next((each for each in _LONGEST if each in fields), None)
    given |= {longest: "max_length"} if longest else {}
    config = getattr(kind, "__name__", "Config")
    depth = next((each.name for each in parameters if each.name in DEPTHS), None)
    home = getattr(factory, "__module__", "")
    if home.startswith("seqarena_plugin_"):
        home = inspect.getmodulename(getattr(module, "__file__", None) or "") or home
    settings = ", ".join(f"{field}={value}" for field, value in given.items())
    return (
        f"from {home} import {config}, {name}\n\n"
        f"def build(width{', max_length' * bool(longest)}{', layer_idx' * bool(depth)}):\n"
        f"    return {name}({config}({settings}){f', {depth}=layer_idx' * bool(depth)})"
    )


def _config_fields(kind: type) -> dict[str, bool]:
    """Each with whether it is required."""
    if dataclasses.is_dataclass(kind):
        return {f.name: f.init and f.default is f.default_factory for f in dataclasses.fields(kind)}  # both MISSING
    try:
        return {each.name: is_required(each) for each in named_parameters(kind)}
    except (TypeError, ValueError):
        return {}
