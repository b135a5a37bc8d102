"""Decides which shipped records count, and rebuilds the others.

A record counts only if it is what today's code would train: the same settings, data, seed, search and fingerprint.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from seqarena.arena.tasks import ARENA_TASKS, SEEDS, baseline_labels, ship, shipped_records
from seqarena.presets.library import ARENA, suites
from seqarena.runs.record import FINAL, RunRecord
from seqarena.study.driver import plan_all, run_study
from seqarena.study.options import CompareOptions, Location
from seqarena.study.planning.planner import Plan
from seqarena.study.recording import first_record
from seqarena.study.request import Request, parse_request
from seqarena.study.tuning.rate_search import is_searched, is_todays_search
from seqarena.training.runtime.devices import computing_on

_CPU = torch.device("cpu")


class StoredBaselines:
    """Gathers the shipped records that stand for the plans that it is asked about."""

    def __init__(self, request: Request, counted: Sequence[RunRecord] = ()) -> None:
        self._request = request
        self._shipped = {task: shipped_records(task) for task, _ in request.lineups}
        self.records = list(counted)

    def has(self, plan: Plan) -> bool:
        by_seed = {record.spec.seed: record for record in self._shipped[plan.task_name] if record.label == plan.label}
        found = [by_seed[seed] for seed in self._request.seeds if seed in by_seed]
        if len(found) < len(self._request.seeds) or not is_searched(plan, self._request):
            return False
        if not all(_stands_for(record, plan) for record in found):
            return False
        self.records += found
        return True

    def missing(self) -> list[Plan]:
        """Of all the request's plans."""
        with computing_on(_CPU):
            return [plan for plan in plan_all(self._request, _CPU, lambda plan, _: plan) if not self.has(plan)]


def _stands_for(record: RunRecord, plan: Plan) -> bool:
    if record.status not in FINAL or record.code is None or not is_todays_search(record.setup.tuning, plan):
        return False
    today = first_record(replace(plan, recipe=plan.recipe.changed(lr=record.spec.train["lr"])), record.spec.seed, _CPU)
    return today.same_run(record)


def baseline_options(task: str, data_dir: Location | None = None) -> CompareOptions:
    """The comparison whose records ship."""
    suite = suites()[ARENA]
    return CompareOptions(
        task, suite.models, preset=ARENA, form="layers", seeds=SEEDS, set=suite.fields, data_dir=data_dir
    )


def rebuild(task: str, out: Location, data_dir: Location | None = None, workers: int | None = None) -> Path:
    """Train the baselines whose records no longer count. The runs stay in `out`, so it can be resumed."""
    request = parse_request(replace(baseline_options(task, data_dir), out=out, workers=workers, device="cpu"))
    stored = StoredBaselines(request)
    trained = [run.record for run in run_study(request, stored.has)]
    return ship(task, in_suite_order([*stored.records, *trained]))


def in_suite_order(records: Sequence[RunRecord]) -> list[RunRecord]:
    """By task, then with any other entrant before the baselines, then by seed."""
    tasks, labels = list(ARENA_TASKS), baseline_labels()

    def place(record: RunRecord) -> tuple[int, int, int]:
        among_entrants = labels.index(record.label) if record.label in labels else -1
        return tasks.index(record.spec.task.name), among_entrants, record.spec.seed

    return sorted(records, key=place)
