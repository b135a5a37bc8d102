"""The pieces of Markdown that the generated parts of the manual share."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

OUTCOMES = "Held", "Held in part", "Did not hold", "Undecided", "Could not be tried"
Finding = tuple[str, str]
"""The outcome, and what it rests on."""


class Claim(NamedTuple):
    topic: str
    """A few words that tell it from the paper's other claims."""
    statement: str
    outcome: str
    evidence: str


Claims = Callable[[], Iterable[Claim]]


def table(header: list[str], rows: Iterable[Iterable[Any]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))


def names(items: Iterable[str]) -> str:
    return ", ".join(f"`{item}`" for item in items)


def outcome(each_holds: list[bool]) -> str:
    return "Held" if all(each_holds) else "Held in part" if any(each_holds) else "Did not hold"


def claims_table(claims: Claims) -> str:
    return table(["Claim", "Outcome", "Why"], (claim[1:] for claim in claims()))


def overview(papers: dict[str, Claims]) -> str:
    """Every paper's claims, by their outcome."""
    found = [list(claims()) for claims in papers.values()]
    rows = {said: ["; ".join(each.topic for each in own if each.outcome == said) for own in found] for said in OUTCOMES}
    return table(["", *papers], ([f"**{said}**", *cells] for said, cells in rows.items() if any(cells)))
