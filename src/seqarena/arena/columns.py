"""Each task of the arena as a column of scores, and on a probe of capacities. It adds no test to the report's own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from statistics import fmean, median_low
from typing import Literal

import numpy as np

from seqarena.analysis.analysis import Analysis
from seqarena.analysis.eval_sets import graded_sets
from seqarena.analysis.fairness.facts import state_size
from seqarena.analysis.formatting import MISSING, marks, no_score
from seqarena.analysis.results_table import ResultsTable
from seqarena.analysis.row import Row
from seqarena.analysis.verdicts.ranking import Ranking
from seqarena.analysis.verdicts.standings import Standing
from seqarena.arena.tasks import ARENA_TASKS, CONTROL, ArenaTask
from seqarena.metrics.ranks import average_ranks
from seqarena.runs.breakdown import RECALL
from seqarena.runs.result import Result

SOLVED = 0.9
"""The accuracy from which a run solves a rung."""
_LEAST_GAIN = 0.1  # of the way from the control to a perfect score

Level = Literal[
    "solved", "solved on some seeds", "partly learnt", "not learnt yet", "not learnt", "diverged", "unfinished"
]


@dataclass(frozen=True)
class Capacity:
    rung: int
    """The highest that most seeds solve, along with all below it; 0 for none."""
    seeds: int
    """How many do."""
    of_seeds: int
    at_least: bool
    """Whether more training, or a longer ladder, might show a higher one."""

    def __str__(self) -> str:
        return "≥" * self.at_least + f"{self.rung:,}" + "*" * (self.seeds < self.of_seeds)


@dataclass(frozen=True)
class Column:
    """One task, on the set that the arena ranks by, or on the tokens of its text that need recall."""

    task: ArenaTask
    ranking: Ranking

    @property
    def table(self) -> ResultsTable:
        return self.ranking.table

    @property
    def heading(self) -> str:
        return "recall tokens" if self.table.further_set else self.task.heading

    @cached_property
    def standings(self) -> dict[str, Standing]:
        return {place.row.label: place for place in self.ranking.standings}

    @cached_property
    def means(self) -> dict[str, float]:
        """Of the models with a score and no failure. A diverged run beside others counts as the report counts it."""
        rows = (row for row in self.table.rows if row.results and not row.crashed)
        return {row.label: found.mean for row in rows if (found := row.estimate(self.table.metric))}

    def row(self, label: str) -> Row:
        return self.standings[label].row

    @cached_property
    def _ladder(self) -> tuple[str, dict[int, str]]:
        return next(iter(graded_sets(self.table).items()), ("", {})) if self.task.is_probe else ("", {})

    @property
    def unit(self) -> str:
        return self._ladder[0]

    @property
    def rung_sets(self) -> dict[int, str]:
        return self._ladder[1]

    @property
    def trained_up_to(self) -> int:
        return self.table.first.scoring.training_range.get(self.unit, 0)

    @cached_property
    def _by_rung(self) -> dict[int, dict[str, Row]]:
        return {rung: {row.label: row for row in self.table.on(name).rows} for rung, name in self.rung_sets.items()}

    def on_rungs(self, label: str) -> dict[int, Row]:
        """Up to the first on which it has no score, as when it ran out of memory there."""
        rows = ((rung, rows[label]) for rung, rows in self._by_rung.items())
        return dict(takewhile(lambda each: each[1].results and not each[1].crashed, rows))

    def capacity(self, label: str) -> Capacity | None:
        """None on text, and for a model without a score. By the mean, one seed at chance would leave it at 0."""
        if label not in self.means or not (rungs := self.on_rungs(label)):
            return None
        scores, row = {rung: own.scores() for rung, own in rungs.items()}, self.row(label)

        def reach(seed: int) -> int:
            solved = takewhile(lambda rung: scores[rung].get(seed, 0) >= SOLVED, rungs)
            return max((rung for rung in solved if rung > self._seen_by_the_stack), default=0)

        rung = median_low(reaches := list(map(reach, row.scores())))
        at_least = label != CONTROL and (row.still_improving or rung == max(rungs))
        return Capacity(rung, sum(each >= rung for each in reaches), len(reaches), at_least)

    @cached_property
    def _seen_by_the_stack(self) -> int:
        """The length that its short convolutions cover. There a layer that mixes nothing could solve a task."""
        stack = self.table.first.stack
        return 1 + stack["blocks"] * max(stack.get("short_conv", 0) - 1, 0) if stack and self.unit == "length" else 0

    @cached_property
    def state_sizes(self) -> dict[str, int]:
        """In bytes, after an example of the highest trained rung, where they are known."""
        return {row.label: size for row in self.table.rows if (size := state_size(row))}

    def still_improving(self, label: str) -> bool:
        return label in self.means and self.row(label).still_improving

    def is_bold(self, label: str) -> bool:
        return label in self.standings and self.standings[label].top

    def diverged(self, label: str) -> bool:
        """On every seed."""
        return label in self.standings and len(self.row(label).diverged) == len(self.row(label).records)

    def ranks(self, labels: Sequence[str]) -> bool:
        """Whether it can place them all. Divergence is a result, and comes last; a failure is none."""
        return all(label in self.means or self.diverged(label) for label in labels)

    def places(self, labels: Sequence[str]) -> list[float]:
        """By their means, however small the gap. Only noise orders those that do no better than the control."""
        scores = {label: -self.table.first.scoring.sign * mean for label, mean in self.means.items()}
        if unlearnt := [label for label in scores if self.task.is_probe and self.level(label).startswith("not learnt")]:
            scores |= dict.fromkeys(unlearnt, fmean(scores[label] for label in unlearnt))
        return list(average_ranks(np.array([scores.get(label, np.inf) for label in labels])))

    def progress(self, label: str) -> float:
        """From 0 to 1: on a probe from the trivial answer to a perfect one, and on text from the worst to the best."""
        if self.task.is_probe:
            low, high = self.table.results[0].baseline[self.table.metric], 1.0
        else:
            low, *_, high = sorted([*self.means.values()] * 2, key=lambda mean: self.table.first.scoring.sign * mean)
        return float(np.clip((self.means[label] - low) / (high - low), 0, 1)) if high != low else 0.0

    def cell(self, label: str) -> str:
        if label not in self.means:
            return no_score(self.row(label)) if label in self.standings else MISSING
        return self.score(label) + marks(self.row(label))

    def score(self, label: str) -> str:
        mean = self.means[label]
        if not self.task.is_probe:
            return f"{mean:.3f}"
        return f"{min(mean, 0.99) if mean < 1 else mean:.0%}"  # a near miss must not look perfect

    def level(self, label: str) -> Level:
        """On a probe, or of a model without a score. To solve one is to solve all the rungs that were trained."""
        row = self.row(label)
        if label not in self.means:
            return "diverged" if self.diverged(label) else "unfinished"
        trained = [own for rung, own in self.on_rungs(label).items() if rung <= self.trained_up_to] or [row]
        if any(solved := [all(own.scores().get(seed, 0) >= SOLVED for own in trained) for seed in row.scores()]):
            return "solved" if all(solved) else "solved on some seeds"
        if any(map(self._shows_learning, row.results.values())) or self._climbs_past_the_control(label):
            return "partly learnt"
        return "not learnt yet" if row.still_improving else "not learnt"

    def _climbs_past_the_control(self, label: str) -> bool:
        own, control = self.capacity(label), self.capacity(CONTROL)
        return own is not None and control is not None and own.rung > control.rung

    def _shows_learning(self, result: Result) -> bool:
        """The stack alone solves the lowest rungs of some probes, and on a small set a lucky guess scores too."""
        floor = max(result.baseline[self.table.metric], self.means.get(CONTROL, 0.0))
        noise = math.sqrt(2 * floor * (1 - floor) / result.count)  # of the difference between two guesses
        return result.metrics[self.table.metric] - floor > max(_LEAST_GAIN * (1 - floor), 2.5 * noise)


def columns_of(analysis: Analysis, further_set: str = "") -> list[Column]:
    """In the arena's order of tasks."""
    found = {each.table.task: each for each in analysis.rankings if each.table.further_set == further_set}
    return [Column(task, found[name]) for name, task in ARENA_TASKS.items() if name in found]


def shown_columns(analysis: Analysis) -> list[Column]:
    """The recall tokens stand beside their text, and count towards no mean rank."""
    return [*columns_of(analysis), *columns_of(analysis, RECALL)]


def mean_ranks(columns: Sequence[Column], labels: Sequence[str]) -> dict[str, float]:
    """The best first. Empty if no task ranks them all."""
    if not (ranked := [column.places(labels) for column in columns if column.ranks(labels)]):
        return {}
    ranks = np.mean(ranked, axis=0)
    return dict(sorted(zip(labels, ranks.tolist(), strict=True), key=lambda item: item[1]))
