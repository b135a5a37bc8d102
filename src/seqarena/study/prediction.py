"""A trained model's answer to a user's own input, and continuations generated one element at a time."""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Shaped
from numpy import ndarray

from seqarena.core.batch import Batch
from seqarena.core.console import progress
from seqarena.core.errors import InputError
from seqarena.core.predictor import Query, State
from seqarena.core.prompting import Answerable, Continuable
from seqarena.study.rescoring import Trained


class Reader:
    """Feeds a growing sequence to a model: by carried state if it has one, and otherwise by a sliding window."""

    def __init__(self, trained: Trained) -> None:
        self.predictor = trained.predictor()
        self.device = trained.device
        self.stateful = trained.plan.architecture.stateful
        signature = trained.plan.task.signature
        self.window = signature.max_length if signature.next_step else None
        self.state: State | None = None
        self.seen: Shaped[ndarray, "length ..."] | None = None

    @torch.no_grad()
    def feed(self, inputs: Shaped[ndarray, "length ..."], read: int = 1) -> Float[ndarray, "read size"]:
        if not self.stateful:
            inputs = inputs if self.seen is None else np.concatenate([self.seen, inputs])
            inputs = self.seen = inputs[-self.window :] if self.window else inputs
        scored = np.arange(len(inputs)) >= len(inputs) - read
        features = self.predictor(Query.of(Batch(inputs[None], np.empty(0), scored[None]), self.device), self.state)
        self.state = features.state
        return self.predictor.head(features.hidden).cpu().double().numpy()


def predict(trained: Trained, text: str, count: int, temperature: float, seed: int) -> dict[str, Any]:
    task, name = trained.plan.task, trained.plan.task_name
    if not isinstance(task, Answerable):
        raise InputError(f"The task {name} takes no typed input. Score the run with seqarena eval.")
    if count and not isinstance(task, Continuable):
        raise InputError(
            f"--continue needs a task that predicts the next element, which {name} does not. Leave it out."
        )
    prompt, reader = task.prompt(text), Reader(trained)
    outputs = reader.feed(prompt.inputs, prompt.read)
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
