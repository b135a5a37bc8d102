"""What a study would run, and what that would cost."""

from dataclasses import replace
from typing import Any

import torch

from seqarena.experiment.compare import planning_device, prepare, wide_space
from seqarena.experiment.config import ExperimentConfig
from seqarena.experiment.dry_run.projection import slow_step_seconds
from seqarena.experiment.dry_run.step_time import StepTime, measure_step_time
from seqarena.experiment.executors.automatic import automatic_executor
from seqarena.experiment.planning.equal_terms import Entry
from seqarena.experiment.tuning.rate_ladder import BUDGET, QUARTERS
from seqarena.experiment.tuning.rate_search import SPACE, is_searched
from seqarena.training.runtime.devices import computing_on
from seqarena.utils.console import duration
from seqarena.utils.errors import InputError

_SECONDS_OF_MEASURING = 1.0


def estimate_cost(experiment: ExperimentConfig) -> dict[str, Any]:
    """Writes nothing to the output folder, and does not look for runs that have finished."""
    device, slow = planning_device(experiment), list[float | None]()

    def finish_if_quick(entry: Entry, device: torch.device) -> Entry:
        """The checks of a layer, and the count of its FLOPs, would take as long as a step."""
        slow.append(seconds := slow_step_seconds(entry.plan, device))
        if seconds and experiment.flops:
            raise InputError(
                f"One step of {entry.plan.title} would take about {duration(seconds)}, too long for a dry run to "
                "count its FLOPs. Give --steps for an estimate."
            )
        return (
            Entry(entry.run_spec, replace(entry.plan, setup=entry.run_spec.setup))
            if seconds
            else entry.finished(device)
        )

    with computing_on(device):
        entries = prepare(experiment, device, finish_if_quick)
        rows = [_row(entry, experiment, device, seconds) for entry, seconds in zip(entries, slow, strict=True)]
    executor_config = experiment.executor_config or automatic_executor(experiment, entries, device)
    return {
        "plan": rows,
        "run_count": sum(row["seeds"] + row["trials"] for row in rows),
        "seconds": sum(row["seconds"] or 0 for row in rows),
        "memory_bytes": max(row["memory_bytes"] or 0 for row in rows),
        "workers": executor_config.workers if executor_config else 1,
    }


def _row(entry: Entry, experiment: ExperimentConfig, device: torch.device, slow_step: float | None) -> dict[str, Any]:
    """The search of the rate counts as the full runs that its budget is worth."""
    plan, searched = entry.plan, is_searched(entry, experiment)
    trials = BUDGET // QUARTERS if searched else experiment.trials or 0
    space = wide_space(entry) if experiment.trials else SPACE if searched else {}
    task, recipe, scope = plan.task, plan.recipe, plan.scope
    pace = (
        StepTime.projected(slow_step, recipe) if slow_step else measure_step_time(plan, device, _SECONDS_OF_MEASURING)
    )
    steps, seconds = recipe.steps, None
    if pace is not None:
        if recipe.seconds:
            steps = max(1, round(recipe.seconds / pace.step_seconds))
        valid, scored = task.size("valid"), task.size(scope.split)
        validated = min(recipe.validations, max(steps, 1)) * min(valid, recipe.valid_limit or valid)
        training = steps * pace.step_seconds + validated * pace.example_seconds
        scoring = trials * valid + len(experiment.seeds) * min(scored, scope.limit or scored)
        seconds = (trials + len(experiment.seeds)) * training + scoring * pace.example_seconds
    return {
        "task": plan.task_name,
        "model": plan.label,
        "sweep": plan.setup.sweep and str(plan.setup.sweep),
        "form": plan.setup.form,
        "parameters": plan.parameters,
        "width": getattr(plan.settings, "width", None),
        "steps": steps,
        "trials": trials,
        "seeds": len(experiment.seeds),
        "step_seconds": pace and pace.step_seconds,
        "projected": slow_step is not None,
        "seconds": seconds,
        "memory_bytes": pace and pace.memory_bytes,
        "sets_not_timed": len(task.eval_sets(scope.split, scope.limit)) - 1,
        "search": {name: str(values) for name, values in space.items()},
    }
