"""The numbers of steps that version 1 stored for a budget in seconds, so that a study from then still resumes."""

import json
from pathlib import Path

import torch

from seqarena.runs.folder import slug
from seqarena.runs.upgrade import id_in_format_1
from seqarena.study.planning.planner import Plan
from seqarena.study.recording import new_record
from seqarena.utils.errors import InputError
from seqarena.utils.hashing import fingerprint


def budget_file(seconds: float, plan: Plan, out: Path) -> Path:
    spec = new_record(plan, 0, ["train"], torch.device("cpu")).spec
    changes = {"train": spec.train | {"seconds": None, "steps": 0}, "split": "", "limit": None}
    key = id_in_format_1(spec.model_dump(mode="json") | changes)
    return out / "budgets" / f"{slug(plan.task_name)}-{slug(spec.model.name)}-{fingerprint(key, f'{seconds:g}')}.json"


def stored_steps(path: Path) -> int | None:
    if not path.exists():
        return None
    try:
        return int(json.loads(path.read_bytes())["steps"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Delete it, and the runs go by the clock.") from None
