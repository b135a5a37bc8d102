"""A training step of each of today's layers, at width 64, on 6,500 and on 65,536 positions; and what compiling costs.

Each layer has its own process, so that the peak of its memory is its own. Run it on an idle machine:
python benchmarks/modern_lengths.py
"""

import os
import tempfile
import time
from typing import Any

import torch
from long_convolution import alone, median_seconds
from timing import machine, trainer

from seqarena import nn
from seqarena.core import registry
from seqarena.training.runtime.devices import peak_bytes
from seqarena.utils.allocator import keep_large_blocks

WIDTH, SHORT, LONG = 64, 6_500, 65_536
LAYERS = (
    "attention", "mamba", "mamba2", "mamba3", "gla", "deltanet", "gated-deltanet", "kda", "mlstm", "mingru", "lru",
    "hyena",
)  # fmt: skip


def step_seconds(name: str, options: dict[str, Any], length: int) -> float:
    layer = registry.load(registry.LAYERS[name])(WIDTH, **options)
    x = torch.randn(1, length, WIDTH, requires_grad=True)
    is_quadratic = name == "attention" and not options and length == LONG
    return median_seconds(trainer(layer, lambda: layer(x)), "cpu", rounds=1 if is_quadratic else 5)


def both_lengths(name: str, options: dict[str, Any]) -> tuple[float, float, int | None]:
    keep_large_blocks()
    return step_seconds(name, options, SHORT), step_seconds(name, options, LONG), peak_bytes(torch.device("cpu"))


def first_steps() -> float:
    """How much longer they take than the next, for layers that use every kernel between them."""
    kinds = nn.Mamba, nn.Mamba2, nn.GatedDeltaNet, nn.MinGRU, nn.LRU, nn.GRU, nn.RNN
    layers = [*(kind(128) for kind in kinds), nn.TCN(128, [16])]
    times = []
    for _ in range(2):
        started = time.perf_counter()
        for layer in layers:
            layer(torch.randn(8, 256, 128, requires_grad=True)).sum().backward()
        times.append(time.perf_counter() - started)
    return times[0] - times[1]


def main() -> None:
    print(machine("cpu"))
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        print(f"Compiling every kernel, once: {alone(first_steps):.1f} s")
        print(f"Loading Numba and every kernel, in a later process: {alone(first_steps):.1f} s")
        for name, options in [("attention", {"window": 256}), *((name, {}) for name in LAYERS)]:
            short, long, peak = alone(both_lengths, name, options)
            print(
                f"{name:14} {options or ''!s:15} {short * 1e3:7.1f} ms  {long * 1e3:8.1f} ms  "
                f"{long / LONG / (short / SHORT):5.2f} times as long a position  peak {(peak or 0) / 1e9:.2f} GB"
            )


if __name__ == "__main__":
    main()
