"""Plain text and tables on standard output. Nothing in them is read as markup."""

from collections.abc import Collection, Iterable, Sequence

from rich import box
from rich.console import Console
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

_PROSE_WIDTH = 40
_console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(text: str = "", style: str | None = None) -> None:
    _console.print(text, style=style)


def show_table(
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    numeric: bool = False,
    bold: Collection[tuple[int, int]] = (),
    prose: Collection[int] = (),
) -> None:
    """`bold` has cells by row and column, and `prose` the columns of a numeric table that hold words."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for position, title in enumerate(header):
        wraps = position == len(header) - 1
        if position in prose:
            table.add_column(Text(title), max_width=_PROSE_WIDTH, overflow="fold")
        else:
            table.add_column(Text(title), justify="right" if numeric and position else "left", no_wrap=not wraps)
    for index, row in enumerate(rows):
        table.add_row(*(Text(cell, "bold" * ((index, column) in bold)) for column, cell in enumerate(row)))
    # A number must never be cut to fit, so a table of them takes the width that it needs.
    needed = Measurement.get(_console, _console.options.update_width(10_000), table).maximum
    (Console(width=needed) if numeric or not _console.is_terminal else _console).print(table, soft_wrap=False)
