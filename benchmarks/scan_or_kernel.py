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
from scan_steps import TORCH, delta_rule, matrix_state
from timing import machine
from torch import Tensor

from seqarena.nn import functional as kernels
from seqarena.nn import scan
from seqarena.nn.kernels import recurrence
from seqarena.nn.kernels.denormals import flushed_denormals
from seqarena.utils.allocator import keep_large_blocks

Pair = tuple[Callable[[], Tensor], Callable[[], Tensor], list[Tensor]]
SIZES = [(12, 64, 32), (32, 600, 32), (8, 256, 128), (32, 128, 256)]


def draw(*shape: int, scale: float = 1.0) -> Tensor:
    return (scale * torch.rand(shape)).requires_grad_()


def of_linear_scan(batch: int, length: int, width: int) -> Pair:
    a, w, first = draw(batch, length, width), draw(batch, length, width), torch.zeros(batch, width)
    return lambda: kernels.linear_scan(a, w)[0], lambda: scan(lambda h, a, w: (a * h + w,) * 2, first, a, w)[0], [a, w]


def of_delta_rule(batch: int, length: int, width: int) -> Pair:
    heads = max(2, width // 64)
    _, _, first, inputs = matrix_state(delta_rule, batch, length, heads, width // heads)
    return (
        lambda: kernels.linear_attention(*inputs[:3], None, inputs[3])[0],
        lambda: scan(partial(delta_rule, TORCH, None), first, *inputs)[0],
        inputs,
    )


def of_mamba2(batch: int, length: int, width: int) -> Pair:
    heads, states = max(2, width // 32), max(16, width // 2)
    B, C = draw(batch, length, 1, states), draw(batch, length, 1, states)
    x, g = draw(batch, length, heads, 2 * width // heads), draw(batch, length, heads, 1, scale=-1)

    def step(S: Tensor, q: Tensor, k: Tensor, v: Tensor, decay: Tensor) -> Any:
        S = decay[..., None] * S + k[..., None] * v[..., None, :]
        return torch.einsum("bhk,bhkv->bhv", q, S), S

    def by_scan() -> Tensor:
        q, k = (each.expand(-1, -1, heads, -1) for each in (C, B))
        return scan(step, torch.zeros(batch, heads, states, x.shape[3]), q, k, x, g.exp())[0]

    return lambda: kernels.linear_attention(C, B, x, g)[0], by_scan, [B, C, x, g]


def of_cell(name: str, batch: int, length: int, width: int) -> Pair:
    cell = (torch.nn.GRUCell if name == "gru" else torch.nn.RNNCell)(width, width)
    x, first, weights = draw(length, batch, width), torch.zeros(batch, width), list(cell.parameters())
    return (
        lambda: getattr(recurrence, name)(x, first, *weights).transpose(0, 1),
        lambda: scan(lambda h, x: (cell(x, h),) * 2, first, x.transpose(0, 1))[0],
        [x, *weights],
    )


PAIRS = {
    "linear_scan": of_linear_scan, "selective_scan": of_selective_scan, "linear_attention, delta rule": of_delta_rule,
    "linear_attention, Mamba-2": of_mamba2, "rnn": partial(of_cell, "rnn"), "gru": partial(of_cell, "gru"),
}  # fmt: skip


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
