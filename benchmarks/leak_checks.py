"""The CPU seconds that the checks add to a quick run of a user's layer, before training and after it.

Run it as: OMP_NUM_THREADS=1 python benchmarks/leak_checks.py --data-dir DATA
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from timing import machine
from torch import Tensor, nn
from torch.nn import functional

from seqarena.examine.checks.preflight import check_after_training, check_before_training
from seqarena.nn.kernels.denormals import flushed_denormals
from seqarena.study.planning.planner import draft_plan
from seqarena.study.request import Entrant, EvalConfig
from seqarena.utils.allocator import keep_large_blocks

CPU = torch.device("cpu")
TASKS = ("jsb", "ptb-char", "nottingham")
HEADS = 4


class Lstm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, width, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.lstm(x)[0]


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        inner = -(-width // HEADS) * HEADS
        self.inward, self.outward = nn.Linear(width, 3 * inner), nn.Linear(inner, width)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.inward(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self.outward(mixed.transpose(1, 2).flatten(2))


LAYERS = {
    "gated convolution": f"{Path(__file__).parents[1] / 'examples' / 'gated_convolution.py'}:build",
    "LSTM": Lstm,
    "attention": Attention,
}


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path)
    scope = EvalConfig(data_dir=parser.parse_args().data_dir)
    keep_large_blocks()
    print(f"{machine('cpu')}\n\n| Layer | {' | '.join(TASKS)} |\n|---|{'---|' * len(TASKS)}")
    for name, layer in LAYERS.items():
        cells = []
        for task in TASKS:
            plan = draft_plan(Entrant(task, layer, name, "quick", {}, scope), CPU)
            architecture = plan.architecture
            predictor = architecture.build(plan.settings, plan.signature)
            before = cpu_seconds(partial(check_before_training, plan, plan.task, CPU))
            after = cpu_seconds(partial(check_after_training, predictor, architecture, plan.task, CPU))
            cells.append(f"{before:.1f} + {after:.1f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with flushed_denormals():
        main()
