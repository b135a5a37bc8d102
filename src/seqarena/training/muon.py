"""Muon (Jordan et al. 2024) for the hidden matrices, and AdamW for all else, behind one optimiser's interface."""

import math
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn, optim

from seqarena.core.model import Head
from seqarena.nn.parameter_settings import parameter_settings

_MOMENTUM = 0.95
_MOST_AT_ONCE = 2**22  # values in one batch of matrices
_HAS_BF16, _FEWEST_ROWS_IN_BF16 = torch.cpu._is_avx512_bf16_supported(), 64


def hidden_matrices(model: nn.Module) -> set[nn.Parameter]:
    """A convolution's weight is one, with its taps among the columns. A depthwise kernel, a table or a head is not."""
    ends = {p for part in model.modules() if isinstance(part, nn.Embedding | Head) for p in part.parameters()}
    return {
        weight
        for weight, own in parameter_settings(model).items()
        if weight.ndim > 1
        and min(weight.shape[:2]) > 1
        and weight.is_floating_point()
        and not own
        and weight not in ends
    }


def orthogonalised(matrices: Float[Tensor, "matrix rows columns"]) -> Float[Tensor, "matrix rows columns"]:
    """Newton–Schulz steps that take all singular values near 1. No matrix may be higher than it is wide."""
    x = matrices.to(_precision(matrices))
    x = x / torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x


def _precision(matrices: Tensor) -> torch.dtype:
    """bf16 is enough, but most CPUs emulate it, and the rest gain from it only on large matrices."""
    is_faster = not matrices.is_cpu or (_HAS_BF16 and matrices.shape[1] >= _FEWEST_ROWS_IN_BF16)
    return torch.bfloat16 if is_faster else torch.float32


class MuonWithAdamW(optim.Optimizer):
    """Muon's updates are scaled to the size of AdamW's (Liu et al. 2025), so that one rate serves both."""

    def __init__(
        self, groups: list[dict[str, Any]], matrices: Collection[nn.Parameter], lr: float, betas: tuple[float, float],
        eps: float, weight_decay: float, fused: bool | None,
    ) -> None:  # fmt: skip
        # By `fused`, loading a checkpoint knows to put AdamW's counts of steps on the weights' device.
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay, "fused": fused})
        self._matrices = matrices
        others = [group | {"params": [p for p in group["params"] if p not in matrices]} for group in self.param_groups]
        self._adamw = optim.AdamW(others, lr, betas, eps, weight_decay, fused=fused)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group, others in zip(self.param_groups, self._adamw.param_groups, strict=True):
            others["lr"], alike = group["lr"], defaultdict(list)
            for weight in group["params"]:
                if weight in self._matrices and weight.grad is not None:
                    alike[*sorted([len(weight), weight.numel() // len(weight)]), weight.dtype].append(weight)
            for (rows, columns, _), weights in alike.items():
                at_once = max(1, _MOST_AT_ONCE // (rows * columns))
                for first in range(0, len(weights), at_once):
                    self._update(weights[first : first + at_once], group["lr"], group["weight_decay"])
        self._adamw.state = self.state  # it is held here, where a checkpoint saves and replaces it
        self._adamw.step()

    def _update(self, weights: list[Any], rate: float, decay: float) -> None:
        directions = []
        for weight in weights:
            grad, state = weight.grad.flatten(1), self.state[weight]
            if "momentum_buffer" not in state:
                state["momentum_buffer"] = torch.zeros_like(grad)
            ahead = grad.lerp(state["momentum_buffer"].lerp_(grad, 1 - _MOMENTUM), _MOMENTUM)  # Nesterov's
            directions.append(ahead.T if len(ahead) > ahead.shape[1] else ahead)
        updates = orthogonalised(torch.stack(directions))
        for weight, update in zip(weights, updates, strict=True):
            shaped = (update if len(update) == len(weight) else update.T).reshape(weight.shape)
            weight.mul_(1 - rate * decay).add_(shaped, alpha=-0.2 * rate * math.sqrt(updates.shape[2]))
