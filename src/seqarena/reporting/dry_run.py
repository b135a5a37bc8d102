"""Prints what `--dry-run` found."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from seqarena.analysis.formatting import pluralise
from seqarena.utils.console import duration


def show_estimate(document: Mapping[str, Any]) -> None:
    console, rows = Console(markup=False, highlight=False, emoji=False), document["plan"]
    table = Table("task", "model", box=None, pad_edge=False)
    for name in ("parameters", "steps", "trials", "seeds", "time", "memory"):
        table.add_column(name, justify="right")
    for row in rows:
        point = f", {row['sweep']}" if row["sweep"] else ""
        fits = row["seconds"] is not None
        memory = "unknown" if row["projected"] else _size(row["memory_bytes"] or 0)
        cost = (duration(row["seconds"]), memory) if fits else ("", "too much")
        counts = (f"{row[name]:,}" for name in ("parameters", "steps", "trials", "seeds"))
        table.add_row(Text(row["task"] + point), Text(row["model"]), *counts, *cost)
    console.print(table)
    spaces = {"; ".join(f"{name} {values}" for name, values in row["search"].items()): None for row in rows}
    for space in filter(None, spaces):
        console.print(f"Tuned: {space}", soft_wrap=True)
    for row in (row for row in rows if row["projected"]):
        console.print(
            f"One step of {row['model']} on {row['task']} would take about {duration(row['step_seconds'])}. That is "
            "projected from short rows, so it is rough, and neither its memory nor its layer has been checked.",
            soft_wrap=True,
        )
    untimed = " Further test sets, such as other lengths, are not counted." * any(r["sets_not_timed"] for r in rows)
    at_once = f" {workers} runs will train at once." if (workers := document["workers"] or 1) > 1 else ""
    runs = document["run_count"]
    console.print(
        f"{pluralise(runs, 'run')}, about {duration(document['seconds'])}{' one after another' * (runs > 1)}, and "
        f"{_size(document['memory_bytes'])} of memory beyond Python's and the data's. Estimated from a few steps; "
        f"runs that have finished are counted too.{untimed}{at_once}",
        soft_wrap=True,
    )


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 1):.0f} MB"
