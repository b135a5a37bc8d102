"""One layer against the baselines: what it asks for, and carrying that out.

Where the baselines are asked for as they ship, the layer trains alone, and their records are checked afterwards. Where
they are asked for otherwise, or a record is stale, all are planned together as in `compare`, and those without a record
train too.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

from seqarena.arena.baselines import StoredBaselines, baseline_request, in_suite_order, stale_baselines
from seqarena.arena.options import ArenaOptions
from seqarena.arena.shipped_records import keep_copies, shipped_records
from seqarena.arena.tasks import ARENA, ARENA_TASKS, SEEDS, baseline_labels
from seqarena.datasets.store import DataStore, MissingData
from seqarena.models.lineup import parse_models, plain
from seqarena.models.stack_spec import STACK_FIELDS, TAKEN, StackSpec
from seqarena.runs.folder import StoredRun
from seqarena.runs.record import RunRecord
from seqarena.study.driver import run_study
from seqarena.study.dry_run.estimate import estimate_cost
from seqarena.study.executors.base import chosen_threads
from seqarena.study.planning.planner import resolve
from seqarena.study.request import Request
from seqarena.training.runtime.devices import using_threads
from seqarena.utils.console import note, progress, warn
from seqarena.utils.errors import InputError, unknown_name


class Challenge:
    def __init__(self, given: ArenaOptions) -> None:
        if given.form not in (None, "layers"):
            raise InputError("The arena compares layers, all in one stack. Leave --form out, or use compare.")
        (name, self.model), *others = lineup = parse_models(plain(given.model))
        if others:
            raise InputError(
                "The arena takes one layer. Enter each by itself with the same --out, and then run report."
            )
        # Bad options are refused before a user's code is loaded.
        asked = Request.of(given, _chosen_tasks(given.tasks), lineup, SEEDS if given.seeds is None else given.seeds)
        architecture, start = resolve(self.model, None, asked.scope, as_layer=True)
        if start or not isinstance(architecture, StackSpec):
            raise InputError(
                f"The arena takes a layer, and {self.model} is a whole network or a trained run. Name a layer, such "
                "as my_layer.py:build, or use compare."
            )
        name, self.is_plugin = name or architecture.name, architecture.is_plugin
        self.label = f"{name} (yours)" if name in baseline_labels() else name
        fields, prefix = asked.overrides, f"models.{self.label}."
        self.own_fields = {key: value for key, value in fields.items() if _is_the_layers(key)}
        fields = {prefix * _is_the_layers(key) + key: value for key, value in fields.items()}
        own = {key: value for key, value in fields.items() if key.startswith(prefix)}
        shared = {key: value for key, value in fields.items() if key not in own}

        shipped = baseline_request(asked.tasks, asked.scope.data_dir)
        self.request = replace(
            asked,
            models=[(self.label, self.model), *(shipped.models or ())],
            preset=asked.preset or ARENA,
            form=shipped.form,
            overrides=shipped.overrides | fields,
        )
        """The layer and all the baselines, on every task that was named."""
        self._alone = replace(self.request, models=[(self.label, self.model)], overrides=own)
        of_baselines = replace(self.request, models=shipped.models, overrides=shipped.overrides | shared)
        self._is_as_shipped = _is_part_of(of_baselines, shipped)
        if not self._is_as_shipped:
            note("The stored baselines had other options, so each baseline on which the difference bears trains too")

    def threads(self) -> AbstractContextManager[None]:
        """One, as the baselines had: at their size, threads mostly wait for one another, and workers use the cores.

        A Python object trains in this process, so it keeps them all.
        """
        is_small = self._is_as_shipped and isinstance(self.model, str)
        return using_threads(chosen_threads() or 1) if is_small else nullcontext()

    def run(self) -> tuple[list[StoredRun], list[RunRecord]]:
        """The runs that were trained here, and the records of everyone."""
        trained = run_study(replace(self._alone, tasks=self._tasks)) if self._is_as_shipped else []
        together = self._with_baselines_to_train(self._tasks)
        trained = [run for run in trained if run.record.spec.task.name not in together]
        stored = self._shipped_but_for(together)
        if together:
            baselines = StoredBaselines(request := replace(self.request, tasks=together))
            trained += run_study(request, baselines.has)
            stored += baselines.records
        keep_copies(stored, self.request.out)
        return trained, in_suite_order([*(run.record for run in trained), *stored])

    def estimate(self) -> dict[str, Any]:
        """All tasks have the same baselines, so it checks only the last, which may read data, unless that is stale."""
        if together := self._with_baselines_to_train(self._tasks[-1:]):
            together = self._with_baselines_to_train(self._tasks[:-1]) + together
        stored, parts = self._shipped_but_for(together), []
        if alone := [task for task in self._tasks if task not in together]:
            parts.append(estimate_cost(replace(self._alone, tasks=alone)))
        if together:
            baselines = StoredBaselines(request := replace(self.request, tasks=together))
            parts.append(estimate_cost(request, baselines.has))
            stored += baselines.records
        rows = (row for part in parts for row in part["plan"])
        return {
            "plan": sorted(rows, key=lambda row: self._tasks.index(row["task"])),
            **{name: sum(part[name] for part in parts) for name in ("run_count", "seconds")},
            **{name: max(part[name] or 0 for part in parts) for name in ("memory_bytes", "workers")},
            "stored_runs": len(stored),
            "without_data": self.without_data,
        }

    def _with_baselines_to_train(self, tasks: list[str]) -> list[str]:
        """Those of the tasks on which some baseline may lack a record that counts."""
        if not self._is_as_shipped:
            return tasks
        found = []
        with progress("checking the stored baselines", len(tasks)) as bar:
            for task in tasks:
                if stale := ", ".join(stale_baselines(task, self.request.scope.data_dir)):
                    note(f"{task}: no stored record of {stale} has these settings and this code, so that trains too")
                    found.append(task)
                bar.advance()
        return found

    def _shipped_but_for(self, together: Sequence[str]) -> list[RunRecord]:
        records = (record for task in self._tasks if task not in together for record in shipped_records(task))
        return [each for each in records if each.spec.seed in self.request.seeds and each.label in baseline_labels()]

    @property
    def _tasks(self) -> list[str]:
        return [task for task in self.request.tasks if task not in self.without_data]

    @cached_property
    def without_data(self) -> list[str]:
        scope, missing = self.request.scope, []
        for task in (task for task in self.request.tasks if not ARENA_TASKS[task].is_probe):
            try:
                for split in ("train", "valid", scope.split):
                    DataStore(scope.data_dir).locate(task, split)
            except MissingData as error:
                if len(self.request.tasks) == 1:
                    raise
                warn(f"{task} is left out. {error}")
                missing.append(task)
        return missing


def _is_part_of(request: Request, whole: Request) -> bool:
    """Whether it asks for the same runs, or for some of their seeds, wherever and however it has them carried out."""
    means = ("out", "device", "executor", "timeout", "force", "tensorboard")
    widened = replace(request, seeds=whole.seeds, **{name: getattr(whole, name) for name in means})
    return widened == whole and set(request.seeds) <= set(whole.seeds)


def _is_the_layers(field: str) -> bool:
    return field.startswith("model.") and field.removeprefix("model.") not in (*TAKEN, *STACK_FIELDS)


def _chosen_tasks(given: str | Sequence[str] | None) -> list[str]:
    if given is None:
        return list(ARENA_TASKS)
    names = [name.strip() for each in ([given] if isinstance(given, str) else given) for name in each.split(",")]
    for name in names or [""]:
        if name not in ARENA_TASKS:
            raise unknown_name("task of the arena", name, ARENA_TASKS)
    return [task for task in ARENA_TASKS if task in names]
