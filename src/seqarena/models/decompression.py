"""The decoder of MAD's compression task (Poli et al. 2024, arXiv:2403.17844)."""

import torch
from torch import nn

from seqarena.nn.kernels.padding import Lengths, Sequences, last_position

_BASE = 10_000


class Decompressor(nn.Module):
    """Gives each position a hidden state that depends only on its number and on the row's last output."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width), nn.GELU())

    def forward(self, hidden: Sequences, lengths: Lengths) -> Sequences:
        last = last_position(hidden, lengths)
        positions, channels = (torch.arange(size, device=last.device) for size in hidden.shape[1:])
        angles = positions[:, None] * _BASE ** (-2 * (channels // 2) / len(channels))
        return self.mlp(last[:, None] + torch.where(channels % 2 == 0, angles.sin(), angles.cos()).to(last.dtype))
