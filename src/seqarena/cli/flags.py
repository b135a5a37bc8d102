"""Makes a command's flags from the arguments of its public function, each of which is annotated with a `Flag`."""

from collections.abc import Callable, Mapping
from inspect import Parameter, signature
from types import NoneType
from typing import Annotated, Any, get_args

from typer import Argument, Option

from seqarena.study.options import Flag, flag_of


def flags_of(function: Callable[..., Any]) -> list[Parameter]:
    """As Typer reads them."""
    parameters = signature(function).parameters.values()
    return [_for_typer(parameter, flag) for parameter in parameters if (flag := flag_of(parameter.annotation))]


def arguments_of(function: Callable[..., Any], parsed: Mapping[str, Any]) -> dict[str, Any]:
    """The function's, from what Typer has parsed. A flag that was not given leaves the function its default."""
    parameters, arguments = signature(function).parameters, {}
    for name, value in parsed.items():
        flag = flag_of(parameters[name].annotation)
        if flag and value not in (None, []):
            arguments[name] = flag.gather(value) if flag.gather else value
    return arguments


def _for_typer(parameter: Parameter, flag: Flag) -> Parameter:
    python_type = get_args(parameter.annotation)[0]
    types = set(get_args(python_type) or [python_type]) - {NoneType}
    kind: Any = list[str] if flag.gather else types.pop() if types in ({int}, {float}, {bool}) else str
    name = "--" + parameter.name.rstrip("_").replace("_", "-")
    declared = Argument(help=flag.help) if flag.positional else Option(name, metavar=flag.metavar, help=flag.help)
    default = None if flag.gather and parameter.default is not Parameter.empty else parameter.default
    annotation = Annotated[kind if default is not None else kind | None, declared]  # type: ignore[valid-type]
    return Parameter(parameter.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
