"""Times a few steps of a plan: to turn a time budget into steps, and to say what a study will cost."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from seqarena.core.allocator import release_free_blocks
from seqarena.core.console import duration, note
from seqarena.core.errors import InputError
from seqarena.core.files import write_text
from seqarena.core.hashing import fingerprint
from seqarena.probes.memory import watch_growth
from seqarena.runs.folder import slug
from seqarena.study import vetting
from seqarena.study.planning import Plan
from seqarena.study.recording import new_record
from seqarena.training.evaluation import Evaluator
from seqarena.training.loop import Trainer
from seqarena.training.machine import is_out_of_memory, reseed

BUDGET_FORMAT_VERSION = 1

_WARM_UP_STEPS = 2
_FEWEST_STEPS = 3


@dataclass(frozen=True)
class Pace:
    step_seconds: float
    example_seconds: float
    """To score one validation example."""
    memory_bytes: int
    """What the model and its training add to the process."""


def measure_pace(plan: Plan, device: torch.device, seconds: float) -> Pace | None:
    """Train a throwaway model for about `seconds`. None if it runs out of memory."""
    release_free_blocks()
    growth = watch_growth(device)
    reseed(device, 0, 0)
    try:
        with vetting.blaming(plan.architecture, plan.signature):
            return _measured(plan, device, seconds, growth)
    except Exception as error:
        if is_out_of_memory(error) or (error.__cause__ and is_out_of_memory(error.__cause__)):
            return None
        raise


def _measured(plan: Plan, device: torch.device, seconds: float, growth: Callable[[], int]) -> Pace:
    predictor = plan.architecture.build(plan.settings, plan.signature).to(device)
    evaluator = Evaluator(plan.task, predictor, device, plan.recipe.batch_size)
    # Its weights hardly move, so that it cannot diverge.
    trainer = Trainer(evaluator, plan.recipe.model_copy(update={"lr": 1e-12, "steps": 2**31}), 0, None)
    for _ in range(_WARM_UP_STEPS):
        trainer.step()
    started, steps = time.perf_counter(), 0
    while steps < _FEWEST_STEPS or time.perf_counter() - started < seconds:
        trainer.step()
        steps += 1
    trainer.state.loss_sum.item()  # waits for the device
    trained, examples = time.perf_counter(), 0
    predictor.eval()
    with torch.no_grad():
        for batch in plan.task.eval_batches("valid", plan.recipe.batch_size, None):
            evaluator.judge(batch, None)
            examples += plan.task.examples_in(batch)
            if time.perf_counter() - trained > seconds / 4:
                break
    return Pace((trained - started) / steps, (time.perf_counter() - trained) / examples, growth())


def steps_in(seconds: float, plan: Plan, out: Path, device: torch.device, store: bool = True) -> int:
    """Measured once and kept, so that a resumed study has the same runs whatever the machine is doing then."""
    spec = new_record(plan, 0, ["train"], device).spec
    key = spec.model_copy(update={"train": spec.train | {"steps": 0}, "split": "", "limit": None}).id
    path = out / "budgets" / f"{slug(plan.task_name)}-{slug(spec.model.name)}-{fingerprint(key, f'{seconds:g}')}.json"
    if path.exists():
        return _stored_steps(path)
    pace = measure_pace(plan, device, min(10.0, max(0.5, seconds / 20)))
    if pace is None:
        raise InputError(f"{plan.label} runs out of memory on {plan.task_name}. Lower train.batch_size or its size.")
    steps = max(1, round(seconds / pace.step_seconds))
    note(f"{plan.label} on {plan.task_name}: {duration(seconds)} of training is {steps:,} steps on this machine")
    if store:
        path.parent.mkdir(exist_ok=True)
        write_text(path, json.dumps({"format_version": BUDGET_FORMAT_VERSION, "seconds": seconds, "steps": steps}))
    return steps


def _stored_steps(path: Path) -> int:
    try:
        budget = json.loads(path.read_bytes())
        if budget["format_version"] > BUDGET_FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer seqarena. Upgrade seqarena to open it.")
        return int(budget["steps"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Delete it, and the time is measured again.") from None
