"""A run on a worker, which makes the plan again and trains only if that is the run that the command asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from seqarena.runs.folder import RunFolder
from seqarena.runs.record import RunRecord
from seqarena.study.entrant import Entrant
from seqarena.study.executors.errand import Errand
from seqarena.study.executors.workers import SECONDS_FOR_A_LOCK, Workers
from seqarena.study.live_runs import LiveRuns
from seqarena.study.planning.planner import Plan, make_plan
from seqarena.study.planning.workload import require_room
from seqarena.study.recording import first_record
from seqarena.study.run import Run
from seqarena.training.runtime.devices import environment
from seqarena.utils.errors import InputError

_MOST_PLANS = 12
_PLANS: dict[str, Plan] = {}
"""A worker's latest for each entrant, whose data and checks serve its next run too."""
_LIVE = LiveRuns()


def remote_run(run: Run, until: float, workers: Workers) -> Errand:
    plan, record, folder = run.plan, run.record, RunFolder(run.folder.path.absolute())
    copy, homes = workers.copied(plan.entrant, None if plan.start else plan.architecture, plan.found)
    key = str((workers.job_dir, record.label, plan.entrant.as_layer, record.task_reference, record.spec.task))
    entrants = [plan.entrant, copy] if homes else [plan.entrant]
    work = _RemoteRun(entrants, key, record, folder, run.title, until, run.reuse, run.tensorboard)
    return workers.errand(work, run.title, homes)


@dataclass(frozen=True)
class _RemoteRun:
    entrants: Sequence[Entrant]
    """As the user gave it, and then perhaps with a snapshot of their code."""
    key: str
    """In `_PLANS`."""
    record: RunRecord
    folder: RunFolder
    title: str
    until: float
    reuse: bool
    tensorboard: bool

    def __call__(self, device: torch.device) -> None:
        _PLANS[self.key] = plan = self._plan(device)
        if len(_PLANS) > _MOST_PLANS:
            del _PLANS[next(iter(_PLANS))]
            _LIVE.release()  # or they would keep that plan's data
        require_room(plan, device)
        record = self.record.updated(environment=environment(device, plan.recipe.tf32))
        run = Run(
            plan, record, self.folder, device, self.title, reuse=self.reuse, tensorboard=self.tensorboard,
            wait=SECONDS_FOR_A_LOCK,
        )  # fmt: skip
        _LIVE.advance(run, self.until)

    def _plan(self, device: torch.device) -> Plan:
        record = self.record
        for entrant in self.entrants:
            try:
                plan = make_plan(entrant, device, _PLANS.pop(self.key, None))
            except InputError:
                if entrant is self.entrants[-1]:
                    raise
            else:
                own = first_record(plan, record.spec.seed, device).at_revision(record.spec.revision)
                if own.spec.same_as(record.spec) and own.code and record.code and own.code.agrees_with(record.code):
                    return plan
        raise InputError(
            f"A worker finds other data or code for {self.title} than this command did. Give all nodes the same "
            "seqarena and --data-dir, and keep a layer in a file."
        )
