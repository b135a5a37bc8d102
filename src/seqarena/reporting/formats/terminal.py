"""Blocks on standard output. Nothing in them is read as markup."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from seqarena.reporting.blocks import Block, Commands, Heading, Items, Paragraph, TextTable

_PROSE_WIDTH = 40
_STYLES = {"lead": "bold", "caution": "yellow"}


def print_blocks(blocks: Iterable[Block]) -> None:
    """Figures are left out."""
    console, previous = Console(markup=False, highlight=False, emoji=False, soft_wrap=True), None
    for block in (each for each in blocks if not (isinstance(each, TextTable) and each.html_only)):
        if _follows_a_gap(block, previous):
            console.print()
        previous = block
        match block:
            case Heading():
                console.print(block.text, style="bold")
            case Paragraph():
                console.print(block.text, style=_STYLES.get(block.style))
            case Items():
                for item in block.items:
                    console.print(f"{'  ' * (not block.quiet)}{item.claim} {item.detail}".rstrip())
            case Commands():
                console.print("\n".join("  " * block.indented + line for line in block.lines))
            case TextTable():
                _print_table(console, block)


def _follows_a_gap(block: Block, previous: Block | None) -> bool:
    if isinstance(block, Heading):
        return True
    if previous is None or isinstance(previous, Heading):
        return False
    return isinstance(previous, TextTable) or isinstance(block, TextTable) or getattr(block, "style", "") == "quiet"


def _print_table(console: Console, cells: TextTable) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    has_numbers = len(cells.text_columns) < len(cells.header)
    for position, title in enumerate(cells.header):
        if position not in cells.text_columns:
            table.add_column(Text(title), justify="right" if position else "left", no_wrap=True)
        elif has_numbers:
            table.add_column(Text(title), max_width=_PROSE_WIDTH, overflow="fold")
        else:
            table.add_column(Text(title), no_wrap=position < len(cells.header) - 1)
    for index, row in enumerate(cells.body):
        table.add_row(*(Text(cell, "bold" * ((index, column) in cells.bold)) for column, cell in enumerate(row)))
    if cells.caption:
        console.print(cells.caption)
    # A number must never be cut to fit, so a table of them takes the width that it needs.
    needed = Measurement.get(console, console.options.update_width(10_000), table).maximum
    (Console(width=needed) if has_numbers or not console.is_terminal else console).print(table, soft_wrap=False)
    for note in cells.notes:
        console.print(note)
