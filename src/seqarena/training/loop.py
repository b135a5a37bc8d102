"""The one training loop."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from seqarena.core.batch import Batch
from seqarena.core.console import note, progress
from seqarena.core.errors import Interrupted
from seqarena.core.predictor import Query
from seqarena.core.recipe import Recipe
from seqarena.core.task import Draw
from seqarena.runs.record import Validation
from seqarena.training.calibration import CALIBRATION_STEPS, calibrate
from seqarena.training.evaluation import Diverged, Evaluator
from seqarena.training.interruption import deferred_interrupts
from seqarena.training.machine import reseed
from seqarena.training.optimizer import learning_rate, set_rate
from seqarena.training.state import TrainingState

_STEPS_BETWEEN_LOSS_CHECKS = 10  # reading the loss makes a GPU wait

Watch = Callable[[Sequence[Validation]], None]
"""Is shown the history after each validation."""


class Trainer:
    """Trains the evaluator's predictor on its task. Never looks at the test split."""

    def __init__(self, evaluator: Evaluator, recipe: Recipe, seed: int, checkpoint: Path | None) -> None:
        self.evaluator = evaluator
        self.task, self.predictor, self.device = evaluator.task, evaluator.predictor, evaluator.device
        self.recipe = recipe
        self.seed = seed
        self.checkpoint = checkpoint
        self.state = TrainingState(self.predictor, recipe, self.device)
        if checkpoint is not None and checkpoint.exists():
            self.state.restore(checkpoint)
        count = min(recipe.validations, max(recipe.steps, 1))
        self._validation_steps = {math.ceil(recipe.steps * (index + 1) / count) for index in range(count)}

    def fit(self, description: str, watch: Watch = lambda history: None) -> None:
        """Train to the end, then leave the predictor with the weights that did best on validation."""
        log = self.state.log
        if log.step:
            note(f"{description}: resuming at step {log.step:,} of {self.recipe.steps:,}")
        try:
            with deferred_interrupts() as stop_if_asked:
                self._loop(description, stop_if_asked, watch)
                self._save()
        except Interrupted:
            self._save()
            raise Interrupted(
                f"Stopped {description} at step {log.step:,} of {self.recipe.steps:,} and saved a checkpoint."
            ) from None
        self.predictor.load_state_dict(self.state.selected_weights)

    def _loop(self, description: str, stop_if_asked: Callable[[], None], watch: Watch) -> None:
        log, recipe, saved_at = self.state.log, self.recipe, time.monotonic()
        with progress(description, recipe.steps, log.step) as bar:
            while True:
                if log.step in self._validation_steps and not (log.history and log.history[-1].step == log.step):
                    bar.status = self._validate(stop_if_asked)
                    watch(log.history)
                if log.step >= recipe.steps:
                    return
                stop_if_asked()
                self.step()
                bar.advance()
                if log.step % recipe.checkpoint_steps == 0 or time.monotonic() - saved_at > recipe.checkpoint_seconds:
                    self._save()
                    saved_at = time.monotonic()

    def _save(self) -> None:
        if self.checkpoint is not None:
            self.state.save(self.checkpoint)

    def step(self) -> None:
        started = time.perf_counter()
        state, log, recipe = self.state, self.state.log, self.recipe
        if not self.predictor.training:
            self.predictor.train()
        reseed(self.device, self.seed, log.step + 1)  # key 0 initialised the weights
        self._accumulate(self._batches(log.step))
        if recipe.clip is not None:
            torch.nn.utils.clip_grad_norm_(state.parameters, recipe.clip, foreach=True)
        state.feedback.add_noise(state.parameters, log.step)
        rate = learning_rate(recipe, log.step, [entry.result.loss for entry in log.history])
        set_rate(state.optimizer, rate)
        state.optimizer.step()
        state.optimizer.zero_grad()
        state.average.update(log.step)
        log.step += 1
        state.feedback.end_step(log.step, rate)
        due = log.step % _STEPS_BETWEEN_LOSS_CHECKS == 0 or log.step in self._validation_steps
        if due and not state.loss_sum.isfinite():
            raise Diverged("the training loss is not finite")
        log.train_seconds += time.perf_counter() - started

    def _batches(self, step: int) -> Sequence[Batch]:
        return self.task.train_batches(Draw(self.seed, step, self.recipe.batch_size, self.state.feedback.stage))

    def _accumulate(self, batches: Sequence[Batch]) -> None:
        """Sum the micro-batches' gradients."""
        state = self.state
        count = sum(len(batch.targets) for batch in batches)
        state.log.targets += count
        examples = sum(len(batch.targets if batch.scored is None else batch.inputs) for batch in batches)
        for batch in batches:
            own = len(batch.targets)
            divisor = {"target": count, "example": examples, "batch": own * len(batches)}[self.recipe.reduction]
            targets = torch.tensor(batch.targets, device=self.device)
            carried = None if batch.continues is None else state.carried
            features = self.predictor(Query.of(batch, self.device, targets), carried)
            loss = self.predictor.head.loss(features.hidden, targets).sum()
            state.feedback.observe(batch, features, targets, loss / divisor, 1 / len(batches)).backward()
            state.loss_sum += loss.detach() / count
            if batch.continues is not None and features.state is not None:
                state.carried = tuple(part.detach() for part in features.state)

    def _validate(self, stop_if_asked: Callable[[], None]) -> str:
        started = time.perf_counter()
        state, log = self.state, self.state.log
        steps = log.step - (log.history[-1].step if log.history else 0)
        with state.average.applied():
            recent = range(max(0, log.step - CALIBRATION_STEPS), log.step)
            calibrate(self.predictor, (batch for step in recent for batch in self._batches(step)), self.device)
            result = self.evaluator.score("valid", self.recipe.valid_limit, stop_if_asked)
            train_loss = state.loss_sum.item() / steps if steps else None
            entry = Validation(step=log.step, train_loss=train_loss, result=result, stage=state.feedback.stage)
            if log.selected is None or self._rank(entry) < self._rank(log.selected):
                log.selected = entry
                state.selected_weights = {k: v.detach().clone() for k, v in self.predictor.state_dict().items()}
        log.history.append(entry)
        state.loss_sum.zero_()
        log.eval_seconds += time.perf_counter() - started
        metric = self.task.metrics[0].name
        return f"valid {metric} {result.metrics[metric]:.4g}, loss {result.loss:.3g}"

    def _rank(self, entry: Validation) -> tuple[float, float]:
        """Lower is better; ties go to the lower loss."""
        metric = self.task.metrics[0]
        value = entry.result.metrics[metric.name]
        return -value if metric.higher_is_better else value, entry.result.loss
