"""Scores and generates the continuations of many contexts, in batches, within a model's window."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int64
from torch import Tensor

from seqarena.core.batch import Batch, pad_rows
from seqarena.core.model import ModelInput
from seqarena.study.trained.language_model import LanguageModel
from seqarena.training.runtime.devices import computing_on
from seqarena.utils.console import progress
from seqarena.utils.transfer import to_device

Ids = Sequence[int]


@dataclass(frozen=True)
class Sampler:
    """At temperature 0, it takes the likeliest token."""

    temperature: float = 0.0
    top_k: int | None = None
    top_p: float | None = None

    def __call__(
        self, logits: Float[Tensor, "batch vocabulary"], generator: torch.Generator
    ) -> Int64[Tensor, " batch"]:
        if not self.temperature:
            return logits.argmax(-1)
        ranked, tokens = (each[:, : self.top_k or None] for each in logits.cpu().sort(descending=True))
        chances = (ranked / self.temperature).softmax(-1)
        if self.top_p is not None:
            chances[:, 1:] *= chances.cumsum(-1)[:, :-1] < self.top_p
        return tokens.gather(1, torch.multinomial(chances, 1, generator=generator))[:, 0]


@dataclass(frozen=True)
class Continuations:
    model: LanguageModel
    window: int
    batch_size: int

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    @torch.no_grad()
    def score(self, pairs: Sequence[tuple[Ids, Ids]]) -> list[tuple[float, bool]]:
        """For each context and continuation: the latter's log-probability, and whether it is the greedy one."""
        rows = [(number, *row) for number, pair in enumerate(pairs) for row in self._rows(*pair)]
        rows.sort(key=lambda row: -len(row[1]))  # for little padding, and so that memory runs out at once or never
        nats, misses, head = np.zeros(len(pairs)), np.zeros(len(pairs)), self.model.predictor.head
        with computing_on(self.device), progress("scoring", len(rows)) as bar:
            for start in range(0, len(rows), self.batch_size):
                numbers, ids, counts = zip(*rows[start : start + self.batch_size], strict=True)
                batch = Batch.of_endings([np.array(each, np.int64) for each in ids], counts)
                hidden = self.model.hidden(ModelInput.of(batch, self.device))
                targets, owners = to_device(batch.targets, self.device), np.repeat(numbers, counts)
                np.add.at(nats, owners, head.loss(hidden, targets).cpu().double().numpy())
                np.add.at(misses, owners, (head.answer(hidden) != targets).cpu().numpy())
                bar.advance(len(ids))
        return list(zip((-nats).tolist(), (misses == 0).tolist(), strict=True))

    def _rows(self, context: Ids, continuation: Ids) -> Iterator[tuple[Ids, int]]:
        """Ids that fit the window, and how many of the last are scored. A longer continuation goes by half windows."""
        ids = [*context, *continuation]
        stride = self.window if len(continuation) <= self.window else max(1, self.window // 2)
        for start in range(len(context), len(ids), stride):
            end = min(start + stride, len(ids))
            yield ids[max(0, end - self.window - 1) : end], end - start

    @torch.no_grad()
    def generate(
        self, contexts: Sequence[Ids], most: int, is_done: Callable[[Ids], bool], sampler: Sampler
    ) -> list[list[int]]:
        """Up to `most` tokens after each context. A row that is done gives its place in the batch to the next."""
        new: list[list[int]] = [[] for _ in contexts]
        waiting = sorted(range(len(contexts)), key=lambda number: -len(contexts[number])) if most > 0 else []
        generator = torch.Generator().manual_seed(int(torch.randint(2**62, ())))
        with computing_on(self.device), progress("generating", len(waiting)) as bar:
            while active := waiting[: self.batch_size]:
                rows = [np.array([*contexts[each][-self.window :], *new[each]][-self.window :]) for each in active]
                inputs, lengths = pad_rows(rows)
                hidden = self.model.hidden(ModelInput.of(Batch(inputs, np.empty(0), lengths=lengths), self.device))
                for each, token in zip(
                    active, sampler(self.model.predictor.head(hidden), generator).tolist(), strict=True
                ):
                    new[each].append(token)
                going = [each for each in active if len(new[each]) < most and not is_done(new[each])]
                waiting[: len(active)] = going
                bar.advance(len(active) - len(going))
        return new
