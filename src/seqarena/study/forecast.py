"""What a study would run, and what that would cost."""

from typing import Any

import torch

from seqarena.study.budget import budget_file, stored_budget
from seqarena.study.comparison import planning_device, prepare
from seqarena.study.pace import measure_pace
from seqarena.study.planning import Plan
from seqarena.study.study import Study
from seqarena.training.machine import computing_on

_SECONDS_OF_MEASURING = 1.0


def forecast(study: Study) -> dict[str, Any]:
    """Writes nothing to the output folder, and does not look for runs that have finished."""
    device = planning_device(study)
    with computing_on(device):
        rows: list[dict[str, Any]] = [
            _row(plan, study, device) | {"search": {name: str(values) for name, values in space.items()}}
            for _, plan, space in prepare(study, device)
        ]
    return {
        "plan": rows,
        "run_count": sum(row["seeds"] + row["trials"] for row in rows),
        "seconds": sum(row["seconds"] or 0 for row in rows),
        "memory_bytes": max(row["memory_bytes"] or 0 for row in rows),
    }


def _row(plan: Plan, study: Study, device: torch.device) -> dict[str, Any]:
    pace, task, recipe, scope = measure_pace(plan, device, _SECONDS_OF_MEASURING), plan.task, plan.recipe, plan.scope
    steps, seconds = recipe.steps, None
    if pace is not None:
        if study.seconds is not None:
            kept = stored_budget(budget_file(study.seconds, plan, study.out))
            steps = kept.steps if kept else max(1, round(study.seconds / pace.step_seconds))
        valid, scored = task.size("valid"), task.size(scope.split)
        validated = min(recipe.validations, max(steps, 1)) * min(valid, recipe.valid_limit or valid)
        training = steps * pace.step_seconds + validated * pace.example_seconds
        scoring = study.trials * valid + len(study.seeds) * min(scored, scope.limit or scored)
        seconds = (study.trials + len(study.seeds)) * training + scoring * pace.example_seconds
    return {
        "task": plan.task_name,
        "model": plan.label,
        "sweep": plan.setup.sweep and str(plan.setup.sweep),
        "parameters": plan.parameters,
        "steps": steps,
        "trials": study.trials,
        "seeds": len(study.seeds),
        "step_seconds": pace and pace.step_seconds,
        "seconds": seconds,
        "memory_bytes": pace and pace.memory_bytes,
        "sets_not_timed": len(task.eval_sets(scope.split, scope.limit)) - 1,
    }
