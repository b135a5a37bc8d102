"""Convolution with a kernel as long as the sequence, by FFT, in tiles that fit a CPU's cache."""

from collections.abc import Iterator
from itertools import product

import torch
from jaxtyping import Complex, Float
from torch import Tensor
from torch.fft import irfft, rfft

from seqarena.nn.kernels.operation import Call, Operation
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.precision import exact
from seqarena.nn.kernels.shapes import ShapeError

Kernel = Float[Tensor, "direction width tap"]

_TILE = 2**19  # values
_CACHE_LINE = 16  # channels; a narrower tile would read each line of the input several times
_LARGEST_TILE = 2**23
_TILE_ON_A_GPU = 2**27
_SIZES = sorted(n for a, b, c in product(range(32), range(21), range(14)) if (n := 2 * 2**a * 3**b * 5**c) <= 2**32)


def fft_convolution(x: Sequences, kernel: Kernel) -> Sequences:
    """y[t] = Σⱼ kernel[0, j] · x[t − j] + Σⱼ kernel[1, j] · x[t + 1 + j], for each channel.

    The second direction is optional. The arithmetic is in float32 or better, whatever the types of the arguments.
    """
    _convolution.shapes.check(x, kernel)
    if len(kernel) not in (1, 2):
        raise ShapeError(f"fft_convolution: a kernel has one or two directions on its first axis, not {len(kernel)}")
    return _convolution(x, kernel[..., : x.shape[1]])


def _plain(x: Sequences, kernel: Kernel) -> Sequences:
    length, taps = x.shape[1], kernel.shape[2]
    size, ahead = fft_size(length, taps), taps * (len(kernel) - 1)
    by_lag = torch.cat([*kernel[1:].flip(-1), kernel[0]], dim=1)
    y = irfft(rfft(exact(x.mT), size) * rfft(exact(by_lag), size), size)
    return y[..., ahead : ahead + length].mT.to(x.dtype)


def fft_size(length: int, taps: int) -> int:
    """Even, a product of 2, 3 and 5, and long enough that nothing wraps round."""
    for size in _SIZES:  # not SciPy's `next_fast_len`, which `torch.compile` cannot follow
        if size >= length + taps:
            break
    return size


class _Tiling:
    def __init__(self, x: Sequences, kernel: Kernel) -> None:
        self.batch, self.length, self.width = x.shape
        self.taps = kernel.shape[2]
        self.size = fft_size(self.length, self.taps)
        values = _TILE if x.is_cpu else _TILE_ON_A_GPU
        fewest = max(1, min(_CACHE_LINE, _LARGEST_TILE // self.size))
        self.tile_width = min(self.width, max(1, values // (self.size * self.batch * fewest)) * fewest)
        self.tile_rows = min(self.batch, max(1, values // (self.size * self.tile_width)))
        self.dtype = torch.promote_types(torch.promote_types(x.dtype, kernel.dtype), torch.float32)
        # Only its start is ever written, so it is zeroed once.
        self._padded = x.new_zeros(self.tile_rows, self.tile_width, self.size, dtype=self.dtype)
        # Rows a power of two apart would evict each other from the cache while they are transposed.
        self._skewed = self._padded.new_empty(self.tile_rows, self.tile_width, self.length + _CACHE_LINE)

    def channels(self) -> Iterator[slice]:
        return (slice(start, start + self.tile_width) for start in range(0, self.width, self.tile_width))

    def rows(self) -> Iterator[slice]:
        return (slice(start, start + self.tile_rows) for start in range(0, self.batch, self.tile_rows))

    def spectrum(self, tile: Sequences) -> Complex[Tensor, "batch width frequency"]:
        padded = self._padded[: len(tile), : tile.shape[2]]
        padded[..., : self.length] = tile.contiguous().mT  # gathered first, so that it is transposed within the cache
        return rfft(padded)

    def signal(self, spectrum: Complex[Tensor, "batch width frequency"]) -> Sequences:
        """Without the factor 1 / size, which `response` holds. The next call overwrites it."""
        skewed = self._skewed[: len(spectrum), : spectrum.shape[1], : self.length]
        return skewed.copy_(irfft(spectrum, self.size, norm="forward")[..., : self.length]).mT

    def response(self, kernel: Kernel) -> Complex[Tensor, "width frequency"]:
        """The taps that look ahead are negative lags, at the far end of the circle."""
        circle = kernel.new_zeros(kernel.shape[1], self.size, dtype=self.dtype)
        circle[:, : self.taps] = kernel[0]
        if len(kernel) == 2:
            circle[:, -self.taps :] = kernel[1].flip(-1)
        return rfft(circle, norm="forward")

    def taps_of(self, response: Complex[Tensor, "width frequency"], directions: int) -> Kernel:
        circle = irfft(response, self.size)
        return torch.stack([circle[:, : self.taps], circle[:, -self.taps :].flip(-1)][:directions])


class _TiledPasses:
    """Keeps only its arguments for the backward pass, which transforms them again."""

    @staticmethod
    def forward(call: Call, x: Sequences, kernel: Kernel) -> Sequences:
        tiling, y = _Tiling(x, kernel), x.new_empty(x.shape)
        for channels in tiling.channels():
            response = tiling.response(kernel[:, channels])
            for rows in tiling.rows():
                y[rows, :, channels] = tiling.signal(tiling.spectrum(x[rows, :, channels]).mul_(response))
        return y

    @staticmethod
    def backward(call: Call, grad: Sequences) -> tuple[Sequences, Kernel]:
        x, kernel = call.arguments
        tiling, x_grad, kernel_grad = _Tiling(x, kernel), x.new_empty(x.shape), kernel.new_empty(kernel.shape)
        for channels in tiling.channels():
            reverse = tiling.response(kernel[:, channels]).conj_physical_()
            correlation = torch.zeros_like(reverse)
            for rows in tiling.rows():
                spectrum = tiling.spectrum(grad[rows, :, channels])
                products = tiling.spectrum(x[rows, :, channels]).conj_physical_().mul_(spectrum)
                correlation += products[0] if len(products) == 1 else products.sum(dim=0)
                x_grad[rows, :, channels] = tiling.signal(spectrum.mul_(reverse))
            kernel_grad[:, channels] = tiling.taps_of(correlation, len(kernel))
        return x_grad, kernel_grad


_convolution = Operation("fft_convolution", _plain, _TiledPasses)
