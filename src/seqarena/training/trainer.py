"""The one training loop."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from seqarena.core.budget import Budget
from seqarena.core.task import BatchRequest
from seqarena.core.train_config import TrainConfig
from seqarena.runs.result import Validation
from seqarena.training.bn_recalibration import CALIBRATION_STEPS, recalibrate_batch_norm
from seqarena.training.evaluator import Diverged, Evaluator
from seqarena.training.flat_adamw import clip_gradients
from seqarena.training.gradients import Gradients
from seqarena.training.optimizer import build_optimizer, learning_rate, set_rate
from seqarena.training.runtime.devices import reseed
from seqarena.training.runtime.prefetching import Prefetcher
from seqarena.training.state import TrainingState, read_checkpoint, write_checkpoint
from seqarena.utils.clock import working_seconds
from seqarena.utils.console import progress
from seqarena.utils.errors import Interrupted
from seqarena.utils.termination import deferred_interrupts

Callback = Callable[[Sequence[Validation]], None]
"""Is shown the history after each validation."""


class Trainer:
    """Trains the evaluator's predictor on its task. Never looks at the test split."""

    def __init__(self, evaluator: Evaluator, recipe: TrainConfig, seed: int, checkpoint: Path | None) -> None:
        self.evaluator, self.dist = evaluator, evaluator.dist
        self.task, self.predictor, self.device = evaluator.task, evaluator.predictor, evaluator.device
        self.recipe, self.budget = recipe, Budget.of(recipe)
        self.seed, self._checkpoint, self.eases_in = seed, checkpoint, self.task.eases_in
        optimizer = build_optimizer(self.predictor, recipe)
        self.state = TrainingState(self.predictor, optimizer, recipe, self.device, self.dist)
        if checkpoint and (content := self.dist.on_main(partial(read_checkpoint, checkpoint))):
            self.state.restore(content)
        self._gradients = Gradients(self.state, recipe, self.device)
        on_cpu = self.device.type == "cpu"  # where a second thread would only take a core away
        self._next_batches = self.task.train_batches if on_cpu else Prefetcher(self.task.train_batches)
        self._steps_between_loss_checks = 10 if on_cpu else 200  # reading the loss makes a GPU wait

    @property
    def spent(self) -> float:
        """The share of the budget."""
        return self.budget.spent(self.state.log.step, self.state.log.train_seconds)

    @property
    def position(self) -> str:
        return self.budget.position(self.state.log.step, self.state.log.train_seconds)

    def _validation_is_due(self) -> bool:
        log, parts = self.state.log, partial(self.budget.parts_spent, self.recipe.validations)
        validated = parts(log.history[-1].step, log.history[-1].progress or 0) if log.history else 0
        return parts(log.step, self.spent) > validated

    def fit(self, description: str, callback: Callback = lambda history: None) -> None:
        """The predictor is left with the weights that did best on validation."""
        try:
            with deferred_interrupts() as is_asked:
                self._loop(description, partial(self._stop_if, is_asked), callback)
                self._save()
        except Interrupted:
            self._save()
            raise Interrupted(f"Stopped {description} at {self.position} and saved a checkpoint.") from None
        self.predictor.load_state_dict(self.state.selected_weights)

    def _stop_if(self, is_asked: Callable[[], bool]) -> None:
        """All processes stop at the same place, whichever of them got the signal."""
        if self.dist.any(is_asked()):
            raise Interrupted

    def _loop(self, description: str, stop_if_asked: Callable[[], None], callback: Callback) -> None:
        log, recipe, saved_at = self.state.log, self.recipe, time.monotonic()
        with progress(description, 1.0, self.spent) as bar:
            while True:
                if self._validation_is_due():
                    bar.status = self._validate(stop_if_asked)
                    callback(log.history)
                if log.history and self.spent == 1:
                    return
                stop_if_asked()
                self.step()
                bar.advance(self.spent - bar.done)
                overdue = self.dist.any(time.monotonic() - saved_at > recipe.checkpoint_seconds)
                if overdue or log.step % recipe.checkpoint_steps == 0:
                    self._save()
                    saved_at = time.monotonic()

    def _save(self) -> None:
        if self._checkpoint:
            self.dist.on_main(partial(write_checkpoint, self._checkpoint, self.state.content()))

    def step(self) -> None:
        started = working_seconds()
        state, log, recipe = self.state, self.state.log, self.recipe
        if not self.predictor.training:
            self.predictor.train()
        # Key 0 initialised the weights. Each process has its own dropout, and the hook draws the same in all.
        reseed(self.device, self.seed, log.step + 1, *([self.dist.rank] if self.dist.rank else []))
        self._gradients.add_up(self._next_batches(self._request(log.step)))
        if self.dist.world_size > 1 and state.hook.draws:
            reseed(self.device, self.seed, log.step + 1, self.dist.world_size)
        if recipe.clip is not None:
            clip_gradients(state.parameters, recipe.clip)
        state.hook.before_update(state.parameters, log.step)
        steps = self.budget.expected_steps(log.step, self.spent)
        rate = learning_rate(recipe, log.step, [entry.result.loss for entry in log.history], steps)
        set_rate(state.optimizer, rate)
        state.optimizer.step()
        for parameter in state.parameters:  # `zero_grad` takes several times as long
            parameter.grad = None
        state.average.update(log.step)
        log.step += 1
        state.hook.after_step(log.step, rate)
        log.train_seconds += self._agreed(working_seconds() - started)
        if log.step % self._steps_between_loss_checks == 0 or self._validation_is_due():
            started = working_seconds()
            if not self.dist.sum(state.loss_sum).isfinite():
                raise Diverged("the training loss is not finite")
            log.train_seconds += self._agreed(working_seconds() - started)  # a GPU may only now have caught up

    def _agreed(self, seconds: float) -> float:
        """Processes that train by the clock must all read the same time."""
        if self.budget.by_the_clock and self.dist.world_size > 1:
            return self.dist.sum(torch.tensor(seconds, dtype=torch.float64)).item() / self.dist.world_size
        return seconds

    def _request(self, step: int) -> BatchRequest:
        # Rounded, so that the next request can mostly be guessed and its batches made ahead.
        progress = round(self.spent, 2) if self.eases_in else 1.0
        return BatchRequest(self.seed, step, self.recipe.batch_size, self.state.hook.stage, progress)

    def _validate(self, stop_if_asked: Callable[[], None]) -> str:
        started = time.perf_counter()
        state, log = self.state, self.state.log
        steps = log.step - (log.history[-1].step if log.history else 0)
        with state.average.applied():
            recent = range(max(0, log.step - CALIBRATION_STEPS), log.step)
            batches = (batch for step in recent for batch in self.task.train_batches(self._request(step)))
            recalibrate_batch_norm(self.predictor, batches, self.device)
            validator = replace(self.evaluator, task=self.task.sampled("valid", self.recipe.valid_limit))
            result = validator.score("valid", self.recipe.valid_limit, stop_if_asked, with_sampling=False)
            train_loss = self.dist.sum(state.loss_sum).item() / steps if steps else None
            entry = Validation(
                step=log.step, train_loss=train_loss, result=result, stage=state.hook.stage, progress=self.spent
            )
            if log.selected is None or self._rank(entry) < self._rank(log.selected):
                log.selected = entry
                state.selected_weights = {k: v.detach().clone() for k, v in self.predictor.state_dict().items()}
        log.history.append(entry)
        state.loss_sum.zero_()
        log.eval_seconds += time.perf_counter() - started
        metric = self.task.metrics[0].name
        return f"valid {metric} {result.metrics[metric]:.4g}, loss {result.loss:.3g}"

    def _rank(self, entry: Validation) -> tuple[float, float]:
        """Lower is better."""
        metric = self.task.metrics[0]
        value = entry.result.metrics[metric.name]
        # On examples that it cannot solve, a model has its lowest loss before it has learnt anything.
        tie = -entry.step if self.task.validates_beyond_training and entry.result.at_chance else entry.result.loss
        return -value if metric.higher_is_better else value, tie
