"""Scores a model on one evaluation set, with the baselines beside it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

from seqarena.core.batch import Batch, Scored
from seqarena.core.model import ModelInput, Predictor, State
from seqarena.core.task import Task
from seqarena.metrics.accumulator import MetricAccumulator
from seqarena.metrics.language import NLL
from seqarena.runs.result import Result
from seqarena.training.runtime.distributed import SINGLE_PROCESS, DistContext
from seqarena.training.sharding import shard
from seqarena.training.tally import Tally
from seqarena.utils.console import progress
from seqarena.utils.transfer import to_device


class Diverged(ArithmeticError):
    """The loss or a metric is no longer a finite number."""


@dataclass(frozen=True)
class Evaluator:
    task: Task[Any]
    predictor: Predictor
    device: torch.device
    batch_size: int
    dist: DistContext = SINGLE_PROCESS

    @torch.no_grad()
    def score(
        self,
        name: str,
        limit: int | None = None,
        between_batches: Callable[[], None] = lambda: None,
        with_sampling: bool = True,
    ) -> Result:
        self.predictor.eval()
        task, state, seen = self.task, None, 0
        tally, loss = Tally(task, name, limit, task.metrics, with_sampling), MetricAccumulator([NLL])
        with progress(f"scoring {name}", task.scored_size(name, limit)) as bar:
            for number, given in enumerate(task.eval_batches(name, self.batch_size, limit)):
                between_batches()
                whole = replace(given, ids=given.ids_after(seen)) if with_sampling else given
                seen += whole.examples
                if (batch := self._own_part(whole, number)) is not None:
                    scored, state = self.judge(batch, state)
                    scored = task.as_counted(name, scored)
                    tally.add(scored, batch.ids_after(0))
                    loss.add(scored)
                bar.advance(task.examples_in(whole))
        tally.gather(self.dist.gather)
        loss.replace(self.dist.gather(loss.totals()))
        (mean_loss,) = loss.values().values()
        if not (math.isfinite(tally.value) and math.isfinite(mean_loss)):
            raise Diverged(f"the score on {name} is not finite")
        return tally.result(mean_loss)

    def _own_part(self, batch: Batch, number: int) -> Batch | None:
        """Processes take batches in turn, or keep to their own lanes where state is carried. Nothing is repeated."""
        if batch.continues is None:
            return batch if number % self.dist.world_size == self.dist.rank else None
        part = shard(batch, self.dist.rank, self.dist.world_size)
        return part.batch if part.real else None

    def judge(self, batch: Batch, state: State | None) -> tuple[Scored, State | None]:
        head = self.predictor.head
        output = self.predictor(ModelInput.of(batch, self.device), None if batch.continues is None else state)
        loss = head.loss(output.hidden, to_device(batch.targets, self.device)).cpu().double().numpy()
        answers = head.answer(output.hidden).cpu().numpy() if self.task.reads_answers else None
        outputs = head(output.hidden).cpu().numpy() if self.task.reads_outputs else None
        return Scored(batch, loss, answers, outputs), output.state
