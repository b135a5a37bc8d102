"""`linear_attention` by the CUDA kernels of flash-linear-attention, where that extra is installed and works."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from seqarena.nn.kernels.fused.dispatch import may_leave_torch
from seqarena.utils.clock import off_the_clock
from seqarena.utils.console import warn
from seqarena.utils.errors import describe

Keys = Float[Tensor, "batch length head key"]
Values = Float[Tensor, "batch length head value"]
LogDecay = Float[Tensor, "batch length head #key"]
PerHead = Float[Tensor, "batch length head"]
Memory = Float[Tensor, "batch head key value"]

LARGEST_KEY = 256
"""Of its kernels for the delta rule."""

_DEVICE = "cuda"
_TRIED = (1, 64, 1, 16)  # batch, length, heads and channels


def fla_form(
    q: Keys, k: Keys, v: Values, log_decay: LogDecay, beta: PerHead | None, state: Memory
) -> tuple[Values, Memory]:
    """Its backward pass in bf16 takes even sizes only. A channel of zeros writes nothing and reads nothing."""
    keys, values, name = k.shape[3], v.shape[3], _kernel_for(log_decay, beta)
    kernel = getattr(import_module(f"fla.ops.{name}"), f"chunk_{name}")
    gates = {"g": _even(log_decay) if log_decay.shape[3] > 1 else log_decay[..., 0]}
    gates |= {} if beta is None else {"beta": beta.to(v.dtype)}
    state = _even(_even(state).mT).mT
    y, state = kernel(_even(q), _even(k), _even(v), **gates, scale=1.0, initial_state=state, output_final_state=True)
    return y[..., :values], state[..., :keys, :values]


def suits(k: Keys, v: Values, log_decay: LogDecay, beta: PerHead | None) -> bool:
    """Given float32, its kernels multiply in TF32. So they get it only where every other layer's products do."""
    if v.device.type != _DEVICE or not may_leave_torch() or v.shape[1] == 1:
        return False
    if not (v.dtype == torch.bfloat16 or (v.dtype == torch.float32 and torch.backends.cuda.matmul.allow_tf32)):
        return False
    fits = beta is None or k.shape[3] <= LARGEST_KEY
    return fits and _works(log_decay.shape[3] > 1, beta is not None, v.device, v.dtype)


def _kernel_for(log_decay: LogDecay, beta: PerHead | None) -> str:
    return (("simple_gla", "gla"), ("gated_delta_rule", "kda"))[beta is not None][log_decay.shape[3] > 1]


def _even(x: Tensor) -> Tensor:
    return functional.pad(x, (0, 1)) if x.shape[-1] % 2 else x


@cache
def _works(by_channel: bool, delta_rule: bool, device: torch.device, dtype: torch.dtype) -> bool:
    """Tried both ways: without Triton it fails at import, but it refuses some Tritons only in a backward pass."""
    if find_spec("fla") is None:
        return False
    # Hooks of its own keep the trial out of the caller's activation checkpointing.
    apart = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved)
    with off_the_clock(), torch.inference_mode(False), torch.enable_grad(), apart:
        x = torch.zeros(_TRIED, dtype=dtype, device=device, requires_grad=True)
        log_decay, beta = x.float() if by_channel else x[..., :1].float(), x[..., 0] if delta_rule else None
        state = torch.zeros(1, 1, _TRIED[3], _TRIED[3], device=device)
        try:
            torch.autograd.grad(fla_form(x, x, x, log_decay, beta, state)[0].sum(), x)
        except torch.OutOfMemoryError:  # which says nothing of the kernel
            raise
        except Exception as error:  # which kind depends on its version, and on Triton's
            name = _kernel_for(log_decay, beta)
            warn(f"flash-linear-attention's {name} cannot run ({describe(error)[:200]}). Plain PyTorch computes it.")
            return False
    return True
