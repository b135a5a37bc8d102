"""Each of our hand-written loops over time beside the same recurrence through `scan`, forward and backward.

    python benchmarks/scan_or_kernel.py

A loop earns its place only where `scan` takes more than 1.2 times as long.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from scan import medians
from timing import machine
from torch import Tensor

from seqarena.nn import functional as kernels
from seqarena.nn import scan
from seqarena.nn.kernels.denormals import flushed_denormals
from seqarena.utils.allocator import keep_large_blocks

Pair = tuple[Callable[[], Tensor], Callable[[], Tensor], list[Tensor]]
SIZES = [(12, 64, 32), (8, 256, 128), (2, 256, 256)]


def draw(*shape: int, scale: float = 1.0) -> Tensor:
    return (scale * torch.rand(shape)).requires_grad_()


def of_complex_scan(batch: int, length: int, width: int) -> Pair:
    a, w = draw(width, 2, scale=0.7), draw(batch, length, width, 2)

    def step(h: Any, real: Tensor, imaginary: Tensor) -> Any:
        h = a[:, 0] * h[0] - a[:, 1] * h[1] + real, a[:, 0] * h[1] + a[:, 1] * h[0] + imaginary
        return h, h

    return (
        lambda: torch.view_as_real(kernels.linear_scan(*map(torch.view_as_complex, (a, w)))[0]),
        lambda: torch.stack(scan(step, (torch.zeros(batch, width),) * 2, *w.unbind(3))[0], dim=3),
        [a, w],
    )


def attention_step(S: Tensor, q: Tensor, k: Tensor, v: Tensor, decay: Tensor, beta: Tensor | None = None) -> Any:
    S = decay[..., None] * S
    if beta is not None:
        v = beta[..., None] * (v - torch.einsum("bhk,bhkv->bhv", k, S))
    S = S + k[..., None] * v[..., None, :]
    return torch.einsum("bhk,bhkv->bhv", q, S), S


def of_attention(layer: str, batch: int, length: int, width: int) -> Pair:
    """With the heads that the layer has at this width."""
    heads = max(2, width // 32) if layer == "mamba2" else 2
    keys, values = {
        "mamba2": (width // 2, 2 * width // heads), "gated-deltanet": (3 * width // 8, 3 * width // 4),
        "kda": (width // 2, width // 2),
    }[layer]  # fmt: skip
    q, k, v = (draw(batch, length, heads, size, scale=keys**-0.5) for size in (keys, keys, values))
    g, first = (
        draw(batch, length, heads, keys if layer == "kda" else 1, scale=-1),
        torch.zeros(batch, heads, keys, values),
    )
    beta = [] if layer == "mamba2" else [draw(batch, length, heads)]
    return (
        lambda: kernels.linear_attention(q, k, v, g, *beta)[0],
        lambda: scan(attention_step, first, q, k, v, g.exp(), *beta)[0],
        [q, k, v, g, *beta],
    )


PAIRS = {f"linear_attention, in {layer}": partial(of_attention, layer) for layer in ("mamba2", "gated-deltanet", "kda")}
PAIRS |= {"linear_scan, complex": partial(of_complex_scan)}


def ratio(pair: Pair, clock: Callable[[], float]) -> str:
    *ways, leaves = pair
    torch.testing.assert_close(ways[0](), y := ways[1](), rtol=1e-3, atol=1e-3)
    runs = [lambda way=way: torch.autograd.grad(way(), leaves, y) for way in ways]
    medians(runs, 1, clock)
    kernel, by_scan = medians(runs, 3, clock)
    return f"{by_scan / kernel:.2f} ({1e3 * kernel:.1f} ms)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cpu-time", action="store_true", help="for one core of a busy machine")
    clock = time.process_time if parser.parse_args().cpu_time else time.perf_counter
    keep_large_blocks()
    print(f"{machine('cpu')}\nscan's time over the loop's, by batch × length × width\n")
    print("| Loop |", " | ".join("×".join(map(str, size)) for size in SIZES), f"|\n|---{'|--:' * len(SIZES)}|")
    with flushed_denormals():
        for name, pair in PAIRS.items():
            print(f"| {name} |", " | ".join(ratio(pair(*size), clock) for size in SIZES), "|", flush=True)


if __name__ == "__main__":
    main()
