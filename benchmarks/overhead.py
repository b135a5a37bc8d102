"""What seqarena adds: its trainer against a bare loop, and its start against that of PyTorch.

Run it on an idle machine: python benchmarks/overhead.py
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch
from timing import machine, take_turns

from seqarena.core.model import ModelInput
from seqarena.core.task import BatchRequest
from seqarena.nn.kernels.denormals import flushed_denormals
from seqarena.study.planning.planner import Plan, draft_plan
from seqarena.study.request import Entrant, EvalConfig
from seqarena.training.evaluator import Evaluator
from seqarena.training.trainer import Trainer
from seqarena.utils.allocator import keep_large_blocks

CPU = torch.device("cpu")
STEPS = 10
CASES = (("adding", "tcn", "cpu"), ("copy-memory", "tcn", "cpu"), ("adding", "tcn", "quick"))


class Unscored(Trainer):
    """Neither side validates, since how often to do so is the user's choice."""

    def _validation_is_due(self) -> bool:
        return False

    def train_from_the_start(self) -> None:
        def stop_at_the_end() -> None:
            if self.spent == 1:
                raise StopIteration

        self.state.log.step = 0
        with suppress(StopIteration):
            self._loop("timing", stop_at_the_end, print, until=1)


def trainer_and_bare_loops(plan: Plan, rounds: int) -> list[float]:
    """One bare loop makes its batches as the trainer does, and the other is handed them."""
    recipe = plan.recipe.model_copy(update={"steps": STEPS, "lr": 1e-4})
    ours, bare = (plan.build() for _ in range(2))
    trainer = Unscored(Evaluator(plan.task, ours, CPU, recipe.batch_size), recipe, 0, None)
    optimizer = torch.optim.AdamW(bare.parameters(), recipe.lr, fused=True)
    draws = [BatchRequest(0, step, recipe.batch_size) for step in range(STEPS)]

    def batches() -> Iterator[tuple[ModelInput, torch.Tensor]]:
        for draw in draws:
            (batch,) = plan.task.train_batches(draw)
            yield ModelInput.of(batch, CPU), torch.tensor(batch.targets)

    def bare_loop(source: Callable[[], Iterable[tuple[ModelInput, torch.Tensor]]]) -> None:
        for query, targets in source():
            bare.head.loss(bare(query).hidden, targets).mean().backward()
            torch.nn.utils.clip_grad_norm_(bare.parameters(), recipe.clip)
            optimizer.step()
            optimizer.zero_grad()

    ready = list(batches())
    loops = [partial(bare_loop, batches), partial(bare_loop, lambda: ready)]
    return take_turns([trainer.train_from_the_start, *loops], rounds, "cpu")


def starts(rounds: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "small.csv"
        file.write_text("prediction,target\n" + "cat,cat\ndog,cat\n" * 50)
        commands = {
            "import torch": ["-c", "import torch"],
            "seqarena --help": ["-m", "seqarena", "--help"],
            "seqarena list tasks": ["-m", "seqarena", "list", "tasks"],
            "seqarena score": ["-m", "seqarena", "score", str(file), "--metric", "accuracy"],
        }
        run = partial(subprocess.run, check=True, capture_output=True)
        times = take_turns([partial(run, [sys.executable, *words]) for words in commands.values()], rounds, "cpu")
    return dict(zip(commands, times, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    rounds = parser.parse_args().rounds
    keep_large_blocks()
    print(machine("cpu"))
    with flushed_denormals():
        for task, model, preset in CASES:
            plan = draft_plan(Entrant(task, model, model, preset, {}, EvalConfig()), CPU)
            ours, bare, fed = (each / STEPS for each in trainer_and_bare_loops(plan, rounds))
            print(
                f"{task}, {model}, {preset}: {ours * 1e3:.1f} ms, {ours / bare - 1:+.1%} on a bare loop, "
                f"{ours / fed - 1:+.1%} on one whose batches are made beforehand"
            )
    times = starts(min(rounds, 7))
    for name, time in times.items():
        print(f"{name}: {time:.2f} s, {time / times['import torch']:.2f} of importing torch")


if __name__ == "__main__":
    main()
