"""A user's table of numbers, with its targets and splits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Int64, Shaped
from numpy import ndarray

from seqarena.core.console import note
from seqarena.core.errors import InputError
from seqarena.datasets.own.column import Column
from seqarena.datasets.own.numbers import holds_lists, holds_numbers
from seqarena.datasets.own.table import Table, listed
from seqarena.tasks.own import cautions, columns, shapes
from seqarena.tasks.own.duplicates import spelt_twice
from seqarena.tasks.own.examples import Sequences
from seqarena.tasks.own.fields import Choices
from seqarena.tasks.own.roles import Roles, is_id
from seqarena.tasks.own.splitting import Ordering, Splits, at_random, by_group, deal

_ENOUGH_SERIES = 10  # to hold some out whole


@dataclass(frozen=True)
class _Targets:
    values: Shaped[ndarray, "target ..."]
    classes: list[str]
    per_step: bool


class Series:
    def __init__(self, table: Table, roles: Roles, choices: Choices) -> None:
        self.table, self.roles, self.choices = table, roles, choices
        if not (roles.inputs or roles.target):
            raise self._no_inputs()
        self.whole_rows = choices.rows == "sequences" if choices.rows else shapes.rows_are_sequences(table, roles)
        self.times = columns.read_time(table, roles.time)

    def _no_inputs(self) -> InputError:
        return InputError(
            f"{self.table.path} has no column of numbers or texts for a model to read among: "
            f"{listed(self.table.columns)}. Name some with --set task.inputs=A,B or --set task.text=COLUMN."
        )

    def _arranged(self, inputs: list[str]) -> shapes.Arranged:
        if not inputs:
            raise self._no_inputs()
        if self.whole_rows:
            return shapes.from_sequence_rows(self.table, inputs)
        return shapes.from_step_rows(self.table, self.roles, inputs, self.times)

    @cached_property
    def _kind(self) -> str:
        return columns.kind_of_target(self.table, self.roles.target)

    def _looks_ahead(self) -> bool:
        table, roles, choices = self.table, self.roles, self.choices
        if choices.goal or not roles.target:
            if not roles.target and choices.goal not in (None, "next-step"):
                raise InputError(
                    f"task.goal={choices.goal} needs a target. Name one of {listed(table.columns)} with task.target."
                )
            return choices.goal in (None, "next-step")
        if self.whole_rows or (self._kind == "labels" and roles.inputs):
            return False
        if not roles.inputs:
            return self._kind != "labels" or holds_numbers(table, roles.target[0])
        own = self._arranged(roles.target)
        if len(own.lengths) > 1 and columns.first_change(own.values, own.starts) is None:
            return False
        if choices.target is None:
            cause = "changes from step to step, and may be forecast from the past, or estimated from the other columns"
            raise columns.ask_goal(
                table, roles.target, cause, "next-step", "regression", *["classification"] * (self._kind == "either")
            )
        return True

    def _targets(self, found: shapes.Arranged) -> _Targets:
        table, target, starts = self.table, self.roles.target, found.starts
        labelled = columns.is_labelling(table, target, self.choices.goal, None if self.choices.goal else self._kind)
        read, classes = (
            columns.read_classes(table, target, self.whole_rows)
            if labelled
            else (columns.read_numbers(table, target), [])
        )
        if (
            self.whole_rows
            and holds_lists(table, target[0])
            and np.array_equal(read.sizes, found.lengths * (read.width or 1))
        ):
            return _Targets(read.values if labelled else read.values.reshape(-1, read.width or 1), classes, True)
        values = self._one_each(read, labelled)[found.rows]
        whole = self.whole_rows or (len(starts) > 1 and columns.first_change(values, starts) is None)
        return _Targets(values[starts] if whole else values, classes, not whole)

    def _one_each(self, read: Column, labelled: bool) -> Shaped[ndarray, "row ..."]:
        if read.size is None or (labelled and read.size > 1):
            row, fix = (
                int((read.sizes != read.sizes[0]).argmax()),
                "Give one target for each sequence, or for each step.",
            )
            raise self.table.problem(row, self.roles.target[0], "holds a list that is not as long as its inputs", fix)
        return read.values if labelled else read.values.reshape(len(read), -1)

    def _ordering(self, found: shapes.Arranged, targets: _Targets, rows: Int64[ndarray, " example"]) -> Ordering:
        """`rows` are the table's, for each sequence or each step."""
        count, times = len(found.lengths), self.times
        by_time = times and Ordering(times.values[rows], f"by {times.name}", "times")
        if by_time and self.choices.time and not self.choices.group and len(np.unique(by_time.keys)) > 2:
            return by_time
        if groups := columns.read_groups(self.table, self.roles.group, self.choices.group is not None):
            return replace(groups, keys=self._steady(groups.keys, found, self.roles.group)[rows])
        distinct = len(np.unique(by_time.keys)) if by_time else 0
        if by_time and times and distinct > 2 and (times.are_dates or self.whole_rows or distinct == len(rows)):
            return by_time
        if self.whole_rows and shapes.are_windows(found):
            return Ordering(rows, "in the order of the rows, which are overlapping windows", "rows")
        cut_up = self.whole_rows and columns.read_groups(self.table, self.roles.sequence, named=False)
        if cut_up and len(np.unique(cut_up.keys)) < count:
            return replace(cut_up, keys=cut_up.keys[rows])
        if not targets.per_step:
            return at_random(count, targets.values if targets.classes else None)
        sequences = np.repeat(np.arange(count), found.lengths)
        if count >= _ENOUGH_SERIES:
            return by_group(sequences, found.names or [str(number) for number in range(count)], "sequence")
        shares = (np.arange(len(rows)) - found.starts[sequences]) / found.lengths[sequences]
        return Ordering(shares, "by time" + " within each series" * (count > 1), "steps")

    def _steady(
        self, by_row: Shaped[ndarray, " row"], found: shapes.Arranged, column: str | None
    ) -> Shaped[ndarray, " row"]:
        if (step := columns.first_change(by_row[found.rows], found.starts)) is not None:
            fix = "Give all steps of a sequence the same, or name another column with task.sequence."
            raise self.table.problem(int(found.rows[step]), str(column), "changes to {cell} within a sequence", fix)
        return by_row

    def _splits(self, found: shapes.Arranged, targets: _Targets) -> Splits:
        starts = found.starts
        rows, given = (
            found.rows if targets.per_step else found.rows[starts],
            columns.read_split(self.table, self.roles.split),
        )
        if given is not None and not targets.per_step:
            self._steady(given, found, self.roles.split)
        elif given is not None:
            back = np.diff(given[rows]) < 0
            back[starts[1:] - 1] = False
            if back.any():
                cause = "goes back to {cell} later in a series, so that training would be shown held-out steps"
                fix = "Put the held-out steps last, or tell separate series apart with task.sequence."
                raise self.table.problem(int(rows[back.argmax() + 1]), str(self.roles.split), cause, fix)
        return deal(
            self._ordering(found, targets, rows),
            self.choices,
            None if given is None else given[rows],
            str(self.table.path),
        )

    def read(self) -> Sequences:
        roles, ahead = self.roles, self._looks_ahead()
        if not ahead and set(roles.target) & set(roles.inputs):
            raise InputError(
                "task.inputs includes the target, which gives it away. Leave it out, or set task.goal=next-step."
            )
        found = self._arranged([*roles.inputs, *roles.target] if ahead and not self.choices.inputs else roles.inputs)
        if ahead:
            own = self._arranged(roles.target) if roles.target else found
            if not np.array_equal(own.lengths, found.lengths):
                raise InputError(
                    f"Next-step prediction needs '{listed(roles.target)}' at every step. Check task.target."
                )
            targets = _Targets(own.values, [], True)
            seen = tuple(map(found.features.index, own.features)) if {*own.features} <= {*found.features} else ()
        else:
            targets, seen = self._targets(found), ()
        goal = "next-step" if ahead else "classification" if targets.classes else "regression"
        data = Sequences(
            values=found.values, lengths=found.lengths, features=found.features, targets=targets.values,
            classes=targets.classes, per_step=targets.per_step, ahead=ahead, targets_at=seen,
            splits=self._splits(found, targets),
            protocol={"goal": goal, "target": listed([self.table.keys[c] for c in roles.target]) or "every input"},
        )  # fmt: skip
        used = {*found.used, *roles.target, *roles.time, roles.group, roles.split, roles.sequence}
        left = [column for column in self.table.columns if column not in used]
        spare = [column for column in left if not is_id(self.table, column)]
        if spare and self.whole_rows and not (roles.target or self.choices.goal):
            raise InputError(
                f"In {self.table.path}, '{listed(spare)}' may be the target. Name one with --set task.target=COLUMN, "
                "or predict the sequences themselves with --set task.goal=next-step."
            )
        self._describe(data, found, left)
        return replace(data, cautions=list(self._cautions(data, found, left)))

    def _cautions(self, data: Sequences, found: shapes.Arranged, left: list[str]) -> Iterator[str]:
        yield from cautions.giveaways(data)
        yield from cautions.unread_numbers(self.table, left)
        yield from spelt_twice(found.names or (), "sequences")
        if self.whole_rows:
            if len(found.features) > max(found.lengths.max(), 3):
                yield "sequences have more channels than steps; arrays are read as (sequence, step, channel)"
        elif self.times:
            yield from cautions.gaps(found, self.times)
        elif len(found.lengths) == 1:
            yield from cautions.mixed_series(self.table, left)

    def _describe(self, data: Sequences, found: shapes.Arranged, left: list[str]) -> None:
        roles, lengths = self.roles, found.lengths
        steps = f"{lengths[0]:,}" if not np.ptp(lengths) else f"{lengths.min():,} to {lengths.max():,}"
        shape = f"one series of {steps} steps" if len(lengths) == 1 else f"{len(lengths):,} sequences of {steps} steps"
        if not self.whole_rows:
            shape += f", told apart by '{roles.sequence or roles.group}'" * (len(lengths) > 1)
            shape += f", in the order of {self.times.name if self.times else 'the file'}"
        what = f"'{listed(roles.target)}'" if roles.target else "every input"
        each = " at each step" * (data.per_step and not data.ahead)
        labels = f", with {len(data.classes):,} labels ({listed(data.classes, 6)})" if data.classes else ""
        lines = [
            f"{self.table.path.name}: one row a {'sequence' if self.whole_rows else 'step'}; {shape}.",
            f"Inputs: {listed(found.features)}." + f" Left out: {listed(left)}." * bool(left),
            f"Goal: {data.protocol['goal']}{' prediction' * data.ahead} of {what}{each}{labels}.",
            data.splits.describe("steps" if data.per_step else "sequences"),
        ]
        note("\n  ".join(lines))
