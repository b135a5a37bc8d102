"""`linear_attention` by the CUDA kernels of flash-linear-attention, when that extra is installed."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec

import torch
from jaxtyping import Float
from torch import Tensor

from seqarena.ops.fused.dispatch import may_leave_torch

LARGEST_KEY = 256


def fla_form(
    q: Float[Tensor, "batch length head key"],
    k: Float[Tensor, "batch length head key"],
    v: Float[Tensor, "batch length head value"],
    log_decay: Float[Tensor, "batch length head #key"],
    beta: Float[Tensor, "batch length head"] | None,
    state: Float[Tensor, "batch head key value"],
) -> tuple[Float[Tensor, "batch length head value"], Float[Tensor, "batch head key value"]]:
    by_channel = log_decay.shape[3] > 1
    name = (("simple_gla", "gla"), ("gated_delta_rule", "kda"))[beta is not None][by_channel]
    kernel = getattr(import_module(f"fla.ops.{name}"), f"chunk_{name}")
    gates = {"g": log_decay if by_channel else log_decay[..., 0]} | ({} if beta is None else {"beta": beta.to(v.dtype)})
    y, state = kernel(q, k, v, **gates, scale=1.0, initial_state=state, output_final_state=True)
    return y, state


def suits(k: Float[Tensor, "batch length head key"], v: Float[Tensor, "batch length head value"]) -> bool:
    """Given float32, its kernels multiply in TF32. So they get it only where every other layer's products do."""
    if not (v.is_cuda and may_leave_torch() and _has_fla()) or v.shape[1] == 1 or k.shape[3] > LARGEST_KEY:
        return False
    return v.dtype == torch.bfloat16 or (v.dtype == torch.float32 and torch.backends.cuda.matmul.allow_tf32)


@cache
def _has_fla() -> bool:
    return find_spec("fla") is not None
