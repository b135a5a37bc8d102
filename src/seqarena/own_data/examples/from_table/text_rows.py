"""A user's table of texts, with its targets and splits."""

import re
from collections.abc import Sequence

import numpy as np

from seqarena.own_data.config import Choices
from seqarena.own_data.examples.dataset import LabelledTexts, hash_texts, with_labels
from seqarena.own_data.examples.from_table import columns
from seqarena.own_data.examples.from_table.missing import lacks_target, require_no_markers
from seqarena.own_data.examples.from_table.roles import Roles
from seqarena.own_data.splits.leakage import RelatedExamples
from seqarena.own_data.splits.splitting import Ordering, by_time
from seqarena.own_data.tables.cells.labels import texts
from seqarena.own_data.tables.cells.numbers import numbers
from seqarena.own_data.tables.cells.times import read_time
from seqarena.own_data.tables.in_memory import SomeRows
from seqarena.own_data.tables.table import Table, listed, span_of
from seqarena.utils.console import note
from seqarena.utils.errors import InputError

_LONG_WORD = 20  # characters, on average
_UNSPACED_SCRIPTS = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


def read_texts(table: Table, roles: Roles, choices: Choices) -> LabelledTexts:
    if choices.goal == "next-step":
        raise InputError("task.goal=next-step needs numbers. To model texts, add --set task.unit=token.")
    if set(roles.target) & set(roles.texts):
        raise InputError("task.text includes the target, which gives it away. Name another column.")
    cautions = []
    if roles.missing is not None and (lacking := lacks_target(table, roles.target, roles.missing)).any():
        table, cautions = SomeRows(table, ~lacking), [f"{lacking.sum():,} texts have no target, and are left out"]
    read = table.read({column: texts(column) for column in roles.texts})
    rows = list(zip(*(side.values.tolist() for side in read.values()), strict=True))
    classes: list[str] = []
    if columns.is_labelling(table, roles.target, choices.goal):
        found, classes = columns.read_classes(table, roles.target)
        targets = found.values
    else:
        found = table.column(numbers(roles.target))
        if found.size is None:
            raise table.problem(int(found.sizes.argmax()), roles.target[0], "holds a list", "Give one number a row.")
        targets = found.values.reshape(len(rows), -1)
        if choices.extremes != "real":
            features = [listed(roles.target)] * targets.shape[1]
            require_no_markers(table, targets, features, np.arange(len(rows)), roles.target[0])
    by_character = choices.unit == "character" if choices.unit else _lacks_words(rows)
    related = _related(rows, by_character) if choices.parts_copies else RelatedExamples.unrelated(len(rows))
    ordering = _ordering(table, roles, choices) or related.at_random(targets if classes else None)
    splits = related.assign_splits(ordering, choices, columns.read_split(table, roles.split), str(table.path))
    goal = "classification" if classes else "regression"
    left = [column for column in table.columns if column not in roles.taken]
    lines = [
        f"{table.path.name}: {len(rows):,} {'pairs of ' * (len(roles.texts) > 1)}texts in '{listed(roles.texts)}'."
        + (_describe_symbols(rows) if by_character else "")
        + f" Left out: {listed(left)}." * bool(left),
        f"Goal: {goal} of '{listed(roles.target)}'{with_labels(classes)}.",
        splits.describe("texts"),
    ]
    note("\n  ".join(lines))
    return LabelledTexts(
        rows=rows, targets=targets, classes=classes, splits=splits, by_character=by_character, cautions=cautions,
        protocol={"goal": goal, "target": listed([table.keys[column] for column in roles.target])},
        unused=["time"] * bool(choices.group),
    )  # fmt: skip


def _ordering(table: Table, roles: Roles, choices: Choices) -> Ordering | None:
    if (choices.group or not choices.time) and (groups := columns.read_groups(table, roles.group, bool(choices.group))):
        return groups
    times = read_time(table, roles.time)
    return by_time(times.values, times.name) if times and (choices.time or len(np.unique(times.values)) > 2) else None


def _lacks_words(rows: Sequence[tuple[str, ...]]) -> bool:
    """As DNA, proteins, SMILES and Chinese do."""

    def unspaced(text: str) -> bool:
        spaces = text.count(" ")
        return not spaces or len(text) > _LONG_WORD * (spaces + 1) or len(_UNSPACED_SCRIPTS.findall(text)) > 2 * spaces

    return 2 * sum(all(map(unspaced, row)) for row in rows) > len(rows)


def _describe_symbols(rows: Sequence[tuple[str, ...]]) -> str:
    lengths, symbols = [len(text) for row in rows for text in row], {c for row in rows for text in row for c in text}
    return f" Read by character (or --set task.unit=word): {span_of(lengths)} each, of {len(symbols):,} symbols."


def _related(rows: Sequence[tuple[str, ...]], by_character: bool) -> RelatedExamples:
    related = RelatedExamples.of(hash_texts(rows, by_character))
    if not by_character or len(rows[0]) > 1:
        return related
    symbols = np.frombuffer("".join(text for (text,) in rows).encode("utf-32-le"), "<u4")
    return related.with_windows(symbols, np.array([len(text) for (text,) in rows]))
