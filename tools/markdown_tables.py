"""The pieces of Markdown that the generated parts of the manual share."""

from collections.abc import Callable, Iterable
from typing import Any

Claim = tuple[str, str, str]
"""What a paper says, the outcome here, and what that rests on."""


def table(header: list[str], rows: Iterable[Iterable[Any]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))


def names(items: Iterable[str]) -> str:
    return ", ".join(f"`{item}`" for item in items)


def outcome(each_holds: list[bool]) -> str:
    return "Held" if all(each_holds) else "Held in part" if any(each_holds) else "Did not hold"


def claims_table(claims: Callable[[], Iterable[Claim]]) -> str:
    return table(["Claim", "Outcome", "Why"], claims())
