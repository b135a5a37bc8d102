"""Muon (Jordan et al. 2024) for the hidden matrices, and AdamW for all else, behind one optimiser's interface."""

from collections.abc import Collection
from typing import Any

import torch
from torch import nn, optim

from seqarena.core.model import Head
from seqarena.nn.parameter_settings import parameter_settings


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


class MuonWithAdamW(optim.Optimizer):
    """Muon's updates are scaled to the size of AdamW's (Liu et al. 2025), so that one rate serves both."""

    def __init__(
        self, groups: list[dict[str, Any]], matrices: Collection[nn.Parameter], lr: float, betas: tuple[float, float],
        eps: float, weight_decay: float,
    ) -> None:  # fmt: skip
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})
        # torch's Muon takes two dimensions only, so it works on flat views.
        self._flat = {p: p.detach().flatten(1) for group in self.param_groups for p in group["params"] if p in matrices}
        self._parts: list[tuple[int, optim.Optimizer]] = []
        for place, group in enumerate(self.param_groups):
            decay = group["weight_decay"]
            if flat := [self._flat[p] for p in group["params"] if p in self._flat]:
                self._parts.append((place, optim.Muon(flat, lr, decay, adjust_lr_fn="match_rms_adamw")))
            if others := [p for p in group["params"] if p not in self._flat]:
                self._parts.append((place, optim.AdamW(others, lr, betas, eps, decay)))

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for weight, flat in self._flat.items():
            flat.data = weight.flatten(1)
            flat.grad = None if weight.grad is None else weight.grad.flatten(1)
        own = {flat: weight for weight, flat in self._flat.items()}
        for place, part in self._parts:
            (group,) = part.param_groups
            group["lr"] = self.param_groups[place]["lr"]
            # The state is held here, where a checkpoint saves and replaces it.
            part.state.update({p: self.state[own.get(p, p)] for p in group["params"] if p.grad is not None})
            part.step()
        for weight, flat in self._flat.items():
            flat.grad = None
            if not weight.is_contiguous():  # then it was a copy
                weight.copy_(flat.view(weight.shape))
