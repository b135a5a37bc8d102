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
from seqarena.metrics.jackknife import Jackknife
from seqarena.metrics.language import NLL
from seqarena.metrics.references import References, finite
from seqarena.runs.result import Result
from seqarena.runs.sampling import Sampling
from seqarena.training.runtime.distributed import SINGLE_PROCESS, DistContext
from seqarena.training.sharding import shard
from seqarena.utils.console import progress
from seqarena.utils.errors import InputError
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
        task, state, count, seen = self.task, None, 0, 0
        tally, loss = MetricAccumulator(task.metrics), MetricAccumulator([NLL])
        jackknife = Jackknife.of(task.metrics, name, task.units(name, limit)) if with_sampling else None
        references = References(task, name, jackknife.units if jackknife else None)
        size = task.size(name)
        with progress(f"scoring {name}", min(size, limit or size)) as bar:
            for number, given in enumerate(task.eval_batches(name, self.batch_size, limit)):
                between_batches()
                whole = replace(given, ids=given.ids_after(seen)) if jackknife else given
                seen += whole.examples
                if (batch := self._own_part(whole, number)) is not None:
                    scored, state = self.judge(batch, state)
                    tally.add(scored)
                    loss.add(scored)
                    if jackknife:
                        jackknife.add(scored, batch.ids_after(0))
                    references.add(scored, batch.ids_after(0))
                    count += task.count(batch)
                bar.advance(task.examples_in(whole))
        count = sum(self.dist.gather(count))
        references.gather(self.dist.gather)
        for each in (tally, loss):
            each.replace(self.dist.gather(each.totals()))
        if jackknife:
            jackknife.replace(self.dist.gather(jackknife.totals()))
        metrics, (mean_loss,) = tally.values(), loss.values().values()
        primary = task.metrics[0]
        if primary.name not in metrics:
            raise InputError(f"{count:,} targets are too few to give {primary.name}. Raise the limit.")
        if not (math.isfinite(mean_loss) and math.isfinite(metrics[primary.name])):
            raise Diverged(f"the score on {name} is not finite")
        return Result(
            count=count,
            metrics=finite(metrics),
            intervals=tally.intervals(),
            loss=mean_loss,
            partial=limit is not None and limit < size,
            sampling=jackknife and Sampling.of(jackknife.units, jackknife.deviations()),
            baseline_sampling=(own := references.jackknife) and Sampling.of(own.units, own.deviations()),
            **references.fields(metrics[primary.name]),
        )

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
