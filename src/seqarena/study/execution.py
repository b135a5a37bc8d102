"""Carries a plan out for one seed, and keeps its record."""

import time
from collections.abc import Callable
from pathlib import Path

import torch

from seqarena.core.console import note
from seqarena.core.errors import InputError, SeqarenaError
from seqarena.core.hashing import fingerprint
from seqarena.core.plugins import blame
from seqarena.core.predictor import Predictor
from seqarena.probes.trace import take_trace
from seqarena.runs.folder import RunFolder, StoredRun
from seqarena.runs.record import FINAL, Component, Cost, RunRecord, Scoring, Spec
from seqarena.runs.tensors import save_tensors
from seqarena.study.planning import Plan
from seqarena.training import machine
from seqarena.training.evaluation import Diverged, Evaluator
from seqarena.training.loop import Trainer


def new_record(
    plan: Plan, seed: int, splits: list[str], device: torch.device, source: StoredRun | None = None
) -> RunRecord:
    task, architecture, primary = plan.task, plan.architecture, plan.task.metrics[0]
    spec = Spec(
        task=Component(name=plan.task_name, version=str(task.version), settings=task.settings.model_dump(mode="json")),
        model=Component(
            name=architecture.name, version=architecture.version, settings=plan.settings.model_dump(mode="json")
        ),
        train=plan.recipe.model_dump(mode="json"),
        seed=seed,
        data={split: task.provenance(split) for split in splits},
        split=plan.scope.split,
        limit=plan.scope.limit,
        weights_from=source.record.id if source else None,
        weights_hash=fingerprint(source.folder.weights.read_bytes()) if source else None,
    )
    scoring = Scoring(
        metric=primary.name,
        higher_is_better=primary.higher_is_better,
        baseline=task.baseline,
        protocol=task.protocol(),
        context=task.context(),
        max_length=plan.signature.max_length,
        training_range=task.training_range(),
        selection=task.selection(),
    )
    return RunRecord(
        id=spec.id,
        status="running",
        label=plan.label,
        preset=plan.preset,
        spec=spec,
        model_reference=architecture.reference,
        parameters=plan.parameters,
        receptive_field=plan.receptive_field,
        warnings=plan.warnings + task.warnings(plan.scope.split),
        scoring=scoring,
        environment=machine.environment(device),
    )


class Job:
    """Whatever happens to the work, its record says so."""

    def __init__(self, plan: Plan, record: RunRecord, folder: RunFolder, device: torch.device, title: str) -> None:
        self.plan = plan
        self.record = record
        self.folder = folder
        self.device = device
        self.title = title

    def run(self, work: Callable[[], None], force: bool) -> StoredRun:
        with self.folder.claimed():
            if force:
                self.folder.checkpoint.unlink(missing_ok=True)
            elif self.folder.has_record and (earlier := self.folder.read()).status in FINAL:
                note(f"{self.title}: finished earlier, so not run again (--force repeats it)")
                # What an entrant is called, and what it was asked to match, are no part of a run's identity.
                current = earlier.updated(label=self.record.label, warnings=self.record.warnings)
                return StoredRun(self.folder, current.updated(model_reference=self.record.model_reference))
            self.folder.write(self.record)
            try:
                work()
                self._end("done")
            except KeyboardInterrupt:
                self._end("interrupted", "stopped on request")
                raise
            except Diverged as error:
                self._end("diverged", f"{error}; try a lower train.lr or train.clip")
            except Exception as error:
                self._end_in_failure(error)
            if self.record.status in FINAL:
                self.folder.checkpoint.unlink(missing_ok=True)
        return StoredRun(self.folder, self.record)

    def train(self) -> None:
        plan, seed = self.plan, self.record.spec.seed
        machine.reseed(self.device, seed, 0)
        predictor = plan.architecture.build(plan.settings, plan.signature).to(self.device)
        trainer = Trainer(self._evaluator(predictor), plan.recipe, seed, self.folder.checkpoint)
        log = trainer.state.log
        try:
            trainer.fit(self.title)
        except Diverged as error:
            raise Diverged(f"{error} at step {log.step:,}") from None
        finally:
            cost = Cost(train_seconds=log.train_seconds, eval_seconds=log.eval_seconds)
            self.record = self.record.updated(history=log.history, cost=cost)
        assert log.selected is not None
        save_tensors(self.folder.weights, predictor.state_dict(), {"step": log.selected.step})
        self.folder.write_fitted(plan.task.fitted())
        self.record = self.record.updated(selected_step=log.selected.step, results={"valid": log.selected.result})
        self.score(predictor)

    def score(self, predictor: Predictor) -> None:
        started, evaluator, scope = time.perf_counter(), self._evaluator(predictor), self.plan.scope
        machine.reseed(self.device, self.record.spec.seed, 0)  # for a layer that draws numbers even in evaluation
        results = {
            name: evaluator.score(name, scope.limit) for name in self.plan.task.eval_sets(scope.split, scope.limit)
        }
        trace = take_trace(predictor, self.plan.task, scope.split, self.device)
        seconds = self.record.cost.eval_seconds + time.perf_counter() - started
        cost = self.record.cost.model_copy(update={"eval_seconds": seconds})
        self.record = self.record.updated(results=self.record.results | results, trace=trace, cost=cost)

    def _evaluator(self, predictor: Predictor) -> Evaluator:
        return Evaluator(self.plan.task, predictor, self.device, self.plan.recipe.batch_size)

    def _end_in_failure(self, error: Exception) -> None:
        if machine.is_out_of_memory(error):
            self._end("out_of_memory", "lower train.batch_size or the model's size")
            return
        self._end("failed", str(error) if isinstance(error, SeqarenaError) else blame(error))
        # A user's layer that crashes must not cost the other entrants their runs. Our own faults stay loud.
        if not self.plan.architecture.foreign or (isinstance(error, InputError) and not self.record.cost.train_seconds):
            raise error

    def _end(self, status: str, message: str = "") -> None:
        cost = self.record.cost.model_copy(update={"process_peak_bytes": machine.peak_bytes(self.device)})
        results = self.record.results if status == "done" else {}
        self.record = self.record.updated(status=status, message=message, cost=cost, results=results)
        self.folder.write(self.record)


def train_run(plan: Plan, seed: int, out: Path, device: torch.device, force: bool, title: str) -> StoredRun:
    record = new_record(plan, seed, ["train", "valid", plan.scope.split], device)
    job = Job(plan, record, RunFolder.of(out, record.spec), device, title)
    return job.run(job.train, force)
