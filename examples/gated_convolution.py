"""A layer of one's own, in the smallest form that seqarena takes.

seqarena compare adding --models tcn,examples/gated_convolution.py:build --preset quick
"""

from torch import Tensor, nn
from torch.nn import functional


class GatedConvolution(nn.Module):
    def __init__(self, width: int, causal: bool, taps: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(width, width, taps, groups=width)
        self.gate = nn.Linear(width, width)
        self.padding = (taps - 1, 0) if causal else (taps // 2, (taps - 1) // 2)

    def forward(self, x: Tensor) -> Tensor:  # (batch, length, width), in and out
        mixed = self.convolution(functional.pad(x.transpose(1, 2), self.padding)).transpose(1, 2)
        return mixed * self.gate(x).sigmoid()


def build(width: int, causal: bool, taps: int = 32) -> nn.Module:
    return GatedConvolution(width, causal, taps)
