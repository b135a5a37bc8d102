"""The numbers of steps that version 1 stored for a budget in seconds, so that a study from then still resumes."""

import json
from pathlib import Path

import torch

from seqarena.experiment.planning.planner import Plan
from seqarena.experiment.recording import new_record
from seqarena.runs.folder import slug
from seqarena.utils.errors import InputError, newer_format
from seqarena.utils.hashing import fingerprint

FORMAT_VERSION = 1


def budget_file(seconds: float, plan: Plan, out: Path) -> Path:
    spec = new_record(plan, 0, ["train"], torch.device("cpu")).spec
    train = {name: value for name, value in spec.train.items() if name != "seconds"} | {"steps": 0}
    key = spec.model_copy(update={"train": train, "split": "", "limit": None}).id
    return out / "budgets" / f"{slug(plan.task_name)}-{slug(spec.model.name)}-{fingerprint(key, f'{seconds:g}')}.json"


def stored_steps(path: Path) -> int | None:
    if not path.exists():
        return None
    try:
        budget = json.loads(path.read_bytes())
        if budget["format_version"] > FORMAT_VERSION:
            raise newer_format(path)
        return int(budget["steps"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Delete it, and the runs go by the clock.") from None
