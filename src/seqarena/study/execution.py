"""Carries a plan out for one seed, and keeps its record."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import torch

from seqarena.core.console import note
from seqarena.core.errors import InputError, SeqarenaError
from seqarena.core.plugins import blame
from seqarena.core.predictor import Predictor
from seqarena.probes.trace import take_trace
from seqarena.runs.folder import RunFolder, StoredRun
from seqarena.runs.record import FINAL, Cost, RunRecord
from seqarena.runs.tensors import load_tensors, save_tensors
from seqarena.study.planning import Plan
from seqarena.study.recording import new_record
from seqarena.study.vetting import vet_trained
from seqarena.training import machine
from seqarena.training.board import Board
from seqarena.training.evaluation import Diverged, Evaluator
from seqarena.training.loop import Trainer, Watch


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
                return StoredRun(self.folder, self._as_asked_now(earlier))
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

    def _as_asked_now(self, earlier: RunRecord) -> RunRecord:
        """What an entrant is called, what it was to match and how it came about are no part of a run's identity."""
        now = self.record
        current = earlier.updated(label=now.label, warnings=now.warnings, model_reference=now.model_reference)
        if now.setup.tuning or now.setup.sweep or now.setup.budget_seconds:
            self.folder.write(current.updated(setup=now.setup))  # so that `report` knows them too
        return current.updated(setup=now.setup, task_reference=now.task_reference)

    def train(self, twin: StoredRun | None, watch: Watch) -> None:
        """`twin` is a run whose training was the same, so that only the scoring is left to do."""
        plan, seed = self.plan, self.record.spec.seed
        machine.reseed(self.device, seed, 0)
        predictor = plan.architecture.build(plan.settings, plan.signature).to(self.device)
        if twin is None:
            if plan.start:
                plan.start.load_into(predictor, plan.signature)
            self._fit(predictor, watch)
        else:
            note(f"{self.title}: trained earlier, in {twin.folder.path.name}, so only scored")
            predictor.load_state_dict(load_tensors(twin.folder.weights)[0])
            earlier = twin.record
            self.record = self.record.updated(
                history=earlier.history, selected_step=earlier.selected_step, cost=earlier.cost
            )
        save_tensors(self.folder.weights, predictor.state_dict(), {})
        self.folder.write_fitted(plan.task.fitted())
        (selected,) = (entry for entry in self.record.history if entry.step == self.record.selected_step)
        self.record = self.record.updated(results={"valid": selected.result})
        self.score(predictor)

    def _fit(self, predictor: Predictor, watch: Watch) -> None:
        trainer = Trainer(self._evaluator(predictor), self.plan.recipe, self.record.spec.seed, self.folder.checkpoint)
        log = trainer.state.log
        try:
            trainer.fit(self.title, watch)
        except Diverged as error:
            raise Diverged(f"{error} at step {log.step:,}") from None
        finally:
            cost = Cost(train_targets=log.targets, train_seconds=log.train_seconds, eval_seconds=log.eval_seconds)
            self.record = self.record.updated(history=log.history, cost=cost)
        assert log.selected is not None
        self.record = self.record.updated(selected_step=log.selected.step)

    def score(self, predictor: Predictor) -> None:
        started, evaluator, scope = time.perf_counter(), self._evaluator(predictor), self.plan.scope
        vet_trained(predictor, self.plan.architecture, self.plan.task, self.device)
        machine.reseed(self.device, self.record.spec.seed, 0)  # for a layer that draws numbers even in evaluation
        results = {
            name: evaluator.score(name, scope.limit) for name in self.plan.task.eval_sets(scope.split, scope.limit)
        }
        trace = take_trace(predictor, self.plan.task, scope.split, self.device)
        seconds = self.record.cost.eval_seconds + time.perf_counter() - started
        cost = self.record.cost.model_copy(update={"eval_seconds": seconds})
        self.record = self.record.updated(
            results=self.record.results | results,
            trace=trace,
            cost=cost,
            embedding_parameters=predictor.count_embedding_parameters(),
        )

    def _evaluator(self, predictor: Predictor) -> Evaluator:
        return Evaluator(self.plan.task, predictor, self.device, self.plan.recipe.batch_size)

    def _end_in_failure(self, error: Exception) -> None:
        if machine.is_out_of_memory(error):
            advice = "lower train.batch_size or the model's size"
            if self.record.selected_step is not None:
                advice = f"training finished; score it with: seqarena eval {self.folder.path} --set train.batch_size=1"
            self._end("out_of_memory", advice)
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


def train_run(
    plan: Plan, seed: int, out: Path, device: torch.device, force: bool, title: str, tensorboard: bool = False
) -> StoredRun:
    record = new_record(plan, seed, ["train", "valid", plan.scope.split], device)
    folder = RunFolder.of(out, record.spec)
    job = Job(plan, record, folder, device, title)
    board = Board(folder.path / "tensorboard")
    watch: Watch = board.show if tensorboard else lambda history: None
    with closing(board):
        run = job.run(lambda: job.train(None if force else folder.twin(record.spec), watch), force)
        watch(run.record.history)
    return run
