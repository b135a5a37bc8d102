"""Which calls the compiled loops may serve. All others go to a twin that is written in PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode  # exported nowhere else

_allowed = ContextVar("fused", default=True)
_at_any_size = ContextVar("at any size", default=False)


def may_leave_torch() -> bool:
    """Whatever counts, traces or compiles a model sees PyTorch's own operations only."""
    is_watched = torch.compiler.is_compiling() or torch._C._get_tracing_state() or is_in_torch_dispatch_mode()
    return not is_watched and _allowed.get()


def can_fuse(*tensors: Tensor | None) -> bool:
    """The loops read single precision from a CPU's memory."""
    return may_leave_torch() and all(each is None or _is_readable(each) for each in tensors)


def is_worth_it(pays: bool) -> bool:
    """For a kernel that wins only at some sizes."""
    return pays or _at_any_size.get()


def _is_readable(tensor: Tensor) -> bool:
    if type(tensor) not in (Tensor, torch.nn.Parameter) or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return False
    return tensor.is_cpu and tensor.dtype in (torch.float32, torch.complex64) and tensor.numel() > 0


@contextmanager
def unfused() -> Iterator[None]:
    """Inside this context no layer uses a compiled loop, whose gradient cannot be differentiated again."""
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
