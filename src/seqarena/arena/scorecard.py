"""What a layer can do, and its place among the arena's baselines, in a few sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from seqarena.analysis.analysis import Analysis
from seqarena.analysis.digits import BYTES, in_one_unit
from seqarena.analysis.fairness import audit
from seqarena.analysis.formatting import about_marks, format_score, join_names, no_score
from seqarena.analysis.verdicts.budget import budget_of, longer
from seqarena.analysis.verdicts.commands import compare_command
from seqarena.arena.columns import Column, Level, columns_of, mean_ranks, shown_columns
from seqarena.arena.tasks import CONTROL, RECALL_TASK

_WITHOUT_A_CAPACITY: dict[Level, str] = {
    "solved on some seeds": "solves {} on some seeds only",
    "partly learnt": "learns {} only in part",
    "not learnt yet": "has yet to learn {}",
    "not learnt": "does not learn {} in this budget",
    "diverged": "diverged on {}",
    "unfinished": "did not finish {}",
}
_RIVALS_TO_GO_ON_WITH = 2
_ALL = 100  # names


@dataclass(frozen=True)
class Scorecard:
    analysis: Analysis
    label: str
    remarks: Sequence[str] = ()
    """What the records cannot say, such as a task that was left out."""

    @cached_property
    def shown(self) -> list[Column]:
        return shown_columns(self.analysis)

    @cached_property
    def columns(self) -> list[Column]:
        """One for each task."""
        return columns_of(self.analysis)

    @cached_property
    def mean_ranks(self) -> dict[str, float]:
        return mean_ranks(self.columns, self.analysis.labels)

    @property
    def labels(self) -> list[str]:
        """As the grid lists them."""
        return list(self.mean_ranks or self.analysis.labels)

    @cached_property
    def own_labels(self) -> list[str]:
        """Of all the layers that were entered with it."""
        rows = (row for column in self.columns for row in column.table.rows_as_entered)
        return list(dict.fromkeys(row.label for row in rows if row.label == self.label or not row.is_baseline))

    @property
    def nearest(self) -> str | None:
        """The baseline whose scores differ least from the layer's, on the tasks where none of its seeds was lost."""
        scored = [c for c in self.columns if self.label in c.means and not c.row(self.label).mishap]
        rivals = [each for each in self.labels if each not in self.own_labels and all(each in c.means for c in scored)]
        if len(scored) < 2 or not rivals:
            return None
        return min(rivals, key=lambda label: fmean(abs(c.progress(label) - c.progress(self.label)) for c in scored))

    @property
    def sentences(self) -> list[str]:
        return [*filter(None, [self._abilities(), self._on_text(), self._company()])]

    def _abilities(self) -> str | None:
        feats, others = list[str](), {level: list[str]() for level in _WITHOUT_A_CAPACITY}
        for column in (column for column in self.columns if column.task.is_probe):
            mishap = column.row(self.label).mishap if self.label in column.means else None
            remark, level = f" ({mishap})" * bool(mishap), column.level(self.label)
            if feat := self.feat(column):
                feats.append(feat + remark)
            else:
                others.get(level, others["partly learnt"]).append(column.task.ability + remark)
        for level, names in others.items():
            joined = join_names(names, conjunction="or" if level.startswith(("not", "unfinished")) else "and")
            feats += [_WITHOUT_A_CAPACITY[level].format(joined)] * bool(names)
        return f"{self.label} {'; '.join(feats)}." if feats else None

    def feat(self, column: Column) -> str | None:
        """Its capacity in the task's own units, unless the stack alone does as much."""
        capacity = column.capacity(self.label)
        if not capacity or not capacity.rung or column.level(self.label).startswith("not learnt"):
            return None
        words = column.task.feat.format("at least " * capacity.at_least + f"{capacity.rung:,}")
        words += f" on {capacity.seeds} of {capacity.of_seeds} seeds" * (capacity.seeds < capacity.of_seeds)
        return words + self._on_state(column, capacity.rung) * (column.task.name == RECALL_TASK)

    def _on_state(self, column: Column, rung: int) -> str:
        """Beside the baseline that needs the least for as much. A state may grow, so its size holds for one rung."""
        if self.label not in (sizes := column.state_sizes):
            return ""
        rivals = (label for label in sizes if label not in (*self.own_labels, CONTROL))
        alike = [label for label in rivals if (found := column.capacity(label)) and found.rung >= rung]
        beside = sorted(alike, key=sizes.__getitem__)[:1]
        own, *theirs = in_one_unit([sizes[label] for label in (self.label, *beside)], BYTES)
        where = f" (measured after {column.trained_up_to:,})" * (rung != column.trained_up_to)
        return f" with a state of {own}{where}" + "".join(f", as {beside[0]} does with {size}" for size in theirs)

    def _on_text(self) -> str | None:
        if not (columns := [column for column in self.shown if not column.task.is_probe]):
            return None
        text, *recall = columns
        row = text.row(self.label)
        if row.mishap and self.label in text.means:
            others = fmean(result.metrics[text.table.metric] for result in row.results.values())
            return f"On real text it {row.mishap}, and on the others needs {others:.3f} bits a byte."
        if self.label not in text.means:
            return f"On real text it {row.mishap or 'did not finish'}."
        apart = (f", and {c.cell(self.label)} on the tokens that need recall{self._place(c)}" for c in recall)
        return f"On real text it needs {text.cell(self.label)} bits a byte{self._place(text)}{''.join(apart)}."

    def _place(self, column: Column) -> str:
        place, ranked = column.standings[self.label], sum(bool(each.ranks) for each in column.standings.values())
        return f" (rank {place.rank} of {ranked})" * bool(place.ranks)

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
        """Its score and capacity, and the verdicts against the others."""
        place, table, row = column.standings[self.label], column.table, column.row(self.label)
        heading = f"{column.heading.capitalize()} ({table.task})"
        heading = f"{heading}, {self.label}" if len(self.own_labels) > 1 else heading
        if self.label not in column.means:
            return f"{heading}: {no_score(row)}.", f"It {row.mishap or 'did not finish'}."
        closing = [pair.best_first for pair in column.ranking.pairs if pair.closing_gap]
        closing = [(ahead, behind) for ahead, behind in closing if behind.label != CONTROL]
        verdicts = {
            "Worse than {}.": place.worse_than,
            "It was still closing the gap to {}.": [ahead.label for ahead, behind in closing if behind is row],
            "Better than {}.": place.better_than,
            "Still closing the gap to it: {}.": [behind.label for ahead, behind in closing if ahead is row],
            "Undecided against {}.": place.tied_with,
            "Not comparable with {}.": place.not_comparable_with,
        }
        said = " ".join(words.format(join_names(labels, _ALL)) for words, labels in verdicts.items() if labels)
        said = (said or "Too few finished seeds for a verdict.") + f" It {row.mishap}." * bool(row.mishap)
        budget = f" after {budget}" if (budget := budget_of(row)) else ""
        feat = f" It {feat}." if (feat := self.feat(column)) else ""
        score = f"{table.metric} {format_score(row, table.metric)}{self._place(column)}"
        return f"{heading}: {score}{budget}{', still improving' * row.still_improving}.{feat}", said

    def longer_training(self, column: Column) -> str | None:
        """If it was still improving: the command that gives it, and the baselines just ahead of it, more steps."""
        if not column.still_improving(self.label):
            return None
        order = [label for label in column.means if label == self.label or label not in self.own_labels]
        first = max(0, (place := order.index(self.label)) - _RIVALS_TO_GO_ON_WITH)
        rivals = [*order[first:place], *order[place + 1 :]][:_RIVALS_TO_GO_ON_WITH]
        return compare_command(column.table, [column.row(label) for label in (self.label, *rivals)], {}, longer)

    @property
    def cautions(self) -> list[str]:
        found = list(self.remarks)
        for column in self.columns:
            unequal = (each.text for each in audit.findings(column.table.rows) if not each.fair)
            found += [f"On {column.task.name}: {text}" for text in unequal]
            for label in self.own_labels:
                found += [f"On {column.task.name}, {label}: {text}." for text in column.row(label).first.warnings]
            for row in (row for row in column.table.rows_as_entered if row.mishap):
                diverged = (record for record in row.records if record.status == "diverged" and record.message)
                advice = next((f" Seed {record.spec.seed}: {record.message}." for record in diverged), "")
                found.append(f"On {column.task.name}, {row.label} {row.mishap}.{advice}")
            for rung, name in column.rung_sets.items():
                if lost := [row.label for row in column.table.rows if any(name in r.failed_sets for r in row.records)]:
                    found.append(f"On {column.task.name}, {join_names(lost)} lost a score at {column.unit} {rung:,}.")
        return found + about_marks([row for c in self.columns for row in c.table.rows if row.label in c.means])
