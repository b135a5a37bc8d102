"""Time SGConv's training step and S4D's kernel against their textbook forms, and weigh a million positions.

The setting of the CPU's allocator cannot be undone, so there each timing has its own process. Ours always runs under
the setting of seqarena's command line; the textbook layer runs under both.
Run it on an idle machine: python benchmarks/long_convolution.py
"""

import argparse
import multiprocessing
import operator
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch
from timing import machine, seconds, trainer
from torch import Tensor, nn
from torch.nn import functional

from seqarena.nn import S4D, SGConv
from seqarena.training.runtime.devices import computing_on, peak_bytes
from seqarena.utils.allocator import keep_large_blocks

BATCH, WIDTH = 16, 128


class Textbook(nn.Module):
    """The same weights and kernel through one FFT of the whole batch and autograd, with the channels first."""

    def __init__(self, layer: SGConv) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        layer, length = self.layer, x.shape[2]
        spectrum = torch.fft.rfft(x, 2 * length) * torch.fft.rfft(layer.kernel(length)[0], 2 * length)
        y = torch.fft.irfft(spectrum, 2 * length)[..., :length] + layer.skip[:, None] * x
        return functional.glu(functional.linear(functional.gelu(y).mT, layer.outward.weight, layer.outward.bias))


def direct_kernel(layer: S4D, length: int) -> Tensor:
    a = torch.complex(-layer.log_negative_real.exp(), layer.imaginary)
    scaled = layer.log_step.exp()[:, None] * a
    weights = torch.view_as_complex(layer.readout) * (scaled.exp() - 1) / a
    powers = (scaled[..., None] * torch.arange(length, device=a.device)).exp()
    return 2 * torch.einsum("dwn,wnl->dwl", weights, powers).real


def median_seconds(step: Callable[[], None], device: str, rounds: int) -> float:
    with computing_on(torch.device(device)):
        return statistics.median([seconds(step, device) for _ in range(rounds + 1)][1:])


def layer_step(textbook: bool, tuned_allocator: bool, length: int, device: str, rounds: int) -> float:
    if tuned_allocator:
        keep_large_blocks()
    layer = SGConv(WIDTH, length).to(device)
    x = torch.randn(BATCH, length, WIDTH, device=device)
    torch.testing.assert_close(layer(x[:1]), Textbook(layer)(x[:1].mT), rtol=1e-2, atol=1e-3)
    model, x = (Textbook(layer), x.mT.contiguous()) if textbook else (layer, x)
    # Inside a network, the input needs its gradient too.
    return median_seconds(trainer(model, lambda: model(x.detach().requires_grad_())), device, rounds)


def kernel_steps(length: int, device: str, rounds: int) -> list[float]:
    keep_large_blocks()
    layer = S4D(WIDTH).to(device)
    torch.testing.assert_close(layer.kernel(length), direct_kernel(layer, length), rtol=1e-2, atol=1e-3)
    steps = trainer(layer, lambda: layer.kernel(length)), trainer(layer, lambda: direct_kernel(layer, length))
    return [median_seconds(step, device, rounds) for step in steps]


def million_positions(tuned_allocator: bool, device: str) -> tuple[float, int | None]:
    if tuned_allocator:
        keep_large_blocks()
    if device.startswith("cuda"):
        torch.cuda.reset_peak_memory_stats(device)
    layer, x = SGConv(64, 1_000_000).to(device), torch.randn(1, 1_000_000, 64, device=device, requires_grad=True)
    return seconds(trainer(layer, lambda: layer(x)), device), peak_bytes(torch.device(device))


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def contrast(ours: float, theirs: float, name: str) -> str:
    return f"{ours * 1e3:7.1f} ms   {name} {theirs * 1e3:7.1f} ms, {theirs / ours:4.1f} times"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    shared, on_cpu = (options.device, options.rounds), options.device == "cpu"
    measure = alone if on_cpu else operator.call
    allocators = {", the default allocator": False, ", our allocator": True} if on_cpu else {"": False}
    print(machine(options.device))
    for length in (1024, 4096, 16_384):
        ours = measure(layer_step, False, on_cpu, length, *shared)
        for name, tuned in allocators.items():
            textbook = measure(layer_step, True, tuned, length, *shared)
            print(f"SGConv layer, {BATCH} × {length:6,} × {WIDTH}  {contrast(ours, textbook, f'textbook{name}')}")
    for length in (1024, 4096, 16_384):
        ours, direct = measure(kernel_steps, length, *shared)
        print(f"S4D kernel, 32 modes × {length:6,} × {WIDTH}  {contrast(ours, direct, 'direct')}")
    for name, tuned in allocators.items():
        time, peak = measure(million_positions, tuned, options.device)
        print(f"SGConv layer, 1 × 1,000,000 × 64{name}  {time:.1f} s   peak {(peak or 0) / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
