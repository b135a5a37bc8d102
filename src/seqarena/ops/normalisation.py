"""Normalisation of padded rows. Both kinds are called as `norm(x, lengths)`."""

import torch
from torch import nn

from seqarena.ops.padding import Lengths, Sequences, zero_padding


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        return super().forward(x)


class BatchNorm(nn.BatchNorm1d):
    """Its statistics leave the padding out. In training they include later positions, so it is not causal."""

    def forward(self, x: Sequences, lengths: Lengths = None) -> Sequences:
        positions = x.shape[0] * x.shape[1]
        if not self.training or (lengths is None and positions > 1):
            return super().forward(x.flatten(0, 1)).view(x.shape)
        assert self.running_mean is not None
        assert self.running_var is not None
        assert self.momentum is not None
        exact = x.to(torch.promote_types(x.dtype, torch.float32))
        count = exact.new_ones(()) if lengths is None else lengths.sum()
        mean = zero_padding(exact, lengths).sum(dim=(0, 1)) / count
        centred = zero_padding(exact - mean, lengths)
        squares = centred.square().sum(dim=(0, 1))
        with torch.no_grad():
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(squares / (count - 1).clamp(min=1), self.momentum)
        return torch.addcmul(self.bias, centred, self.weight * (squares / count + self.eps).rsqrt()).to(x.dtype)
