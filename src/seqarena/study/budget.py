"""A budget in seconds as one in steps. It is measured once and kept, so a resumed study has the same runs."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from filelock import FileLock

from seqarena.core.console import duration, note, warn
from seqarena.core.errors import InputError, newer_format
from seqarena.core.files import require_writable, write_text
from seqarena.core.hashing import fingerprint
from seqarena.runs.folder import OUT_FIX, slug
from seqarena.study.planning import Plan
from seqarena.study.recording import new_record
from seqarena.training.team import Team

FORMAT_VERSION = 1


class Budget(NamedTuple):
    steps: int
    device: str | None
    """The kind that it was timed on; None where a worker chose it."""


def budget_file(seconds: float, plan: Plan, out: Path) -> Path:
    spec = new_record(plan, 0, ["train"], torch.device("cpu")).spec
    key = spec.model_copy(update={"train": spec.train | {"steps": 0}, "split": "", "limit": None}).id
    return out / "budgets" / f"{slug(plan.task_name)}-{slug(spec.model.name)}-{fingerprint(key, f'{seconds:g}')}.json"


def steps_in(
    seconds: float, plan: Plan, out: Path, team: Team, device: str | None, step_seconds: Callable[[float], float | None]
) -> int:
    """`step_seconds` times the plan for so many seconds, and gives None if it runs out of memory."""
    path = budget_file(seconds, plan, out)
    if (kept := team.by_leader(lambda: stored_budget(path))) is not None:
        if device and kept.device and device != kept.device:
            warn(
                f"{plan.title}: its {kept.steps:,} steps were timed on {kept.device}, so on {device} the models' times "
                f"may differ. Delete {path.parent} to time them again."
            )
        return kept.steps
    each = step_seconds(min(10.0, max(0.5, seconds / 20)))
    if each is None:
        raise InputError(f"{plan.label} runs out of memory on {plan.task_name}. Lower train.batch_size or its size.")
    steps = team.by_leader(lambda: _keep(path, seconds, Budget(max(1, round(seconds / each)), device)))
    note(f"{plan.title}: {duration(seconds)} of training is {steps:,} steps")
    return steps


def _keep(path: Path, seconds: float, budget: Budget) -> int:
    require_writable(path.parent, OUT_FIX)
    with FileLock(path.parent / ".lock"):  # of two commands at once, the first decides
        if not path.exists():
            write_text(path, json.dumps({"format_version": FORMAT_VERSION, "seconds": seconds} | budget._asdict()))
    return (stored_budget(path) or budget).steps


def stored_budget(path: Path) -> Budget | None:
    if not path.exists():
        return None
    try:
        budget = json.loads(path.read_bytes())
        if budget["format_version"] > FORMAT_VERSION:
            raise newer_format(path)
        return Budget(int(budget["steps"]), budget.get("device"))
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Delete it, and the time is measured again.") from None
