"""Normalisation of padded rows. Every kind is called as `norm(x, lengths)`."""

from collections.abc import Callable
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from seqarena.ops.fused.dispatch import can_fuse
from seqarena.ops.padding import Lengths, Sequences, real_positions
from seqarena.ops.precision import exact, full_precision

Rows = Float[Tensor, "row width"]
Channels = Float[Tensor, " width"]
Total = Callable[[Tensor], Tensor]


def _alone(tensor: Tensor) -> Tensor:
    return tensor


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        return super().forward(x)


def rms_norm(x: Float[Tensor, "... width"], gain: Channels, eps: float) -> Float[Tensor, "... width"]:
    """Computed in float32 or better."""
    wide, gain = exact(x), exact(gain)
    if can_fuse(wide, gain):
        from seqarena.ops.fused.rms_norm import FusedRMSNorm

        return FusedRMSNorm.apply(wide, gain, eps).to(x.dtype)
    return functional.rms_norm(wide, gain.shape, gain, eps).to(x.dtype)


class RMSNorm(nn.Module):
    def __init__(self, width: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(width)), eps

    def forward(self, x: Float[Tensor, "... width"], lengths: Lengths = None) -> Float[Tensor, "... width"]:
        return rms_norm(x, self.weight, self.eps)


class BatchNorm(nn.BatchNorm1d):
    """Its statistics leave the padding out. In training they include later positions, so it is not causal."""

    across: tuple[Total, bool] | None = None
    """For a batch that several processes share: their sum of a tensor, and whether this one's rows count."""

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        positions = x.shape[0] * x.shape[1]
        if not self.training or (lengths is None and positions > 1 and self.across is None):
            return super().forward(x.flatten(0, 1)).view(x.shape)
        assert self.running_mean is not None
        assert self.running_var is not None
        assert self.momentum is not None
        rows = exact(x.flatten(0, 1))
        real = (
            rows.new_ones(positions)
            if lengths is None
            else real_positions(lengths, x.shape[1]).flatten().to(rows.dtype)
        )
        total, counts = self.across or (_alone, True)
        real = real if counts else real * 0
        count = total(real.sum())
        with full_precision(x):
            y, mean, variance = _Weighted.apply(rows, real / count, self.weight, self.bias, self.eps, total)
        self.running_mean.lerp_(mean, self.momentum)
        self.running_var.lerp_(variance * count / (count - 1).clamp(min=1), self.momentum)
        return y.view(x.shape).to(x.dtype)


class _Weighted(torch.autograd.Function):
    """Batch norm in which each row has its own share in the statistics, in half the passes that autograd takes."""

    @staticmethod
    def forward(
        ctx: Any, x: Rows, shares: Float[Tensor, " row"], weight: Channels, bias: Channels, eps: float, total: Total
    ) -> tuple[Rows, Channels, Channels]:
        mean = total(shares @ x)
        centred = x - mean
        variance = total(shares @ centred.square())
        inverse = (variance + eps).rsqrt()
        ctx.total = total
        ctx.save_for_backward(centred, shares, weight, inverse)
        ctx.mark_non_differentiable(mean, variance)
        return torch.addcmul(bias, centred, weight * inverse), mean, variance

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Rows, *_: Tensor) -> tuple[Rows, None, Channels, Channels, None, None]:
        centred, shares, weight, inverse = ctx.saved_tensors
        scale, x_grad = weight * inverse, grad * centred
        weight_grad, bias_grad = x_grad.sum(dim=0) * inverse, grad.sum(dim=0)
        all_weight, all_bias = ctx.total(torch.stack([weight_grad, bias_grad]))
        torch.addcmul(-scale * all_bias, centred, -scale * inverse * all_weight, out=x_grad)
        return x_grad.mul_(shares[:, None]).addcmul_(grad, scale), None, weight_grad, bias_grad, None, None
