"""Where the loss on running text comes from: by position in the window, and on the tokens that need recall.

Both are taken from the pass that scores the split. Positions that it lacks come from a sample of longer windows. Their
tokens are scored in both ways, so the estimate there is the split's score plus the gain on the sample, and hardly
depends on whether the sample was easy.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any

import numpy as np
from jaxtyping import Bool, Float64, Int64
from numpy import ndarray

from seqarena.core.batch import Batch, Scored
from seqarena.metrics.by_part import ByUnit, PartTotals, ratio, summands, value_and_deviations
from seqarena.metrics.language import NLL
from seqarena.metrics.ratios import Ratio
from seqarena.metrics.references import finite
from seqarena.metrics.sampling_error import interval_on_set
from seqarena.runs.breakdown import OTHER, RECALL, positions_set
from seqarena.runs.result import Result, Sampling
from seqarena.tasks.base import in_order, spread_over
from seqarena.tasks.text.fields import LanguageConfig
from seqarena.tasks.text.language_modelling import LanguageModelling
from seqarena.tasks.text.recall import common_pairs, need_recall
from seqarena.tasks.text.windows import Cut

_TIMES_LONGER = (4, 2, 1)
_SAMPLED = 16  # one long window in so many
_FEWEST_WINDOWS, _ENOUGH_WINDOWS = 8, 16
_FEWEST_RECALL_TOKENS = 100
_AT_ONCE = 1 << 18  # tokens

Ratios = Sequence[Float64[ndarray, " sample"]]


class Breakdown:
    """The model was trained on windows of `trained` tokens, and takes at most `longest`."""

    def __init__(
        self, task: LanguageModelling, split: str, limit: int | None, trained: int, longest: float, with_recall: bool
    ) -> None:
        self._task, self._split, self._size = task, split, task.scored_size(split, limit)
        self._units = task.units(split, limit)
        self._metrics = [metric for metric in (task.metrics[0], NLL) if isinstance(metric, Ratio)]
        self._covered = 0 if task.carried else task.settings.window
        """The positions that the split's own pass has."""
        self.length, self._starts = self._long_windows(trained, longest)
        ends = {2**power for power in range((trained - 1).bit_length())} | {trained << power for power in range(20)}
        self._ends = np.array(sorted({end for end in ends if end < self.length} | {self._covered, self.length} - {0}))
        """The last position of each range, counted from 1."""
        self._recall = self._recall_tokens(limit) if with_recall else np.zeros(self._size, bool)
        self._totals = [PartTotals(len(self._metrics), max(2, len(self._ends))) for _ in range(5)]
        self._by_kind, self._trivial, self._by_position, self._long, self._as_usual = self._totals

    def _long_windows(self, trained: int, longest: float) -> tuple[int, Int64[ndarray, " window"]]:
        """Their length and their starts. None spans two documents."""
        assert isinstance(self._task.settings, LanguageConfig)
        documents = self._task.stream(self._split).documents
        bounds = np.r_[0, [] if documents is None else documents[documents < self._size], self._size].astype(np.int64)
        for length in (times * trained for times in _TIMES_LONGER if self._covered < times * trained <= longest):
            fit = np.diff(bounds) // length
            total = int(fit.sum())
            count = min(self._task.settings.context_probes, total, max(total // _SAMPLED, _ENOUGH_WINDOWS))
            if count and total >= _FEWEST_WINDOWS:
                chosen, before = spread_over(total, count), np.cumsum(fit) - fit
                document = np.searchsorted(before, chosen, "right") - 1
                return length, bounds[document] + (chosen - before[document]) * length
        return self._covered, np.zeros(0, np.int64)

    def _recall_tokens(self, limit: int | None) -> Bool[ndarray, " place"]:
        """They are the same for a model that carries its state, and so has no windows of its own."""
        task, size, found = copy(self._task), self._task.lexicon.size, np.zeros(self._size, bool)
        task.carried, common = False, common_pairs(task.stream("train").ids, size)
        for batch in task.eval_batches(self._split, max(1, _AT_ONCE // task.settings.window), limit):
            found[batch.ids] = need_recall(batch, common, size)
        return found

    def whole_windows(self, batch: Batch) -> tuple[Batch, Bool[ndarray, " target"] | None]:
        """With targets where its windows overlap those before, and then which targets are the batch's own."""
        assert batch.scored is not None
        if batch.continues is not None or batch.scored[:, 0].all():
            return batch, None
        (rows, positions), offsets = batch.places, np.arange(batch.inputs.shape[1])
        starts, ends = np.zeros((2, len(batch.inputs)), np.int64)
        starts[rows], ends[rows] = batch.ids_after(0) - positions, positions + 1
        scored = offsets < ends[:, None]
        cut = Cut(np.where(scored, starts[:, None] + offsets, 0), scored, batch.lengths)
        return self._task.scored_batch(self._split, cut), batch.scored[scored]

    def add(self, own: Scored, whole: Scored) -> None:
        """A batch of the split, and the same as `whole_windows` gave it."""
        places, values = own.batch.ids_after(0), summands(self._metrics, own)
        units, kinds = self._units.of(places), self._recall[places].astype(np.int64)
        self._by_kind.add(values, kinds, units)
        self._trivial.add(summands(self._metrics, self._task.baseline_scores(own.batch)), kinds, units)
        if self._covered:
            self._add_by_position(self._by_position, whole, whole.batch.places[1])
        if len(self._starts) and (sampled := (offsets := self._offsets(places)) < self.length).any():
            self._as_usual.add(values[..., sampled], np.searchsorted(self._ends, offsets[sampled] + 1), units[sampled])

    def _offsets(self, places: Int64[ndarray, " target"]) -> Int64[ndarray, " target"]:
        """From the start of the last long window."""
        return places - np.r_[-self.length, self._starts][np.searchsorted(self._starts, places, "right")]

    def _add_by_position(self, totals: PartTotals, scored: Scored, offsets: Int64[ndarray, " target"]) -> None:
        units = self._units.of(scored.batch.ids_after(0))
        totals.add(summands(self._metrics, scored), np.searchsorted(self._ends, offsets + 1), units)

    def long_windows(self, batch_size: int) -> list[Iterator[Batch]]:
        """Groups of them. Each is one batch, or with a carried state several that follow one another."""
        task = self._task
        piece, skipped = (task.stride, 0) if task.carried else (self.length, self._covered)

        def batches(starts: Int64[ndarray, " batch"]) -> Iterator[Batch]:
            for offsets in in_order(self.length, piece, None):
                places = starts[:, None] + offsets
                continues = np.full(len(starts), offsets[0] > 0) if task.carried else None
                cut = Cut(places, np.tile(offsets >= skipped, (len(starts), 1)), None, continues)
                yield task.scored_batch(self._split, cut)

        rows = max(1, batch_size * task.settings.window // piece)
        return [batches(self._starts[group]) for group in in_order(len(self._starts), rows, None)]

    def add_long(self, scored: Scored) -> None:
        self._add_by_position(self._long, scored, self._offsets(scored.batch.ids_after(0)))

    def gather(self, gather: Callable[[Any], list[Any]]) -> None:
        """Hold the totals of every process, for the units that the split has."""
        for totals in self._totals:
            totals.gather(gather)
        present = (self._by_kind[0] + self._by_kind[1])[-1, 1] > 0
        for totals in self._totals:
            totals.keep(present)

    def results(self, split: Result, with_long: bool) -> dict[str, Result | None]:
        """By the names of their sets; None where the score is not finite. `split` is the whole one's."""
        found, whole = {}, self._by_kind[0] + self._by_kind[1]
        for name, kind in ((RECALL, 1), (OTHER, 0)) if _count(self._by_kind[1]) >= _FEWEST_RECALL_TOKENS else ():
            own, trivial = self._by_kind[kind], map(ratio, self._trivial[kind])
            baseline = {
                m.name: value_and_deviations(m, each)[0] for m, each in zip(self._metrics, trivial, strict=True)
            }
            found[name] = self._result(split.updated(baseline=finite(baseline)), own, list(map(ratio, own)), kept=2)
        for part, (before, last) in enumerate(zip([0, *self._ends.tolist()], self._ends.tolist(), strict=False)):
            own, name = (
                (self._by_position if last <= self._covered else self._long)[part],
                positions_set(before + 1, last),
            )
            if not own[:, 1].any(axis=1).all():  # a document may be shorter, and a first token need not begin a word
                continue
            if last <= self._covered:
                found[name] = self._result(split.updated(baseline={}), own, list(map(ratio, own)))
            elif with_long:
                ratios = [
                    ratio(a) + ratio(b) - ratio(c) for a, b, c in zip(whole, own, self._as_usual[part], strict=True)
                ]
                found[name] = self._result(split.updated(baseline={}, partial=True), own, ratios)
        return {f"{self._split}/{name}": result for name, result in found.items()}

    def _result(self, like: Result, totals: ByUnit, ratios: Ratios, kept: int = 1) -> Result | None:
        """It is at chance if the whole is: on rare pairs, a sound model may lose to the tokens' frequencies."""
        found = {m.name: value_and_deviations(m, each) for m, each in zip(self._metrics, ratios, strict=True)}
        if not all(math.isfinite(value) for value, _ in found.values()):
            return None
        return like.updated(
            count=_count(totals),
            metrics={name: value for name, (value, _) in found.items()},
            intervals={name: bounds for name, each in found.items() if (bounds := interval_on_set(*each))},
            loss=found[NLL.name][0],
            sampling=Sampling.of(self._units, {name: each for name, (_, each) in list(found.items())[:kept]}),
        )


def _count(totals: ByUnit) -> int:
    return round(totals[-1, 1].sum())
