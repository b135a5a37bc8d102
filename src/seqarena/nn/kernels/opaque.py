"""Shows `torch.compile` a kernel as one operator, which then runs as it does outside.

Traced, a kernel would lose its compiled loops, and its loop over chunks would be unrolled anew for each length.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])

_FUNCTIONS: dict[str, Callable[..., Any]] = {}


def can_be_opaque(function: Function) -> Function:
    _FUNCTIONS[function.__name__] = function
    return function


def should_be_opaque() -> bool:
    """An exported graph must run without us, and a transform such as `vmap` needs to see inside."""
    is_compiling = torch.compiler.is_compiling() and not torch.compiler.is_exporting()
    return is_compiling and not torch._C._are_functorch_transforms_active()


def opaque(name: str, like: Sequence[str], **arguments: Tensor | bool | None) -> Any:
    """Calls the function of that name. Its outputs have the shapes and types of the arguments named in `like`."""
    keys = [key for key, value in arguments.items() if isinstance(value, Tensor)]
    switches = [key for key, value in arguments.items() if value is True]
    call = ":".join([name, " ".join(keys), " ".join(switches), " ".join(like)])  # an operator takes no lists of strings
    return tuple(_forward(call, [arguments[key] for key in keys]))


def _called(call: str, tensors: list[Tensor]) -> list[Tensor]:
    name, keys, switches, _ = call.split(":")
    results = _FUNCTIONS[name](**dict(zip(keys.split(), tensors, strict=True)), **dict.fromkeys(switches.split(), True))
    return [results] if isinstance(results, Tensor) else list(results)


def _empty_outputs(call: str, tensors: list[Tensor]) -> list[Tensor]:
    _, keys, _, like = (part.split() for part in call.split(":"))
    return _empty_like([tensors[keys.index(key)] for key in like])


def _empty_like(tensors: list[Tensor]) -> list[Tensor]:
    return [each.new_empty(each.shape) for each in tensors]


@torch.library.custom_op("seqarena::kernel", mutates_args=())
def _forward(call: str, tensors: list[Tensor]) -> list[Tensor]:
    results = _called(call, [each.detach() for each in tensors])
    return list(map(Tensor.copy_, _empty_outputs(call, tensors), results))


@torch.library.custom_op("seqarena::kernel_backward", mutates_args=())
def _backward(call: str, tensors: list[Tensor], incoming: list[Tensor]) -> list[Tensor]:
    """It runs the forward pass again, with autograd, which an operator is otherwise kept from."""
    recording = torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.AutogradFunctionality, False)
    views = torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.ADInplaceOrView, False)
    with recording, views, torch.enable_grad():
        leaves = [each.detach().requires_grad_() for each in tensors]
        gradients = torch.autograd.grad(_called(call, leaves), leaves, incoming, materialize_grads=True)
    return list(map(Tensor.copy_, _empty_like(tensors), gradients))


def _keep(ctx: Any, inputs: tuple[str, list[Tensor]], output: list[Tensor]) -> None:
    ctx.call = inputs[0]
    ctx.save_for_backward(*inputs[1])


_forward.register_fake(_empty_outputs)
_backward.register_fake(lambda call, tensors, incoming: _empty_like(tensors))
_forward.register_autograd(
    lambda ctx, incoming: (None, _backward(ctx.call, list(ctx.saved_tensors), incoming)), setup_context=_keep
)
