"""Has a worker size and check a user's layer on the device that will train it, which this machine may lack."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from seqarena.core.overrides import section
from seqarena.study.entrant import Entrant
from seqarena.study.executors.workers import Workers
from seqarena.study.planning.equal_terms import on_equal_terms
from seqarena.study.planning.measurements import Measurements, keeping
from seqarena.study.planning.planner import checked, make_plan, resolve
from seqarena.study.recording import planned_code
from seqarena.tasks.resolve import find_task
from seqarena.utils.console import note
from seqarena.utils.errors import InputError, SeqarenaError

Tables = Sequence[Sequence[Entrant]]


def _vet(tables: Tables, copies: Tables, are_settled: bool, device: torch.device) -> dict[str, Any]:
    """`copies` have a snapshot of the user's code. Entrants that `are_settled` are on equal terms already."""
    with keeping(found := Measurements()):
        for table, copy in zip(tables, copies, strict=True):
            specs = table if all(map(_is_here, table)) else copy
            if are_settled:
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
    answer = workers.perform(workers.errand(partial(_vet, wanted, copies, are_settled), "checking your layers", homes))
    if answer.lost:
        raise SeqarenaError(f"Your layers could not be checked: {answer.lost}.")
    return answer.value
