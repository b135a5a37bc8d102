"""Turns one layer's entry into comparisons, and carries them out.

Where all of a task's shipped records count, the layer trains alone. Elsewhere it is planned with the baselines, as
`compare` would plan it, and those without a record train too.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from seqarena.arena.baselines import StoredBaselines, in_suite_order
from seqarena.arena.tasks import ARENA_TASKS, SEEDS, baseline_labels
from seqarena.core.overrides import Flat, user_overrides
from seqarena.datasets.store import DataStore, MissingData
from seqarena.models.lineup import Model, parse_models
from seqarena.models.stack_spec import STACK_FIELDS, TAKEN, StackSpec
from seqarena.presets.library import ARENA, suites
from seqarena.runs.folder import RECORD, RunFolder, StoredRun
from seqarena.runs.record import RunRecord
from seqarena.study.driver import run_study
from seqarena.study.dry_run.estimate import estimate_cost
from seqarena.study.options import ArenaOptions, CompareOptions, StudyOptions
from seqarena.study.planning.planner import resolve
from seqarena.study.request import Request, parse_request
from seqarena.utils.console import note, progress, warn
from seqarena.utils.errors import InputError, unknown_name

_AROUND_A_LAYER = {f"model.{name}" for name in (*TAKEN, *STACK_FIELDS)}


@dataclass(frozen=True)
class Outcome:
    trained: list[StoredRun]
    stored: list[RunRecord]

    @property
    def records(self) -> list[RunRecord]:
        return in_suite_order([*(run.record for run in self.trained), *self.stored])


class Entry:
    def __init__(self, given: ArenaOptions) -> None:
        if given.form not in (None, "layers"):
            raise InputError("The arena compares layers, all in one stack. Leave --form out, or use compare.")
        self._given, self.tasks = given, _chosen_tasks(given.tasks)
        ((label, self.model),) = _one_entrant(given.model)
        # Bad options are refused before a user's code is loaded.
        self.settings = parse_request(CompareOptions(self.tasks, {"": self.model}, seeds=given.seeds, **self._shared))
        architecture, start = resolve(self.model, None, self.settings.scope, as_layer=True)
        if start or not isinstance(architecture, StackSpec):
            raise InputError(
                f"The arena takes a layer, and {self.model} is a whole network or a trained run. Name a layer, such "
                "as my_layer.py:build, or use compare."
            )
        name, self.is_plugin = label or architecture.name, architecture.is_plugin
        self.label = f"{name} (yours)" if name in baseline_labels() else name
        self.without_data: list[str] = []
        self._fields = user_overrides(given.config, given.set, given.params, given.steps)
        self.own_fields: Flat = {
            name: value
            for name, value in self._fields.items()
            if name.startswith("model.") and name not in _AROUND_A_LAYER
        }

    def run(self) -> Outcome:
        trained, stored = list[StoredRun](), list[RunRecord]()
        for request, shipped in list(self._requests()):
            trained += run_study(request, shipped.has)
            stored += shipped.records
        return Outcome(trained, stored)

    def estimate(self) -> dict[str, Any]:
        found = [(estimate_cost(request, shipped.has), shipped) for request, shipped in self._requests()]
        parts, order = [part for part, _ in found], list(ARENA_TASKS)
        return {
            "plan": sorted((row for part in parts for row in part["plan"]), key=lambda row: order.index(row["task"])),
            **{name: sum(part[name] for part in parts) for name in ("run_count", "seconds")},
            **{name: max(part[name] or 0 for part in parts) for name in ("memory_bytes", "workers")},
            "stored_runs": sum(len(shipped.records) for _, shipped in found),
            "without_data": self.without_data,
        }

    @property
    def _shared(self) -> dict[str, Any]:
        given = {each.name: getattr(self._given, each.name) for each in fields(StudyOptions)}
        return given | {"preset": self._given.preset or ARENA, "form": "layers"}

    def _comparison(self, tasks: Sequence[str], entrant: bool, baselines: bool) -> Request:
        suite, models = suites()[ARENA], dict[str, Model]()
        asked = {name: value for name, value in self._fields.items() if name not in self.own_fields}
        if entrant:
            models[self.label] = self.model
            asked |= {f"models.{self.label}.{name}": value for name, value in self.own_fields.items()}
        if baselines:
            models |= {label or str(model): model for label, model in parse_models(suite.models)}
            asked = suite.fields | asked
        mine, theirs = (f"models.{self.label}.",), tuple(f"models.{label}." for label in baseline_labels())
        absent = mine * (not entrant) + theirs * (not baselines)
        asked = {name: value for name, value in asked.items() if not name.startswith(absent)}
        shared: dict[str, Any] = self._shared | {"set": asked, "config": None, "params": None, "steps": None}
        return parse_request(CompareOptions(list(tasks), models, seeds=self._given.seeds or SEEDS, **shared))

    def _requests(self) -> Iterator[tuple[Request, StoredBaselines]]:
        """Tasks that are run alike share one, so that its workers have enough to do."""
        groups: dict[bool, list[str]] = {}
        counted: dict[str, list[RunRecord]] = {}
        tasks = self._tasks_with_data()
        with progress("checking the stored baselines", len(tasks)) as bar:
            for task in tasks:
                shipped = StoredBaselines(self._comparison([task], entrant=False, baselines=True))
                if missing := [plan.label for plan in shipped.missing()]:
                    whom = "any baseline" if not shipped.records else ", ".join(missing)
                    note(f"{task}: no stored record of {whom} has these settings and this code, so that trains too")
                else:
                    counted[task] = shipped.records
                groups.setdefault(bool(missing), []).append(task)
                bar.advance()
        for with_baselines, tasks in groups.items():
            request = self._comparison(tasks, entrant=True, baselines=with_baselines)
            yield request, StoredBaselines(request, [each for task in tasks for each in counted.get(task, [])])

    def _tasks_with_data(self) -> list[str]:
        store, scope = DataStore(self.settings.scope.data_dir), self.settings.scope
        for task in (task for task in self.tasks if not ARENA_TASKS[task].is_probe):
            try:
                for split in ("train", "valid", scope.split):
                    store.locate(task, split)
            except MissingData as error:
                if self.tasks == [task]:
                    raise
                warn(f"{task} is left out. {error}")
                self.without_data.append(task)
        return [task for task in self.tasks if task not in self.without_data]


def keep_copies(records: Sequence[RunRecord], out: Path) -> None:
    """So that `report` finds the shipped records beside the layer's runs."""
    for record in records:
        folder = RunFolder.of(out / "baselines", record)
        folder.path.mkdir(parents=True, exist_ok=True)
        folder.write(record)
        os.utime(
            folder.path / RECORD, (0, 0)
        )  # of two copies of a run the later counts, and only a real one has weights


def _one_entrant(model: Any) -> Sequence[tuple[str | None, Model]]:
    if len(entrants := parse_models(model)) > 1:
        raise InputError("The arena takes one layer. Enter each by itself with the same --out, and then run report.")
    return entrants


def _chosen_tasks(given: str | Sequence[str] | None) -> list[str]:
    if given is None:
        return list(ARENA_TASKS)
    names = [name.strip() for each in ([given] if isinstance(given, str) else given) for name in each.split(",")]
    for name in names or [""]:
        if name not in ARENA_TASKS:
            raise unknown_name("task of the arena", name, ARENA_TASKS)
    return [task for task in ARENA_TASKS if task in names]
