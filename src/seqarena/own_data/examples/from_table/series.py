"""A user's table of numbers, with its targets and splits."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from jaxtyping import Int64, Shaped
from numpy import ndarray

from seqarena.own_data.config import Choices
from seqarena.own_data.examples.dataset import Sequences, Targets, with_labels
from seqarena.own_data.examples.from_table import columns, keys, lint, missing, shapes
from seqarena.own_data.examples.from_table.missing import Gaps, filled, lacks_target
from seqarena.own_data.examples.from_table.roles import Roles, is_id
from seqarena.own_data.examples.from_table.series_splits import Splitter
from seqarena.own_data.tables.cells.column import Column
from seqarena.own_data.tables.cells.numbers import first_values, holds_lists, holds_numbers, numbers
from seqarena.own_data.tables.cells.times import read_time, unfolded
from seqarena.own_data.tables.in_memory import SomeRows
from seqarena.own_data.tables.table import Table, listed, span_of
from seqarena.utils.console import note
from seqarena.utils.errors import InputError


class Series:
    def __init__(self, table: Table, roles: Roles, choices: Choices) -> None:
        self.table, self.roles, self.choices = table, roles, choices
        if not (roles.inputs or roles.target):
            raise self._no_inputs()
        self.whole_rows = choices.rows == "sequences" if choices.rows else shapes.rows_are_sequences(table, roles)
        by_content = choices.by_content and not self.whole_rows
        if by_content and not roles.time:
            roles.time = keys.find_time(table, roles)
        self.times, self.remarks = read_time(table, roles.time), list[str]()
        if by_content and not choices.sequence:
            if self.times:
                roles.further_keys = keys.find_keys(table, roles, self.times)
            elif not roles.keys:
                keys.require_one_series(table, roles)
        if roles.target and roles.missing is not None:
            self._drop_untargeted(roles.missing)
        if by_content and self.times:
            self.times, repeats = unfolded(self.times, self._series_of_rows(len(self.times.values)))
            said = f"{repeats:,} times repeat where the clocks were put back, and are read in the order of the file"
            self.remarks += [said] * bool(repeats)

    def _series_of_rows(self, count: int) -> Int64[ndarray, " row"]:
        if self.whole_rows:
            return np.arange(count)
        return columns.read_keys(self.table, self.roles.keys)[0] if self.roles.keys else np.zeros(count, np.int64)

    def _drop_untargeted(self, marks: Collection[str]) -> None:
        if not (lacking := lacks_target(self.table, self.roles.target, marks)).any():
            return
        series = self._series_of_rows(len(lacking))
        if not (kept := np.bincount(series, ~lacking) > 0).all():
            self.table = SomeRows(self.table, kept[series])
            self.times = self.times and replace(self.times, values=self.times.values[kept[series]])
            self.remarks.append(f"{np.count_nonzero(~kept):,} sequences have no target, and are left out")

    def _no_inputs(self) -> InputError:
        return InputError(
            f"{self.table.path} has no column of numbers or texts for a model to read among: "
            f"{listed(self.table.columns)}. Name some with --set task.inputs=A,B or --set task.text=COLUMN."
        )

    def _arranged(self, inputs: list[str]) -> shapes.Arranged:
        if not inputs:
            raise self._no_inputs()
        if self.whole_rows:
            axis = self.choices.channels or self.table.declared.channels
            return shapes.from_sequence_rows(self.table, inputs, axis, self.roles.missing)
        return shapes.from_step_rows(self.table, self.roles, inputs, self.times)

    @cached_property
    def _kind(self) -> str:
        return columns.kind_of_target(self.table, self.roles.target, self.roles.missing)

    def _looks_ahead(self) -> bool:
        table, roles, choices = self.table, self.roles, self.choices
        if not roles.target and choices.goal not in (None, "next-step"):
            raise InputError(
                f"task.goal={choices.goal} needs a target. Name one of {listed(table.columns)} with task.target."
            )
        if choices.goal or not roles.target:
            return choices.goal in (None, "next-step")
        if self.whole_rows or (self._kind == "labels" and roles.inputs):
            return False
        if not roles.inputs:
            return self._kind != "labels" or holds_numbers(table, roles.target[0])
        own = self._arranged(roles.target)
        if len(own.lengths) > 1 and columns.first_change(np.nan_to_num(own.values), own.starts) is None:
            return False
        if choices.target is None:
            cause = "changes from step to step, and may be forecast from the past, or estimated from the other columns"
            goals = ["next-step", "regression", *["classification"] * (self._kind == "either")]
            raise columns.ask_goal(table, roles.target, cause, *goals)
        return True

    def _targets(self, found: shapes.Arranged) -> Targets:
        table, target, starts = self.table, self.roles.target, found.starts
        labelled = columns.is_labelling(table, target, self.choices.goal, None if self.choices.goal else self._kind)
        read, classes = self._labels() if labelled else (table.column(numbers(target, missing=self.roles.missing)), [])
        width = read.width or 1
        if self.whole_rows and holds_lists(table, target[0]) and np.array_equal(read.sizes, found.lengths * width):
            return Targets(read.values if labelled else read.values.reshape(-1, width), classes, True)
        values = self._one_each(read, labelled)[found.rows]
        whole = self.whole_rows or (len(starts) > 1 and columns.first_change(np.nan_to_num(values), starts) is None)
        return Targets(values[starts] if whole else values, classes, not whole)

    def _labels(self) -> tuple[Column, list[str]]:
        """A step without one has -1."""
        table, target, marks = self.table, self.roles.target, self.roles.missing
        if self.whole_rows or marks is None or not (lacking := lacks_target(table, target, marks)).any():
            return columns.read_classes(table, target, self.whole_rows)
        read, classes = columns.read_classes(SomeRows(table, ~lacking), target)
        labels = np.full(len(lacking), -1)
        labels[~lacking] = read.values
        return Column(labels), classes

    def _one_each(self, read: Column, labelled: bool) -> Shaped[ndarray, "row ..."]:
        if read.size is None or (labelled and read.size > 1):
            row = int((read.sizes != read.sizes[0]).argmax())
            fix = "Give one target for each sequence, or for each step."
            raise self.table.problem(row, self.roles.target[0], "holds a list that is not as long as its inputs", fix)
        return read.values if labelled else read.values.reshape(len(read), -1)

    def _without_markers(self, found: shapes.Arranged, targets: Targets) -> tuple[shapes.Arranged, Targets]:
        if self.choices.extremes == "missing":
            found = replace(found, values=missing.without_markers(found.values))
            if targets.per_step and not targets.classes:
                targets = replace(targets, values=missing.without_markers(targets.values))
        if self.choices.extremes != "real":
            missing.require_no_markers(self.table, found.values, found.features, found.rows, found.used[0])
            if self.roles.target and not targets.classes:
                names, size = self.roles.target, targets.values.shape[1]
                rows = found.rows if targets.per_step else found.rows[found.starts]
                features = names if len(names) == size else [listed(names)] * size
                missing.require_no_markers(self.table, targets.values, features, rows, names[0])
        return found, targets

    def _filled(self, found: shapes.Arranged, targets: Targets) -> tuple[Targets, Gaps | None]:
        """Also gives the targets that were missing."""
        lacking = (targets.values < 0)[:, None] if targets.classes else np.isnan(targets.values)
        if not lacking.any():
            return targets, None
        if not targets.per_step:
            row = int(found.rows[found.starts[lacking.any(axis=1).argmax()]])
            raise self.table.problem(row, self.roles.target[0], "or another target is missing", "Delete the row.")
        values = targets.values.clip(0) if targets.classes else filled(targets.values, found.lengths)
        return replace(targets, values=values), lacking

    def read(self, giveaways: Sequence[str] = ()) -> Sequences:
        """`giveaways` are the inputs that an earlier reading showed to be the target in another form."""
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
            targets = Targets(own.values, [], True)
            seen = tuple(map(found.features.index, own.features)) if {*own.features} <= {*found.features} else ()
        else:
            targets, seen = self._targets(found), ()
        found, targets = self._without_markers(found, targets)
        absent, (targets, lacking) = np.isnan(found.values), self._filled(found, targets)
        found = replace(found, values=filled(found.values, found.lengths))
        finite = replace(found, values=np.nan_to_num(found.values)) if absent.any() else found
        goal = "next-step" if ahead else "classification" if targets.classes else "regression"
        data = Sequences(
            values=found.values, lengths=found.lengths, features=found.features, targets=targets.values,
            classes=targets.classes, per_step=targets.per_step, ahead=ahead, targets_at=seen, missing=lacking,
            splits=Splitter(self.table, roles, self.choices, self.times, self.whole_rows, finite, targets).splits(),
            names=found.names,
            protocol={"goal": goal, "target": listed([self.table.keys[c] for c in roles.target]) or "every input"},
        )  # fmt: skip
        revealing = list(lint.giveaways(data))
        others = [column for column in roles.inputs if self.table.keys[column] not in revealing]
        may_choose = self.choices.by_content and not self.choices.inputs
        if may_choose and len(others) < len(roles.inputs) and (others or ahead):
            roles.inputs = others
            return self.read(revealing)
        used = {*found.used, *roles.target, *roles.time, *roles.keys, roles.group, roles.split, roles.sequence}
        left = [column for column in self.table.columns if column not in used]
        spare = [column for column in left if first_values(self.table, column) and not is_id(self.table, column)]
        if spare and self.whole_rows and not (roles.target or self.choices.goal):
            raise InputError(
                f"In {self.table.path}, '{listed(spare)}' may be the target. Name one with --set task.target=COLUMN, "
                "or predict the sequences themselves with --set task.goal=next-step."
            )
        if self.choices.strict and not self.choices.inputs:
            lint.require_plain_numbers(self.table, left)
        data = missing.with_marks(data, absent, str(self.table.path))
        self._describe(data, found, left)
        dropped = [
            f"'{name}' gives the target away, so it is no input unless task.inputs names it" for name in giveaways
        ]
        kept = [f"the input '{name}' gives the target away" for name in revealing]
        cautions = [*dropped, *kept, *self.remarks, *missing.counted(data, absent), *self._cautions(data, found, left)]
        unused = ["channels"] * (not self.whole_rows) + ["standard"] * (not ahead)
        return replace(data, cautions=cautions, unused=unused)

    def _cautions(self, data: Sequences, found: shapes.Arranged, left: list[str]) -> Iterator[str]:
        yield from lint.unread_numbers(self.table, left)
        if self.whole_rows:
            return
        if self.times:
            yield from lint.gaps(found, self.times)
            yield from lint.untested_series(found, data)
        elif len(found.lengths) == 1 and not self.roles.single:
            yield from lint.mixed_series(self.table, left, found.values, asks=self.choices.strict)

    def _describe(self, data: Sequences, found: shapes.Arranged, left: list[str]) -> None:
        roles, lengths = self.roles, found.lengths
        steps = span_of(lengths.tolist())
        shape = f"one series of {steps} steps" if len(lengths) == 1 else f"{len(lengths):,} sequences of {steps} steps"
        if not self.whole_rows:
            shape += f", told apart by '{listed(roles.keys)}'" * (len(lengths) > 1)
            shape += f", in the order of {self.times.name if self.times else 'the file'}"
        what = f"'{listed(roles.target)}'" if roles.target else "every input"
        each = " at each step" * (data.per_step and not data.ahead)
        lines = [
            f"{self.table.path.name}: one row a {'sequence' if self.whole_rows else 'step'}; {shape}.",
            f"Inputs: {listed(data.features)}." + f" Left out: {listed(left)}." * bool(left),
            f"Goal: {data.protocol['goal']}{' prediction' * data.ahead} of {what}{each}{with_labels(data.classes)}.",
            data.splits.describe("steps" if data.per_step else "sequences"),
        ]
        note("\n  ".join(lines))
