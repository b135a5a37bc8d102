"""Layers that imitate, on a CPU, the rules and the rounding of kernels for GPUs."""

import os

import torch
from torch import nn
from torch.nn import functional


def rounded(x):
    """To bf16, with the gradient of the identity."""
    if x.is_complex():
        return torch.complex(rounded(x.real), rounded(x.imag))
    return x + (x.bfloat16().to(x.dtype) - x).detach()


class HalfOnly(nn.Module):
    """Causal attention that refuses float32 on inputs longer than `beyond`."""

    def __init__(self, width, beyond=0):
        super().__init__()
        self.project, self.beyond = nn.Linear(width, 3 * width), beyond

    def forward(self, x):
        parts = self.project(x)
        if parts.dtype != torch.bfloat16 and x.shape[1] > self.beyond:
            raise TypeError("this kernel takes bf16 only")
        mixed = functional.scaled_dot_product_attention(*parts.float().unsqueeze(1).chunk(3, dim=3), is_causal=True)
        return mixed.squeeze(1).to(parts.dtype)


class HalfWeights(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width, dtype=torch.bfloat16))

    def forward(self, x):
        assert x.dtype == self.gain.dtype == torch.bfloat16
        return x * self.gain


class Coarse(nn.Module):
    """An honest causal layer that rounds to bf16 and has no float64, plus `leak` times the next input."""

    def __init__(self, width, kind="fft", leak=0.0):
        super().__init__()
        self.kind, self.leak = kind, leak
        self.weight = nn.Parameter(torch.randn(width, width) / width**0.5)

    def forward(self, x):
        if x.dtype == torch.float64:
            raise TypeError("this kernel has no float64")
        y = self._convolved(x.float()) if self.kind == "fft" else self._attended(x.float())
        return rounded(y + self.leak * functional.pad(x[:, 1:], (0, 0, 0, 1)))

    def _convolved(self, x):
        size = 2 * x.shape[1] + len(self.weight)
        spectra = (rounded(torch.fft.rfft(each, size, dim=-2)) for each in (rounded(x), self.weight))
        return torch.fft.irfft(rounded(torch.mul(*spectra)), size, dim=1)[:, : x.shape[1]]

    def _attended(self, x):
        """Longer inputs take another kernel, which rounds its scores too."""
        x = rounded(x)
        scores = (rounded(x @ self.weight) @ x.mT).tril()
        mixed = (rounded(scores) if x.shape[1] > 40 else scores) @ x
        return functional.rms_norm(mixed.float(), mixed.shape[-1:])


class NeedsMultiple(nn.Linear):
    def __init__(self, width, of=8, in_training_only=False):
        super().__init__(width, width)
        self.of, self.in_training_only = of, in_training_only

    def forward(self, x):
        if x.shape[2] % self.of and (self.training or not self.in_training_only):
            raise ValueError(f"the width must be a multiple of {self.of}")
        return super().forward(x)


class WorkerOnly(HalfOnly):
    """As one for CUDA on a login node, it cannot even be built in the process that STAND_IN_LOGIN names."""

    def __init__(self, width):
        if os.environ.get("STAND_IN_LOGIN") == str(os.getpid()):
            raise RuntimeError("No CUDA GPUs are available")
        super().__init__(width)


class CudaOnly(HalfOnly):
    def forward(self, x):
        if not x.is_cuda or x.device.index != torch.cuda.current_device():
            raise RuntimeError("the input must be on the current CUDA device")
        return super().forward(x)


class Opaque(nn.Linear):
    """Its output is written where PyTorch does not look, as an extension's is."""

    def __init__(self, width):
        super().__init__(width, width)

    def forward(self, x):
        y = torch.empty_like(x)
        with torch._C._DisableTorchDispatch():
            y.copy_(x.detach().cumsum(1))
        return super().forward(y)
