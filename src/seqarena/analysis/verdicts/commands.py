"""Builds a `compare` command for some rows of a table, from the commands that made them."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from seqarena.analysis.fairness import facts
from seqarena.analysis.results_table import ResultsTable, Row
from seqarena.core.overrides import written
from seqarena.core.registry import SUITES
from seqarena.runs.folder import StoredRun, slug
from seqarena.runs.paths import output_folder
from seqarena.runs.record import RunRecord, Setup

_FLAGS = ("form", "trials", "seconds", "flops")  # what `asked` holds beside fields


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    """What follows `seqarena` and precedes the flags."""
    flags: tuple[tuple[str, str], ...]

    @classmethod
    def read(cls, text: str) -> "Command":
        _, *parts = shlex.split(text)
        first = next((index for index, part in enumerate(parts) if part.startswith("--")), len(parts))
        return cls(tuple(parts[:first]), tuple(zip(parts[first::2], parts[first + 1 :: 2], strict=False)))

    def __str__(self) -> str:
        return shlex.join(["seqarena", *self.words, *(part for flag in self.flags for part in flag)])

    def value(self, flag: str) -> str | None:
        return dict(self.flags).get(flag)

    def with_flag(self, flag: str, value: object) -> "Command":
        """None removes it."""
        others = [each for each in self.flags if each[0] != flag]
        return replace(self, flags=(*others, *([] if value is None else [(flag, str(value))])))

    def with_field(self, name: str, value: Any) -> "Command":
        """For all entrants alike."""
        return replace(self, flags=(*self.without_field(name).flags, ("--set", f"{name}={written(value)}")))

    def without_field(self, name: str) -> "Command":
        def sets_it(flag: str, value: str) -> bool:
            key = value.partition("=")[0]
            return flag == "--set" and (key == name or (key.startswith("models.") and key.endswith(f".{name}")))

        return replace(self, flags=tuple(each for each in self.flags if not sets_it(*each)))


def located(run: StoredRun) -> RunRecord:
    """Its record, whose placement names the study where it lies now."""
    out = output_folder(run.folder.path)
    return in_study(run.record, out.parent if run.record.is_shipped and out.name == "baselines" else out)


def in_study(record: RunRecord, out: Path) -> RunRecord:
    def placed(setup: Setup) -> Setup:
        flags = [(flag, value) for flag, value in setup.placement if flag != "--data-dir" or Path(value).is_dir()]
        flags += [("--out", str(out))] * (out.absolute() != Path("runs").absolute())
        return setup.model_copy(update={"placement": flags})

    return record.updated(setup=placed(record.setup), other_setups=list(map(placed, record.other_setups)))


def pasteable(command: Command, rows: Sequence[Row]) -> str:
    """As it runs from the working directory, into the study of these rows and on their machine."""
    records = [row.first for row in rows]
    placement = next((each for each in records if not each.is_shipped), records[0]).setup.placement
    known = [each for record in records for each in (record.task_reference, record.model_reference) if each]

    def found(name: str) -> str:
        """A file that was named from another directory."""
        label, equals, typed = name.rpartition("=")
        if Path(file := typed.partition(":")[0]).exists() or not Path(file).suffix:
            return name
        tail = Path(*(part for part in Path(typed).parts if part != ".."))
        return next(
            (f"{label}{equals}{each}" for each in known if Path(each).parts[-len(tail.parts) :] == tail.parts), name
        )

    flags = [
        (flag, ",".join(map(found, value.split(","))) if flag == "--models" else value) for flag, value in command.flags
    ]
    return str(Command(tuple(map(found, command.words)), (*flags, *placement)))


def rerun_command(table: ResultsTable, rows: Sequence[Row]) -> Command | None:
    """The comparison that made these rows, on this task alone; or else a new one of them. None for Python objects."""
    texts = {row.first.setup.command for row in rows}
    if len(texts) > 1 or (text := texts.pop()) is None or (command := Command.read(text)).words[0] != "compare":
        return compare_command(rows)
    first = rows[0].first
    if (task := _task(rows[0], command)) != " ".join(command.words[1:]):  # a suite, which has its own preset and models
        entrants = [row for row in table.rows_as_entered if row.first.setup.command == text]
        models = command.value("--models") or ",".join(_entry(row, command) for row in entrants)
        command = replace(command, words=("compare", task)).with_flag("--models", models)
        command = command.with_flag("--preset", first.preset)
    if point := first.setup.sweep:
        command = command.with_flag("--sweep", None)
        for at in point.axes:
            value = int(at.value) if isinstance(at.value, float) and at.value.is_integer() else at.value
            command = replace(command, flags=(*command.flags, ("--set", f"{at.field}={value}")))
    return command


def compare_command(rows: Sequence[Row]) -> Command | None:
    """A comparison of just these, with what the user chose for each."""
    texts = [row.first.setup.command for row in rows]
    if not all(texts):
        return None
    commands, first = [Command.read(text or "") for text in texts], rows[0].first
    labels = [row.label if row.label == row.first.label else slug(row.label) for row in rows]
    if len(set(labels)) < len(labels):  # new names that a command cannot tell apart
        labels = [f"{slug(row.first.label)}-{index}" for index, row in enumerate(rows, 1)]
    models = [_model(row, command) for row, command in zip(rows, commands, strict=True)]
    named = ",".join(
        model if label == model else f"{label}={model}" for label, model in zip(labels, models, strict=True)
    )
    presets = [row.first.preset for row in rows]
    flags = [("--models", named), ("--preset", next((name for name in presets if name != "paper"), "paper"))]
    flags += [(flag, value) for flag, value in commands[0].flags if flag in ("--split", "--limit")]
    choices = [facts.asked(row) for row in rows]
    for name in dict.fromkeys(name for own in choices for name in own):
        values = {label: written(own[name]) for label, own in zip(labels, choices, strict=True) if name in own}
        if len(values) == len(rows) and len(set(values.values())) == 1:
            shared = values[labels[0]]
            flags.append((f"--{name}", shared) if name in _FLAGS else ("--set", f"{name}={shared}"))
        elif name not in _FLAGS:
            flags += [("--set", f"models.{label}.{name}={value}") for label, value in values.items()]
    if first.setup.tuning and any(flag == "--trials" and value != "0" for flag, value in flags):
        flags += [(flag, value) for flag, value in commands[0].flags if flag == "--search" and "models." not in value]
    return Command(("compare", _task(rows[0], commands[0])), tuple(flags))


def _task(row: Row, command: Command) -> str:
    """As it was typed, unless it was one of several."""
    typed = command.words[1:2] if command.words[0] == "run" else command.words[1:]
    record = row.first
    alone = len(typed) == 1 and typed[0] not in SUITES and "," not in typed[0]
    return typed[0] if alone else record.task_reference or record.spec.task.name


def _entry(row: Row, command: Command) -> str:
    """One of a suite's own models, as --models takes it."""
    label, model = row.first.label, _model(row, command)
    return label if label == model else f"{label}={model}"


def _model(row: Row, command: Command) -> str:
    if command.words[0] == "run":
        return command.words[2]
    record = row.first
    entries = (entry.rpartition("=") for entry in (command.value("--models") or "").split(","))
    typed = (model for label, _, model in entries if record.label == (label or Path(model).name))
    return next(typed, record.model_reference or record.spec.model.name)
