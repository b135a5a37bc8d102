"""Chooses how the sequences or steps of a user's table of numbers are split."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from jaxtyping import Float64, Int64, Shaped
from numpy import ndarray

from seqarena.own_data.config import Choices
from seqarena.own_data.examples.dataset import Targets
from seqarena.own_data.examples.from_table import columns, shapes
from seqarena.own_data.examples.from_table.roles import Roles
from seqarena.own_data.splits import splitting, stretch_hashes
from seqarena.own_data.splits.leakage import RelatedExamples, require_new_examples, unscored_where_possible
from seqarena.own_data.splits.splitting import LEFT_OUT, TEST, VALID, Ordering, Parts, Splits, by_group, by_time
from seqarena.own_data.tables.cells.times import DAY, Times
from seqarena.own_data.tables.table import Table
from seqarena.utils.errors import InputError

_ENOUGH_SERIES = 10  # to hold some out whole
_ENDED_EARLY = 0.1  # the share of series that a cut at one time may leave untested
_MONTHS, _MONTH = (12, 4, 4), 30 * DAY


@dataclass(frozen=True)
class Splitter:
    table: Table
    roles: Roles
    choices: Choices
    times: Times | None
    whole_rows: bool
    found: shapes.Arranged
    targets: Targets

    @cached_property
    def _sequences(self) -> Int64[ndarray, " example"]:
        """An example is a sequence, or a step where each has a target."""
        return np.repeat(np.arange(len(self.found.lengths)), self.found.lengths if self.targets.per_step else 1)

    @cached_property
    def _rows(self) -> Int64[ndarray, " example"]:
        return self.found.rows if self.targets.per_step else self.found.rows[self.found.starts]

    @cached_property
    def _related(self) -> RelatedExamples:
        """Among the sequences."""
        values, lengths = self.found.values, self.found.lengths
        if not self.choices.parts_copies:
            return RelatedExamples.unrelated(len(lengths))
        return RelatedExamples.of(stretch_hashes.of_sequences(values, lengths)).with_windows(values, lengths)

    def splits(self) -> Splits:
        if self.choices.standard:
            dated = self.times.values[self._rows] if self.times and self.targets.per_step else None
            return _ett_split(dated, self.found.lengths, str(self.table.path))
        given, ordering, name = self._given(), self._ordering(), str(self.table.path)
        if not self.targets.per_step:
            return self._related.assign_splits(ordering, self.choices, given, name)
        if self.whole_rows and (windows := self._related.windows):
            of_steps = RelatedExamples(self._related.originals[self._sequences], windows.take(self._sequences))
            return of_steps.assign_splits(ordering, self.choices, given, name)
        splits = splitting.assign_splits(ordering, self.choices, given, name)
        if not self.choices.parts_copies:
            return splits
        steps = stretch_hashes.of_steps(np.column_stack([self.found.values, self.targets.values]))
        copies = stretch_hashes.copied_steps(steps, self.found.lengths, splits.parts)
        # A series that repeats by nature does so in validation too.
        if self.choices.strict and not copies[splits.parts == VALID].all():
            require_new_examples(splits.parts, copies, name)
        return unscored_where_possible(splits, copies, self.choices.strict, name)

    def _ordering(self) -> Ordering:
        found, targets, rows, times = self.found, self.targets, self._rows, self.times
        count = len(found.lengths)
        timed = times and by_time(times.values[rows], times.name)
        is_asked = self.choices.time or self.table.declared.forecasts
        if timed and is_asked and not self.choices.group and len(np.unique(timed.keys)) > 2:
            return self._testing_every_series(timed)
        if groups := columns.read_groups(self.table, self.roles.group, self.choices.group is not None):
            return replace(groups, keys=self._steady(groups.keys, self.roles.group)[rows])
        distinct = len(np.unique(timed.keys)) if timed else 0
        if timed and times and distinct > 2 and (times.are_dates or self.whole_rows or distinct == len(rows)):
            return self._testing_every_series(timed)
        if self.whole_rows and shapes.are_windows(found):
            return Ordering(rows, "in the order of the rows, which are overlapping windows", "rows")
        cut_up = self.whole_rows and columns.read_groups(self.table, self.roles.sequence, named=False)
        if cut_up and len(np.unique(cut_up.keys)) < count:
            return replace(cut_up, keys=cut_up.keys[rows])
        if not targets.per_step:
            return self._related.at_random(targets.values if targets.classes else None)
        if count >= _ENOUGH_SERIES:
            names = found.names or [str(number) for number in range(count)]
            whole = self._related.arrange(partial(by_group, names=names, what="sequence"))
            return replace(whole, keys=whole.keys[self._sequences])
        return self._within_each_series()

    def _within_each_series(self) -> Ordering:
        found, sequences = self.found, self._sequences
        shares = (np.arange(len(sequences)) - found.starts[sequences]) / found.lengths[sequences]
        return Ordering(shares, "by time" + " within each series" * (len(found.lengths) > 1), "steps")

    def _testing_every_series(self, timed: Ordering) -> Ordering:
        """Where series end at different times, the latest steps are those of a few."""
        if not self.choices.by_content or self.whole_rows or not self.targets.per_step or self.roles.split:
            return timed
        parts = splitting.assign_splits(timed, self.choices, None, str(self.table.path)).parts
        enough = len(np.unique(self._sequences[parts == TEST])) >= (1 - _ENDED_EARLY) * len(self.found.lengths)
        return timed if enough else self._within_each_series()

    def _steady(self, by_row: Shaped[ndarray, " row"], column: str | None) -> Shaped[ndarray, " row"]:
        rows = self.found.rows
        if (step := columns.first_change(by_row[rows], self.found.starts)) is not None:
            fix = "Give all steps of a sequence the same, or name another column with task.sequence."
            raise self.table.problem(int(rows[step]), str(column), "changes to {cell} within a sequence", fix)
        return by_row

    def _given(self) -> Parts | None:
        """The split that the data names for each example."""
        if (given := columns.read_split(self.table, self.roles.split)) is None:
            return None
        if not self.targets.per_step:
            return self._steady(given, self.roles.split)[self._rows]
        back = np.diff(given[self._rows]) < 0
        back[self.found.starts[1:] - 1] = False
        if back.any():
            cause = "goes back to {cell} later in a series, so that training would be shown held-out steps"
            fix = "Put the held-out steps last, or tell separate series apart with task.sequence."
            raise self.table.problem(int(self._rows[back.argmax() + 1]), str(self.roles.split), cause, fix)
        return given[self._rows]


def _ett_split(seconds: Float64[ndarray, " step"] | None, lengths: Int64[ndarray, " series"], name: str) -> Splits:
    """By which figures on the ETT data are published (Zhou et al. 2021)."""
    step = float(np.median(np.diff(seconds))) if seconds is not None and len(lengths) == 1 < len(seconds) else 0.0
    if step < 60 or _MONTH % step or lengths[0] < sum(_MONTHS) * _MONTH / step:
        raise InputError(
            f"task.standard=ett needs one series with dates, of {sum(_MONTHS)} months of 30 days or more, and "
            f"{name} is not that. Leave the field out."
        )
    parts = np.full(lengths[0], LEFT_OUT, np.int8)
    made = np.repeat(np.arange(3), np.multiply(_MONTHS, int(_MONTH // step)))
    parts[: len(made)] = made
    how = "as is standard for ETT, into 12, 4 and 4 months of 30 days"
    ordering = Ordering(np.arange(len(parts)), how, "steps")
    return Splits(parts, how, ("valid_share", "test_share"), ordering, why_left_out="come later")
