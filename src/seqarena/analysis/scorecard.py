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
from seqarena.analysis.formatting import MISSING, format_score, join_names
from seqarena.analysis.results_table import ResultsTable, Row, sign
from seqarena.analysis.verdicts.ranking import Ranking
from seqarena.analysis.verdicts.standings import Standing, standings
from seqarena.metrics.ranks import average_ranks
from seqarena.presets.arena import ARENA_TASKS, CONTROL, ArenaTask
from seqarena.runs.result import Result

SOLVED = 0.9
"""The accuracy from which a run has solved a probe."""
_LEAST_GAIN = 0.1  # of the way from the control to a perfect score

Level = Literal["solved", "solved on some seeds", "partly learnt", "not learnt", "unfinished"]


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
        return {place.row.label: place for place in standings(self.ranking)}

    @cached_property
    def means(self) -> dict[str, float]:
        """Of the models whose every run has a score. A diverged run counts as the report counts it."""
        rows = (row for row in self.table.rows if not row.crashed)
        return {row.label: found.mean for row in rows if (found := row.estimate(self.table.metric))}

    def row(self, label: str) -> Row:
        return self.standings[label].row

    def progress(self, label: str) -> float:
        """From 0 to 1: on a probe from the trivial answer to a perfect one, and on text from the worst to the best."""
        if self.task.is_probe:
            low, high = self.table.results[0].baseline[self.table.metric], 1.0
        else:
            low, *_, high = sorted([*self.means.values()] * 2, key=lambda mean: sign(self.table.first) * mean)
        return float(np.clip((self.means[label] - low) / (high - low), 0, 1)) if high != low else 0.0

    def cell(self, label: str) -> str:
        if label not in self.means:
            return MISSING
        return f"{self.means[label]:.0%}" if self.task.is_probe else f"{self.means[label]:.2f}"

    def level(self, label: str) -> Level:
        """On a probe."""
        row = self.row(label)
        if label not in self.means:
            return "unfinished"
        if any(solved := [score >= SOLVED for score in row.sample.scores.values()]):
            return "solved" if all(solved) else "solved on some seeds"
        return "partly learnt" if any(map(self._shows_learning, row.results.values())) else "not learnt"

    def extent(self, label: str) -> str:
        """A mean near chance would not say why the layer is said to learn."""
        learns = [self._shows_learning(result) for result in self.row(label).results.values()]
        return self.cell(label) if all(learns) else f"on {sum(learns)} of {len(learns)} seeds"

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
    """By each task's means, however small the gap, the best first. A model without a score there comes last."""
    scores = [
        [-sign(column.table.first) * column.means[label] if label in column.means else np.inf for label in labels]
        for column in columns
    ]
    ranks = np.mean([average_ranks(np.array(each)) for each in scores], axis=0)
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
    def nearest(self) -> str | None:
        """The baseline whose scores differ least from the layer's."""
        scored = [column for column in self.columns if self.label in column.means]
        rivals = [label for label in self.mean_ranks if label != self.label and all(label in c.means for c in scored)]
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
            "unfinished": "did not finish {}",
        }
        probes, parts = [column for column in self.columns if column.task.is_probe], []
        for level, phrase in phrases.items():
            some = [column for column in probes if column.level(self.label) == level]
            scored, conjunction = level == "partly learnt", "or" if level in ("not learnt", "unfinished") else "and"
            if names := [each.task.ability + f" ({each.extent(self.label)})" * scored for each in some]:
                parts.append(phrase.format(join_names(names, conjunction=conjunction)))
        return f"In the arena's budget, {self.label} {'; '.join(parts)}." if parts else None

    def _on_text(self) -> str | None:
        if (text := next((column for column in self.columns if not column.task.is_probe), None)) is None:
            return None
        if self.label not in text.means:
            return "It did not finish on real text."
        ranks = text.standings[self.label].ranks
        place = f", for rank {text.standings[self.label].rank} of {len(text.standings)}" if ranks else ""
        return f"On real text it needs {text.cell(self.label)} bits a character{place}."

    def _company(self) -> str | None:
        if (nearest := self.nearest) is None:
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
        return (
            f"By mean rank, which is no test, it takes place {len(ahead) + 1} of {len(others) + 1}, "
            f"{join_names(beside)}. Its scores are most like those of {nearest}."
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
        claim = f"{column.task.ability.capitalize()} ({where}): {table.metric} {format_score(place.row, table.metric)}"
        return f"{claim}{rank}.", said or "Too few finished seeds for a verdict."

    @property
    def cautions(self) -> list[str]:
        found = list(self.remarks)
        for column in self.columns:
            unequal = (each.text for each in audit.findings(column.table.rows) if not each.fair)
            found += [f"On {column.task.name}: {text}" for text in unequal]
            if failed := [record for record in column.row(self.label).records if record.status != "done"]:
                found.append(
                    f"On {column.task.name}, {len(failed)} of its runs did not finish: {failed[0].message.rstrip('.')}."
                )
        return found
