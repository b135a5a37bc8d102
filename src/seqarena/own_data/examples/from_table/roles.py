"""What each column of a user's table is for."""

import re
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from statistics import fmean

from seqarena.own_data.config import Choices
from seqarena.own_data.rules import holds_plain_numbers
from seqarena.own_data.tables import column_names
from seqarena.own_data.tables.cells.numbers import first_values, holds_lists, holds_numbers
from seqarena.own_data.tables.cells.times import holds_times
from seqarena.own_data.tables.table import Table, keys_in, listed
from seqarena.utils.errors import InputError
from seqarena.utils.natural_order import in_natural_order

SINGLE = "single"
_TARGETS = (*column_names.TARGET, *column_names.LABEL)
_CLEARLY_TEXT = column_names.TEXT[:5]
_WHOLE_TIMES = ("timestamp", "datetime", "date_time", "ds")
_TIME_PARTS = (
    ("date", "time"),
    ("date", "hour"),
    ("year", "month", "day", "hour", "minute"),
    ("year", "month", "day", "hour"),
    ("year", "month", "day"),
    ("year", "month"),
    ("year", "week"),
)
_USUAL = {
    *_TARGETS, *column_names.ID, *column_names.TIME, *column_names.SEQUENCE, *column_names.GROUP,
    *column_names.SPLIT, *column_names.TEXT,
    *(name for pair in column_names.TEXT_PAIRS for name in pair), "value", "values",
}  # fmt: skip
_LONGEST_NAME, _ROWS_OF_A_NAME = 40, 3
_IDENTIFIER = re.compile(r".+_id|index|unnamed(_0)?|index_level_0")


@dataclass
class Roles:
    target: list[str] = field(default_factory=list)
    time: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    sequence: str | None = None
    group: str | None = None
    split: str | None = None
    further_keys: list[str] = field(default_factory=list)
    """With `sequence`, or else `group`, they tell series apart."""
    single: bool = False
    """Whether the user said that all rows are one series."""
    missing: frozenset[str] | None = None
    """Further marks of a missing value. None where one is an error."""

    @property
    def keys(self) -> list[str]:
        return [] if self.single else [*filter(None, [self.sequence or self.group]), *self.further_keys]

    @property
    def taken(self) -> set[str | None]:
        return {*self.target, *self.time, *self.texts, *self.inputs, *self.keys, self.sequence, self.group, self.split}


def is_id(table: Table, column: str) -> bool:
    return table.keys[column] in column_names.ID or bool(_IDENTIFIER.fullmatch(table.keys[column]))


def known_names(choices: Choices) -> set[str]:
    """The keys by which a header is told from a title."""
    given = (getattr(choices, name) for name in ("target", "time", "group", "split", "inputs", "sequence", "text"))
    return _USUAL | {key for key in keys_in(given) if not key.isdecimal()}


def find_roles(table: Table, choices: Choices) -> Roles:
    def named(field: str) -> list[str]:
        return table.all_named(getattr(choices, field), f"task.{field}")

    def one(field: str) -> str | None:
        if len(found := named(field)) > 1:
            raise InputError(f"task.{field} takes one column, not {len(found)}. Join them into one.")
        return found[0] if found else None

    single = choices.sequence == SINGLE and SINGLE not in table.keys.values()
    first, *further = ([] if single else named("sequence")) or [""]
    roles = Roles(
        named("target"), named("time"), named("text"), named("inputs"), first or None, one("group"), one("split"),
        further, single, choices.missing_marks,
    )  # fmt: skip
    places = {key: place for place, key in enumerate(in_natural_order([*table.keys.values()]))}
    roles.target.sort(key=lambda column: places[table.keys[column]])  # as the inputs are
    if len(roles.texts) > 2:
        raise InputError("task.text takes one column, or two for pairs of texts.")
    if not roles.split and (found := table.find(column_names.SPLIT, "task.split", roles.taken)):
        roles.split = found if str(table.sample(found)[0]).strip().lower() in column_names.SPLIT_NAMES else None
    if not roles.target and table.declared.target not in roles.taken:
        roles.target = [*filter(None, [table.declared.target])]
    if not roles.target:
        axis = "z" in table.keys.values()  # as in x, y, z
        found = table.find([name for name in _TARGETS if not (axis and name == "y")], "task.target", roles.taken)
        roles.target = [found] if found else []
    lists = [column for column, key in table.keys.items() if key in _USUAL and holds_lists(table, column)]
    roles.time = roles.time or _time(table, {*roles.taken, *lists}, choices.by_content)
    roles.group = roles.group or table.find(column_names.GROUP, "task.group", [*roles.taken, *lists])
    roles.sequence = roles.sequence or table.find(column_names.SEQUENCE, "task.sequence", [*roles.taken, *lists])
    _share_out_the_rest(table, choices, roles)
    return roles


def _time(table: Table, taken: set[str | None], by_content: bool) -> list[str]:
    free = {key: column for column, key in table.keys.items() if column not in taken}
    if not by_content:
        free.pop("minute", None)
    if found := table.find(_WHOLE_TIMES, "task.time", taken):
        return [found]
    if parts := next((parts for parts in _TIME_PARTS if free.keys() >= set(parts)), None):
        return [free[part] for part in parts]
    found = free.get("date") or table.find(column_names.TIME, "task.time", taken)
    return [found] if found else []


def _share_out_the_rest(table: Table, choices: Choices, roles: Roles) -> None:
    taken = roles.taken
    free = [column for column in table.columns if column not in taken]
    ids = [column for column in free if is_id(table, column)]
    rest = [column for column in free if column not in ids]
    if choices.by_content:
        rest = [column for column in rest if first_values(table, column) and not _numbers_the_rows(table, column)]
    is_numeric = holds_numbers if choices.by_content else holds_plain_numbers
    numeric = [column for column in rest if is_numeric(table, column)]
    if not (roles.texts or choices.inputs or choices.rows or choices.sequence):
        roles.texts = _texts(table, roles, rest, numeric, choices.by_content)
    if roles.texts:
        others = [column for column in rest if column not in roles.texts]
        roles.target = roles.target or (others if len(others) == 1 else [])
        roles.sequence = None
        if not roles.target:
            raise InputError(
                f"{table.path} has texts, but which column is to be predicted is unclear: {listed(table.columns)}. "
                "Name it with --set task.target=COLUMN, or train a language model with --set task.unit=token."
            )
        return
    roles.inputs = roles.inputs or numeric
    repeating = [column for column in ids if len(set(map(str, sample := table.sample(column)))) < len(sample)]
    if roles.sequence is None and len(repeating) == 1:
        roles.sequence = repeating[0]


def _numbers_the_rows(table: Table, column: str) -> bool:
    """By its name alone, it could be nitric oxide."""
    if table.keys[column] not in ("no", "nr", "row", "row_number", "row_no"):
        return False
    cells = [str(cell).strip() for cell in table.sample(column)]
    return all(map(str.isdecimal, cells)) and {abs(int(b) - int(a)) for a, b in pairwise(cells)} == {1}


def _texts(table: Table, roles: Roles, rest: list[str], numeric: list[str], by_content: bool) -> list[str]:
    by_key = {table.keys[column]: column for column in rest}
    if pair := next((pair for pair in column_names.TEXT_PAIRS if by_key.keys() >= set(pair)), None):
        return [by_key[key] for key in pair]
    found = table.find(_CLEARLY_TEXT, "task.text", set(table.columns) - set(rest))
    if found and (roles.target or not roles.time):
        return [] if roles.sequence and set(numeric) - {found} else [found]
    if by_content and roles.sequence and roles.target and _holds_symbols(table, roles.sequence):
        return [roles.sequence]
    words = [column for column in rest if column not in numeric]
    if numeric and (roles.target or roles.time or len(numeric) > 1):
        return []
    dated = [column for column in words if by_content and holds_times(table, column)]

    def is_key(column: str) -> bool:
        return by_content and _names_series(table, column, bool(roles.time or dated))

    if not words and roles.sequence and roles.target and not holds_numbers(table, roles.sequence):
        return [] if is_key(roles.sequence) else [roles.sequence]  # such as DNA
    words = [column for column in words if column not in dated and not is_key(column)]
    if usual := table.find(column_names.TEXT, "task.text", set(table.columns) - set(words)):
        return [usual]
    prose = [column for column in words if fmean(len(str(cell).split()) for cell in table.sample(column)) >= 3]
    if len(prose) > 1:
        raise InputError(
            f"In {table.path}, any of {listed(prose)} could be the text. Name it with --set task.text=COLUMN."
        )
    return prose or (words if len(words) == 1 and roles.target else [])


def _holds_symbols(table: Table, column: str) -> bool:
    """Whether a column called sequence holds the sequences themselves, such as DNA, whatever stands beside it."""
    if table.keys[column] not in ("sequence", "seq") or holds_numbers(table, column):
        return False
    cells = table.as_text(column)
    return fmean(map(len, cells)) > _LONGEST_NAME or 2 * len(set(cells)) > len(cells)


def _names_series(table: Table, column: str, in_any_order: bool) -> bool:
    """Whether it holds a few short names, and so no texts. Unless something else speaks for series, only in blocks."""
    if fmean(len(str(cell)) for cell in table.sample(column)) > _LONGEST_NAME:
        return False
    cells = table.as_text(column)
    count = len(set(cells))
    return count * _ROWS_OF_A_NAME <= len(cells) and (in_any_order or count == sum(1 for _ in groupby(cells)))
