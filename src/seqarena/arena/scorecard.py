"""One layer's place among the arena's baselines, in a few sentences. It adds no test to the report's own verdicts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal

import numpy as np

from seqarena.analysis.analysis import Analysis
from seqarena.analysis.fairness import audit
from seqarena.analysis.formatting import MISSING, about_marks, format_score, join_names, marks, no_score
from seqarena.analysis.results_table import ResultsTable
from seqarena.analysis.row import Row
from seqarena.analysis.verdicts.ranking import Ranking
from seqarena.analysis.verdicts.standings import Standing
from seqarena.arena.tasks import ARENA_TASKS, CONTROL, ArenaTask
from seqarena.metrics.ranks import average_ranks
from seqarena.runs.result import Result

SOLVED = 0.9
"""The accuracy from which a run has solved a probe."""
_LEAST_GAIN = 0.1  # of the way from the control to a perfect score

Level = Literal["solved", "solved on some seeds", "partly learnt", "not learnt", "diverged", "unfinished"]


@dataclass(frozen=True)
class Column:
    """One task, on the set that the arena ranks by."""

    task: ArenaTask
    ranking: Ranking

    @property
    def table(self) -> ResultsTable:
        return self.ranking.table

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

    def is_bold(self, label: str) -> bool:
        return label in self.standings and self.standings[label].top

    def diverged(self, label: str) -> bool:
        """On every seed."""
        return label in self.standings and len(self.row(label).diverged) == len(self.row(label).records)

    def ranks(self, labels: Sequence[str]) -> bool:
        """Whether it can place them all. Divergence is a result, and comes last; a failure is none."""
        return all(label in self.means or self.diverged(label) for label in labels)

    def places(self, labels: Sequence[str]) -> list[float]:
        """By their means, however small the gap. Only noise orders those that do not learn a probe, so they tie."""
        scores = {label: -self.table.first.scoring.sign * mean for label, mean in self.means.items()}
        if unlearnt := [label for label in scores if self.task.is_probe and self.level(label) == "not learnt"]:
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
        return f"{self.means[label]:.0%}" if self.task.is_probe else f"{self.means[label]:.2f}"

    def level(self, label: str) -> Level:
        """On a probe, or of a model without a score."""
        row = self.row(label)
        if label not in self.means:
            return "diverged" if self.diverged(label) else "unfinished"
        if any(solved := [score >= SOLVED for score in row.sample.scores.values()]):
            return "solved" if all(solved) else "solved on some seeds"
        return "partly learnt" if any(map(self._shows_learning, row.results.values())) else "not learnt"

    def extent(self, label: str) -> str:
        """A mean near chance would not say why the layer is said to learn."""
        learns = [self._shows_learning(result) for result in self.row(label).results.values()]
        seeds = len(self.row(label).records)
        return self.score(label) if sum(learns) == seeds else f"on {sum(learns)} of {seeds} seeds"

    def _shows_learning(self, result: Result) -> bool:
        """The stack alone beats the trivial answer on some probes, and on a small set so does a lucky guess."""
        floor = max(result.baseline[self.table.metric], self.means.get(CONTROL, 0.0))
        noise = math.sqrt(2 * floor * (1 - floor) / result.count)  # of the difference between two guesses
        return result.metrics[self.table.metric] - floor > max(_LEAST_GAIN * (1 - floor), 2.5 * noise)


def columns_of(analysis: Analysis) -> list[Column]:
    columns = []
    for task in ARENA_TASKS.values():
        if rankings := [ranking for ranking in analysis.rankings if ranking.table.task == task.name]:
            columns.append(Column(task, rankings[1 if task.beyond_training and len(rankings) > 1 else 0]))
    return columns


def mean_ranks(columns: Sequence[Column], labels: Sequence[str]) -> dict[str, float]:
    """The best first. Empty if no task ranks them all."""
    if not (ranked := [column.places(labels) for column in columns if column.ranks(labels)]):
        return {}
    ranks = np.mean(ranked, axis=0)
    return dict(sorted(zip(labels, ranks.tolist(), strict=True), key=lambda item: item[1]))


@dataclass(frozen=True)
class Scorecard:
    analysis: Analysis
    label: str
    remarks: Sequence[str] = ()
    """What the records cannot say, such as a task that was left out."""

    @cached_property
    def columns(self) -> list[Column]:
        return columns_of(self.analysis)

    @cached_property
    def mean_ranks(self) -> dict[str, float]:
        return mean_ranks(self.columns, self.analysis.labels)

    @property
    def labels(self) -> list[str]:
        """As the grid lists them."""
        return list(self.mean_ranks or self.analysis.labels)

    @property
    def nearest(self) -> str | None:
        """The baseline whose scores differ least from the layer's, on the tasks where none of its seeds was lost."""
        scored = [c for c in self.columns if self.label in c.means and not c.row(self.label).mishap]
        rivals = [label for label in self.labels if label != self.label and all(label in c.means for c in scored)]
        if len(scored) < 2 or not rivals:
            return None
        return min(rivals, key=lambda label: fmean(abs(c.progress(label) - c.progress(self.label)) for c in scored))

    @property
    def sentences(self) -> list[str]:
        return [*filter(None, [self._abilities(), self._on_text(), self._company()])]

    def _abilities(self) -> str | None:
        phrases: dict[Level, str] = {
            "solved": "solves {}",
            "solved on some seeds": "solves {} on some seeds only",
            "partly learnt": "partly learns {}",
            "not learnt": "does not learn {}",
            "diverged": "diverged on {}",
            "unfinished": "did not finish {}",
        }
        probes, parts = [column for column in self.columns if column.task.is_probe], []
        for level, phrase in phrases.items():
            some = [column for column in probes if column.level(self.label) == level]
            conjunction = "or" if level in ("not learnt", "unfinished") else "and"
            if names := [self._ability(each, level) for each in some]:
                parts.append(phrase.format(join_names(names, conjunction=conjunction)))
        return f"In the arena's budget, {self.label} {'; '.join(parts)}." if parts else None

    def _ability(self, column: Column, level: Level) -> str:
        details = [column.extent(self.label)] if level == "partly learnt" else []
        if self.label in column.means and (mishap := column.row(self.label).mishap):
            details.append(mishap)
        return column.task.ability + f" ({'; '.join(details)})" * bool(details)

    def _on_text(self) -> str | None:
        if (text := next((column for column in self.columns if not column.task.is_probe), None)) is None:
            return None
        row = text.row(self.label)
        if row.mishap and self.label in text.means:
            others = fmean(result.metrics[text.table.metric] for result in row.results.values())
            return f"On real text it {row.mishap}, and on the others needs {others:.2f} bits a character."
        if self.label not in text.means:
            return f"On real text it {row.mishap or 'did not finish'}."
        ranks = text.standings[self.label].ranks
        ranked = sum(bool(each.ranks) for each in text.standings.values())
        place = f", for rank {text.standings[self.label].rank} of {ranked}" if ranks else ""
        return f"On real text it needs {text.cell(self.label)} bits a character{place}."

    def _company(self) -> str | None:
        if (nearest := self.nearest) is None or not self.mean_ranks:
            return None
        own, others = self.mean_ranks[self.label], [label for label in self.mean_ranks if label != self.label]
        ahead = [label for label in others if self.mean_ranks[label] < own]
        level = [label for label in others if self.mean_ranks[label] == own]
        behind = [label for label in others if self.mean_ranks[label] > own]
        beside = [
            *(f"behind {label}" for label in ahead[-1:]),
            *(f"level with {label}" for label in level),
            *(f"ahead of {label}" for label in behind[:1]),
        ]
        unranked = [column.task.name for column in self.columns if not column.ranks(self.labels)]
        diverged = [c.task.name for c in self.columns if c.row(self.label).diverged and c.task.name not in unranked]
        terms = f" and leaves out {join_names(unranked)}" * bool(unranked)
        terms += f" and counts its divergence on {join_names(diverged)}" * bool(diverged)
        scores = "Its other scores" if any(c.row(self.label).mishap for c in self.columns) else "Its scores"
        return (
            f"By mean rank, which is no test{terms}, it takes place {len(ahead) + 1} of {len(others) + 1}, "
            f"{join_names(beside)}. {scores} are most like those of {nearest}."
        )

    def on_task(self, column: Column) -> tuple[str, str]:
        """Its score, and the verdicts against the baselines."""
        place, table = column.standings[self.label], column.table
        where = table.task + f" at {table.set_name.partition('/')[2]}" * ("/" in table.set_name)
        rank = f", rank {place.rank}" * bool(place.ranks)
        verdicts = {
            "Worse than": place.worse_than, "Better than": place.better_than, "Undecided against": place.tied_with,
            "Not comparable with": place.not_comparable_with,
        }  # fmt: skip
        said = " ".join(f"{words} {join_names(labels, 10)}." for words, labels in verdicts.items() if labels)
        heading, mishap = f"{column.task.ability.capitalize()} ({where})", place.row.mishap
        if self.label not in column.means:
            return f"{heading}: {no_score(place.row)}.", f"It {mishap or 'did not finish'}."
        said = (said or "Too few finished seeds for a verdict.") + f" It {mishap}." * bool(mishap)
        return f"{heading}: {table.metric} {format_score(place.row, table.metric)}{rank}.", said

    @property
    def cautions(self) -> list[str]:
        found = list(self.remarks)
        for column in self.columns:
            unequal = (each.text for each in audit.findings(column.table.rows) if not each.fair)
            found += [f"On {column.task.name}: {text}" for text in unequal]
            for row in (row for row in column.table.rows_as_entered if row.mishap):
                diverged = (record for record in row.records if record.status == "diverged" and record.message)
                advice = next((f" Seed {record.spec.seed}: {record.message}." for record in diverged), "")
                found.append(f"On {column.task.name}, {row.label} {row.mishap}.{advice}")
        return found + about_marks([row for c in self.columns for row in c.table.rows if row.label in c.means])
