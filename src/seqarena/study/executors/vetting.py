"""Has a worker size and check a user's layer on the device that will train it, which this machine may lack."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from seqarena.core.model import ModelSpec
from seqarena.core.overrides import section
from seqarena.study.executors.workers import Workers
from seqarena.study.planning.equal_terms import on_equal_terms
from seqarena.study.planning.measurements import Measurements, keeping
from seqarena.study.planning.planner import checked, draft_plan, resolve
from seqarena.study.recording import planned_code
from seqarena.study.request import Entrant
from seqarena.study.trained.restore import InitFrom
from seqarena.tasks.resolve import FoundTask, find_task
from seqarena.utils.console import note
from seqarena.utils.errors import InputError, SeqarenaError

Tables = Sequence[Sequence[Entrant]]


def _vet(tables: Tables, copies: Tables, are_settled: bool, device: torch.device) -> dict[str, Any]:
    """`copies` have a snapshot of the user's code. Entrants that `are_settled` are on equal terms already."""
    with keeping(found := Measurements()):
        for table, copy in zip(tables, copies, strict=True):
            drafts = [draft_plan(entrant, device) for entrant in (table if _is_here(table) else copy)]
            for draft in drafts if are_settled else on_equal_terms(drafts, device):
                planned_code(checked(draft, device))
    return found.answers


def _found(entrant: Entrant) -> tuple[ModelSpec, InitFrom | None, FoundTask]:
    task = find_task(entrant.task, section(entrant.overrides, "task"))
    return *resolve(entrant.model, task.kind.hub_role, entrant.scope), task


def _is_here(table: Sequence[Entrant]) -> bool:
    try:
        return all(map(_found, table))
    except InputError:
        return False


def vetted(tables: Tables, workers: Workers) -> Measurements:
    """One job serves all the tables. Another follows only for a model's settings that tuning comes up with."""
    answers = _ask(tables, workers, are_settled=False)
    return Measurements(answers, lambda entrant: _ask([[entrant]], workers, are_settled=True))


def _ask(tables: Tables, workers: Workers, are_settled: bool) -> dict[str, Any]:
    wanted, copies, homes = [], [], []
    for table in tables:
        found = list(map(_found, table))
        if any(architecture.is_plugin for architecture, *_ in found):
            shipped = [workers.copied(entrant, *parts) for entrant, parts in zip(table, found, strict=True)]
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
