"""Normalisation of padded rows. Every kind is called as `norm(x, lengths)`."""

from collections.abc import Callable
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from seqarena.nn.kernels.operation import Call, Operation
from seqarena.nn.kernels.padding import Lengths, Sequences, real_positions
from seqarena.nn.kernels.precision import exact, full_precision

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
    return _rms_norm(exact(x), exact(gain), eps).to(x.dtype)


def _plain_rms_norm(x: Float[Tensor, "... width"], gain: Channels, eps: float) -> Float[Tensor, "... width"]:
    return functional.rms_norm(x, gain.shape, gain, eps)


_rms_norm = Operation("rms_norm", _plain_rms_norm, "seqarena.nn.kernels.fused.rms_norm")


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
            y, mean, variance = _batch_norm(rows, real / count, self.weight, self.bias, self.eps, total)
        self.running_mean.lerp_(mean.detach(), self.momentum)
        self.running_var.lerp_(variance.detach() * count / (count - 1).clamp(min=1), self.momentum)
        return y.view(x.shape).to(x.dtype)


def _plain_batch_norm(
    x: Rows, shares: Float[Tensor, " row"], weight: Channels, bias: Channels, eps: float, total: Total
) -> tuple[Rows, Channels, Channels]:
    """Each row has its own share in the statistics. They are returned too, and pass no gradient on."""
    summed = _alone if total is _alone else lambda part: _SumAcross.apply(part, total)
    mean = summed(shares @ x)
    centred = x - mean
    variance = summed(shares @ centred.square())
    return torch.addcmul(bias, centred, weight * (variance + eps).rsqrt()), mean.detach(), variance.detach()


class _SumAcross(torch.autograd.Function):
    """A sum over processes is its own adjoint, so this can be differentiated to any order."""

    @staticmethod
    def forward(ctx: Any, part: Tensor, total: Total) -> Tensor:
        ctx.total = total
        return total(part)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _SumAcross.apply(grad, ctx.total), None


class _BatchNormPasses:
    """In about half the passes over the rows that autograd takes."""

    @staticmethod
    def forward(call: Call, *arguments: Any) -> tuple[Rows, Channels, Channels]:
        y, mean, variance = _plain_batch_norm(*arguments)
        call.kept = [mean, variance]
        return y, mean, variance

    @staticmethod
    def backward(call: Call, grad: Rows, *_: Tensor) -> tuple[Rows, None, Channels, Channels]:
        (x, shares, weight, _, eps, total), (mean, variance) = call.arguments, call.kept
        centred, inverse = x - mean, (variance + eps).rsqrt()
        scale, x_grad = weight * inverse, grad * centred
        weight_grad, bias_grad = x_grad.sum(dim=0) * inverse, grad.sum(dim=0)
        all_weight, all_bias = total(torch.stack([weight_grad, bias_grad]))
        torch.addcmul(-scale * all_bias, centred, -scale * inverse * all_weight, out=x_grad)
        return x_grad.mul_(shares[:, None]).addcmul_(grad, scale), None, weight_grad, bias_grad


_batch_norm = Operation("batch_norm", _plain_batch_norm, _BatchNormPasses)
