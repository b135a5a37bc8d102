"""AdamW and clipping for small models on a CPU, where a call for each parameter costs more than the arithmetic."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn, optim
from torch._utils import _flatten_dense_tensors as flattened
from torch._utils import _unflatten_dense_tensors as views_like

_MOST_VALUES = 2**18  # beyond this, copying them costs more than it saves


def are_small(tensors: Sequence[Tensor]) -> bool:
    is_plain = all(each.is_cpu and each.dtype == torch.float32 and each.layout == torch.strided for each in tensors)
    return is_plain and 0 < sum(map(Tensor.numel, tensors)) <= _MOST_VALUES


@torch.no_grad()
def clip_gradients(parameters: Sequence[nn.Parameter], limit: float) -> None:
    """As `clip_grad_norm_`."""
    gradients = [grad for each in parameters if (grad := each.grad) is not None]
    if not are_small(gradients):
        nn.utils.clip_grad_norm_(parameters, limit)
    elif not (factor := limit / (torch.linalg.vector_norm(flattened(gradients)).item() + 1e-6)) >= 1:
        torch._foreach_mul_(gradients, torch.tensor(factor))


class FlatAdamW(optim.AdamW):
    """Updates a flat copy of the weights, and copies it back. They keep their own memory, which a layer may replace.

    The state is AdamW's, for each parameter, so checkpoints are too. Its tensors are views of the flat ones.
    """

    _reached: list[bool] | None = None
    """Which parameters had a gradient when `_packs` were made."""

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._reached = None

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        reached = [each.grad is not None for group in self.param_groups for each in group["params"]]
        if reached != self._reached:
            self._reached = reached
            self._packs = [(i, pack) for i, group in enumerate(self.param_groups) for pack in self._packed(group)]
        for place, pack in self._packs:
            pack.step(self.param_groups[place])

    step.hooked = True  # type: ignore[attr-defined]  # or PyTorch wraps it for its profiler, which takes as long

    def _packed(self, group: dict[str, Any]) -> list["_Pack"]:
        """Those that have missed steps have another correction of their moments' bias."""
        by_steps = defaultdict(list)
        for weight in (each for each in group["params"] if each.grad is not None):
            if not (state := self.state[weight]):
                moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
                state.update(step=weight.new_zeros(()), **moments)
            by_steps[float(state["step"])].append(weight)
        return [_Pack(weights, [self.state[each] for each in weights]) for weights in by_steps.values()]


class _Pack:
    def __init__(self, weights: list[Any], states: list[dict[str, Tensor]]) -> None:
        self._weights, self._flat = weights, flattened(weights).clone()
        self._views, self._state = views_like(self._flat, weights), {}
        for name in ("step", "exp_avg", "exp_avg_sq"):
            parts = [state[name] for state in states]
            self._state[name] = flattened(parts).clone()
            for state, view, part in zip(states, views_like(self._state[name], parts), parts, strict=True):
                state[name] = view.view(part.shape)

    def step(self, group: dict[str, Any]) -> None:
        torch._foreach_copy_(self._views, self._weights)
        gradients, (beta1, beta2) = flattened([each.grad for each in self._weights]), group["betas"]
        torch._fused_adamw_(
            [self._flat], [gradients], [self._state["exp_avg"]], [self._state["exp_avg_sq"]], [],
            [self._state["step"].add_(1)[0]], lr=group["lr"], beta1=beta1, beta2=beta2,
            weight_decay=group["weight_decay"], eps=group["eps"], amsgrad=False, maximize=False,
        )  # fmt: skip
        torch._foreach_copy_(self._weights, self._views)
