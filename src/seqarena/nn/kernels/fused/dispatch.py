"""Which calls a hand-written pass may serve. All others go to its twin, which is plain PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules.module import _has_any_global_hook
from torch.utils._python_dispatch import is_in_torch_dispatch_mode  # exported nowhere else

_allowed = ContextVar("fused", default=True)
_at_any_size = ContextVar("at any size", default=False)


def may_replace_autograd() -> bool:
    """Whatever traces, compiles or transforms a model, or differentiates it forwards, needs to see the twin."""
    if torch.compiler.is_compiling() or torch._C._get_tracing_state() or torch._C._are_functorch_transforms_active():
        return False
    return forward_ad._current_level < 0 and _allowed.get()


def may_leave_torch() -> bool:
    """Whatever counts a model's work sees PyTorch's own operations only."""
    return may_replace_autograd() and not is_in_torch_dispatch_mode()


def can_fuse(*tensors: Tensor | None) -> bool:
    """The loops read one type of single precision from a CPU's memory."""
    if not may_leave_torch():
        return False
    types = {each.dtype if _is_readable(each) else None for each in tensors if each is not None}
    return types in ({torch.float32}, {torch.complex64})


def may_stand_in(x: Tensor, *parts: tuple[nn.Module | None, type]) -> bool:
    """Whether an operation may do the work of modules that would be called on `x`, and nobody could tell.

    Each must be of just the type beside it, and have no hook.
    """
    if not can_fuse(x) or torch.is_autocast_enabled("cpu") or torch._C._len_torch_function_stack():
        return False
    return not _has_any_global_hook() and all(type(part) is kind and _is_bare(part) for part, kind in parts)


def _is_bare(module: Any) -> bool:
    hooks = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    return not hooks and "forward" not in vars(module)


def is_worth_it(pays: bool) -> bool:
    """For a kernel that wins only at some sizes."""
    return pays or _at_any_size.get()


def _is_readable(tensor: Tensor) -> bool:
    return type(tensor) in (Tensor, torch.nn.Parameter) and tensor.is_cpu and tensor.numel() > 0


@contextmanager
def unfused() -> Iterator[None]:
    """Inside this context every layer runs as plain PyTorch, with no compiled loop or hand-written backward pass."""
    token = _allowed.set(False)
    try:
        yield
    finally:
        _allowed.reset(token)


@contextmanager
def at_any_size() -> Iterator[None]:
    """Inside, small calls are fused too, so that a small batch loads the kernels that a large one will need."""
    token = _at_any_size.set(True)
    try:
        yield
    finally:
        _at_any_size.reset(token)
