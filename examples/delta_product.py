"""DeltaProduct (Siems et al. 2025) as a first draft, with a Python loop over time. Try `seqarena check` on it."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class DeltaProduct(nn.Module):
    def __init__(self, width: int, heads: int = 2, writes: int = 2) -> None:
        super().__init__()
        self.heads, self.size, self.writes = heads, width // heads, writes
        channels = (1 + 2 * writes) * heads * self.size
        self.qkv_proj = nn.Linear(width, channels, bias=False)
        self.conv1d = nn.Conv1d(channels, channels, 4, groups=channels, bias=False)
        self.beta_proj = nn.Linear(width, writes * heads, bias=False)
        self.norm = nn.RMSNorm(self.size, eps=1e-6)
        self.out_proj = nn.Linear(heads * self.size, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:  # (batch, length, width), in and out
        qkv = functional.silu(self.conv1d(functional.pad(self.qkv_proj(x).mT, (3, 0)))).mT
        q, k, v = qkv.unflatten(2, (-1, self.heads, self.size)).split([1, self.writes, self.writes], dim=2)
        q, k = unit(q.squeeze(2)) * self.size**-0.5, unit(k)
        beta = 2 * self.beta_proj(x).sigmoid().unflatten(2, (self.writes, self.heads))
        S = x.new_zeros(len(x), self.heads, self.size, self.size)
        y = []
        for t in range(x.shape[1]):
            for j in range(self.writes):
                error = v[:, t, j] - torch.einsum("bhk,bhkv->bhv", k[:, t, j], S)
                S = S + torch.einsum("bhk,bhv->bhkv", k[:, t, j], beta[:, t, j, :, None] * error)
            y.append(torch.einsum("bhk,bhkv->bhv", q[:, t], S))
        return self.out_proj(self.norm(torch.stack(y, dim=1)).flatten(2))


def unit(x: Tensor) -> Tensor:
    return x * (x.square().sum(dim=-1, keepdim=True) + 1e-6).rsqrt()
