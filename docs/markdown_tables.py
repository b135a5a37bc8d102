"""The pieces of Markdown that the generated parts of the manual share."""

from collections.abc import Iterable
from typing import Any


def table(header: list[str], rows: Iterable[Iterable[Any]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))


def names(items: Iterable[str]) -> str:
    return ", ".join(f"`{item}`" for item in items)
