"""A trained model's answer to a user's own input, and continuations generated one element at a time."""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Shaped
from numpy import ndarray

from seqarena.core.batch import Batch
from seqarena.core.model import ModelInput, State
from seqarena.core.prompting import Answerable, Continuable
from seqarena.examine.checks.carrying import stepping_fault
from seqarena.examine.checks.preflight import check_after_training
from seqarena.study.trained.evaluation import Trained
from seqarena.utils.console import progress, warn
from seqarena.utils.errors import InputError


class _Decoder:
    """Feeds a growing sequence to a model: by steps where it can, and otherwise by a sliding window."""

    def __init__(self, trained: Trained) -> None:
        self.predictor = trained.predictor()
        self.device = trained.device
        check_after_training(self.predictor, trained.plan.architecture, trained.plan.task, self.device)
        signature, reach = trained.plan.task.signature, self.predictor.receptive_field
        self.steps = self.predictor.steps and signature.next_step
        if self.steps and trained.plan.architecture.is_plugin and trained.plan.architecture.may_carry:  # noqa: SIM102
            if fault := stepping_fault(self.predictor, trained.plan.signature, self.device):
                warn(f"The layer's step is not used, since {fault}.")
                self.steps = False
        # A model that was trained on windows is never shown more than one, which it would not know how to use.
        carried = trained.plan.carries or (trained.plan.architecture.stateful and not trained.plan.task.context())
        unbounded = self.steps and (carried or (reach and reach <= signature.max_length))
        self.window = signature.max_length if signature.next_step and not unbounded else None
        self.state: State | None = None
        self.seen: Shaped[ndarray, "length ..."] | None = None

    @torch.no_grad()
    def feed(
        self, inputs: Shaped[ndarray, "length ..."], read: int = 1, segments: ndarray | None = None
    ) -> Float[ndarray, "read size"]:
        # Without a window, the state holds all that is needed.
        seen = inputs if self.seen is None or not self.window else np.concatenate([self.seen, inputs])
        self.steps = self.steps and len(seen) <= (self.window or len(seen))
        self.seen = seen[-self.window :] if self.window else seen
        if self.steps:
            features = self.predictor.step(self._query(inputs, read), self.state)
            self.state = features.state
        else:
            features = self.predictor(self._query(self.seen, read, segments))
        return self.predictor.head(features.hidden).cpu().double().numpy()

    def _query(self, inputs: Shaped[ndarray, "length ..."], read: int, segments: ndarray | None = None) -> ModelInput:
        scored = np.arange(len(inputs)) >= len(inputs) - read
        segments = None if segments is None else segments[None]
        return ModelInput.of(Batch(inputs[None], np.empty(0), scored[None], segments=segments), self.device)


def predict(trained: Trained, text: str, count: int, temperature: float, seed: int) -> dict[str, Any]:
    task, name = trained.plan.task, trained.plan.task_name
    if not isinstance(task, Answerable):
        raise InputError(f"The task {name} takes no typed input. Score the run with seqarena eval.")
    if count and not isinstance(task, Continuable):
        raise InputError(
            f"--continue needs a task that predicts the next element, which {name} does not. Leave it out."
        )
    prompt, reader = task.prompt(text), _Decoder(trained)
    outputs = reader.feed(prompt.inputs, prompt.read, prompt.segments)
    document = {"input": text, **task.reply(outputs), "expected": prompt.expected, "note": prompt.note}
    if count and isinstance(task, Continuable):
        generator, elements = np.random.default_rng(seed), []
        with progress("generating", count) as bar:
            while True:
                elements.append(task.draw(outputs[-1], temperature, generator))
                bar.advance()
                if len(elements) == count:
                    break
                outputs = reader.feed(elements[-1][None])
        document["continuation"] = task.spell(np.stack(elements))
    return document
