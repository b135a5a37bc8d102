"""A user's table of numbers, with its targets and splits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Shaped
from numpy import ndarray

from seqarena.datasets.tabular.cells.column import Column
from seqarena.datasets.tabular.cells.numbers import holds_lists, holds_numbers
from seqarena.datasets.tabular.table import Table, listed
from seqarena.tasks.custom.config import Choices
from seqarena.tasks.custom.examples import Sequences, Targets
from seqarena.tasks.custom.splits.strategy import Splitter
from seqarena.tasks.custom.tables import columns, keys, lint, shapes
from seqarena.tasks.custom.tables.missing_markers import filled, require_no_markers
from seqarena.tasks.custom.tables.roles import Roles, is_id
from seqarena.utils.console import note
from seqarena.utils.errors import InputError


class Series:
    def __init__(self, table: Table, roles: Roles, choices: Choices) -> None:
        self.table, self.roles, self.choices = table, roles, choices
        if not (roles.inputs or roles.target):
            raise self._no_inputs()
        self.whole_rows = choices.rows == "sequences" if choices.rows else shapes.rows_are_sequences(table, roles)
        by_content = choices.rules > 1 and not self.whole_rows
        if by_content and not roles.time:
            roles.time = keys.find_time(table, roles)
        self.times = columns.read_time(table, roles.time)
        if by_content and not choices.sequence:
            if self.times:
                roles.further_keys = keys.find_keys(table, roles, self.times)
            elif not roles.keys:
                keys.require_one_series(table, roles)

    def _no_inputs(self) -> InputError:
        return InputError(
            f"{self.table.path} has no column of numbers or texts for a model to read among: "
            f"{listed(self.table.columns)}. Name some with --set task.inputs=A,B or --set task.text=COLUMN."
        )

    def _arranged(self, inputs: list[str]) -> shapes.Arranged:
        if not inputs:
            raise self._no_inputs()
        if self.whole_rows:
            return shapes.from_sequence_rows(
                self.table, inputs, self.choices.channels if self.choices.rules > 1 else "last"
            )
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

    def _targets(self, found: shapes.Arranged) -> Targets:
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
            return Targets(read.values if labelled else read.values.reshape(-1, read.width or 1), classes, True)
        values = self._one_each(read, labelled)[found.rows]
        whole = self.whole_rows or (len(starts) > 1 and columns.first_change(values, starts) is None)
        return Targets(values[starts] if whole else values, classes, not whole)

    def _one_each(self, read: Column, labelled: bool) -> Shaped[ndarray, "row ..."]:
        if read.size is None or (labelled and read.size > 1):
            row, fix = (
                int((read.sizes != read.sizes[0]).argmax()),
                "Give one target for each sequence, or for each step.",
            )
            raise self.table.problem(row, self.roles.target[0], "holds a list that is not as long as its inputs", fix)
        return read.values if labelled else read.values.reshape(len(read), -1)

    def _require_no_markers(self, found: shapes.Arranged, targets: Targets) -> None:
        can_fill = self.choices.extremes == "ask"
        require_no_markers(self.table, found.values, found.features, found.rows, found.used[0], can_fill)
        if self.roles.target and not targets.classes:
            names, size = self.roles.target, targets.values.shape[1]
            rows = found.rows if targets.per_step else found.rows[found.starts]
            features = names if len(names) == size else [listed(names)] * size
            require_no_markers(self.table, targets.values, features, rows, names[0], can_fill and targets.per_step)

    def _without_markers(
        self, found: shapes.Arranged, targets: Targets
    ) -> tuple[shapes.Arranged, Targets, Bool[ndarray, " step"] | None]:
        """Also gives the steps that have no target."""
        missing = None
        if self.choices.extremes == "missing":
            found = replace(found, values=filled(found.values, found.lengths)[0])
            if targets.per_step and not targets.classes:
                values, marked = filled(targets.values, found.lengths)
                targets = replace(targets, values=values)
                missing = marked.sum(axis=1) > 0 if marked.any() else None
        if self.choices.rules > 1 and self.choices.extremes != "real":
            self._require_no_markers(found, targets)
        return found, targets, missing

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
        given = found.values
        found, targets, missing = self._without_markers(found, targets)
        goal = "next-step" if ahead else "classification" if targets.classes else "regression"
        data = Sequences(
            values=found.values, lengths=found.lengths, features=found.features, targets=targets.values,
            classes=targets.classes, per_step=targets.per_step, ahead=ahead, targets_at=seen, missing=missing,
            splits=Splitter(self.table, roles, self.choices, self.times, self.whole_rows, found, targets).splits(),
            protocol={"goal": goal, "target": listed([self.table.keys[c] for c in roles.target]) or "every input"},
        )  # fmt: skip
        revealing = list(lint.giveaways(data))
        others = [column for column in roles.inputs if self.table.keys[column] not in revealing]
        if self.choices.rules > 1 and not self.choices.inputs and len(others) < len(roles.inputs) and (others or ahead):
            roles.inputs = others
            return self.read(revealing)
        used = {*found.used, *roles.target, *roles.time, *roles.keys, roles.group, roles.split, roles.sequence}
        left = [column for column in self.table.columns if column not in used]
        spare = [column for column in left if not is_id(self.table, column)]
        if spare and self.whole_rows and not (roles.target or self.choices.goal):
            raise InputError(
                f"In {self.table.path}, '{listed(spare)}' may be the target. Name one with --set task.target=COLUMN, "
                "or predict the sequences themselves with --set task.goal=next-step."
            )
        self._describe(data, found, left)
        dropped = [
            f"'{name}' gives the target away, so it is no input unless task.inputs names it" for name in giveaways
        ]
        kept = [f"the input '{name}' gives the target away" for name in revealing]
        counts = {
            "missing inputs are filled in from the step before": np.count_nonzero(given != found.values),
            "steps have no target, and are neither learnt nor scored": 0 if missing is None else missing.sum(),
        }
        gaps = [f"{count:,} {what}" for what, count in counts.items() if count]
        unused = ["channels"] * (not self.whole_rows)
        return replace(data, cautions=[*dropped, *kept, *gaps, *self._cautions(data, found, left)], unused=unused)

    def _cautions(self, data: Sequences, found: shapes.Arranged, left: list[str]) -> Iterator[str]:
        yield from lint.unread_numbers(self.table, left)
        if self.whole_rows:
            return
        if self.times:
            yield from lint.gaps(found, self.times)
            yield from lint.untested_series(found, data)
        elif len(found.lengths) == 1 and not self.roles.single:
            yield from lint.mixed_series(self.table, left)

    def _describe(self, data: Sequences, found: shapes.Arranged, left: list[str]) -> None:
        roles, lengths = self.roles, found.lengths
        steps = f"{lengths[0]:,}" if not np.ptp(lengths) else f"{lengths.min():,} to {lengths.max():,}"
        shape = f"one series of {steps} steps" if len(lengths) == 1 else f"{len(lengths):,} sequences of {steps} steps"
        if not self.whole_rows:
            shape += f", told apart by '{listed(roles.keys)}'" * (len(lengths) > 1)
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
