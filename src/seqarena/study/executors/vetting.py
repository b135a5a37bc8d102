"""Has a worker size and check a user's layer on the device that will train it, which this machine may lack."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch

from seqarena.core.overrides import section
from seqarena.study.entrant import Entrant
from seqarena.study.executors.job import Surroundings
from seqarena.study.executors.workers import WorkerLost, Workers
from seqarena.study.planning.equal_terms import on_equal_terms
from seqarena.study.planning.measurements import Measurements, keeping
from seqarena.study.planning.planner import checked, make_plan, resolve
from seqarena.study.recording import planned_code
from seqarena.tasks.resolve import find_task
from seqarena.utils.console import note
from seqarena.utils.errors import InputError, SeqarenaError

Tables = Sequence[Sequence[Entrant]]


@dataclass(frozen=True)
class Vetting:
    tables: Tables
    copies: Tables
    """The same with a snapshot of the user's code, for a worker that lacks the files."""
    are_settled: bool
    """Whether the entrants are on equal terms already."""
    surroundings: Surroundings
    result_file: Path
    title: str = "checking your layers"

    def __call__(self) -> None:
        self.surroundings.perform(self._perform, lambda bar: None, self.result_file)

    def _perform(self, device: torch.device) -> dict[str, Any]:
        with keeping(found := Measurements()):
            for table, copy in zip(self.tables, self.copies, strict=True):
                specs = table if all(map(_is_here, table)) else copy
                if self.are_settled:
                    plans = [make_plan(spec, device) for spec in specs]
                else:
                    plans = [checked(plan, device) for plan in on_equal_terms(specs, device)]
                for plan in plans:
                    planned_code(plan)
        return found.answers


def _is_here(spec: Entrant) -> bool:
    try:
        resolve(spec.model, find_task(spec.task, section(spec.overrides, "task")).kind.hub_role, spec.scope)
    except InputError:
        return False
    return True


def vetted(tables: Tables, workers: Workers) -> Measurements:
    """One job serves all the tables. Another follows only for a model's settings that tuning comes up with."""
    answers = _ask(tables, workers, are_settled=False)
    return Measurements(answers, lambda spec: _ask([[spec]], workers, are_settled=True))


def _ask(tables: Tables, workers: Workers, are_settled: bool) -> dict[str, Any]:
    wanted, copies, homes = [], [], []
    for table in tables:
        tasks = [find_task(spec.task, section(spec.overrides, "task")) for spec in table]
        models = [resolve(spec.model, task.kind.hub_role, spec.scope) for spec, task in zip(table, tasks, strict=True)]
        if any(architecture.is_plugin for architecture, _ in models):
            shipped = [
                workers.copied(spec, None if start else architecture, task)
                for spec, (architecture, start), task in zip(table, models, tasks, strict=True)
            ]
            wanted.append(table)
            copies.append([copy for copy, _ in shipped])
            homes += [home for _, own in shipped for home in own]
    if not wanted:
        return {}
    if not are_settled:
        note("A worker is sizing and checking your layers on its device")
    result_file = workers.job_dir / f"{uuid4().hex}.json"
    try:
        return workers.submit(Vetting(wanted, copies, are_settled, workers.surroundings(homes), result_file)).answers
    except WorkerLost as error:
        raise SeqarenaError(f"Your layers could not be checked: {error}.") from None
