"""Rewrites the parts of the manual that follow from the registry, benchmarks/records and the arena's records.

python tools/generate.py
"""

import re
from functools import cache, partial
from pathlib import Path
from typing import Any

import kept_results
import kept_scaling
import neural_gpu_claims
import sgconv_claims
import tcn_claims
from markdown_tables import claims_table, names, table

import seqarena
from seqarena.analysis.analysis import analyse
from seqarena.arena.rank_agreement import agreement_with_text
from seqarena.arena.scorecard import Column, columns_of, mean_ranks
from seqarena.arena.shipped_records import shipped_records
from seqarena.arena.tasks import ARENA_TASKS, CONTROL, baseline_labels
from seqarena.presets.library import suites

DOCS = Path(__file__).parents[1] / "docs"


def tasks() -> str:
    found = (seqarena.info(entry["name"]) for entry in seqarena.list("tasks"))
    rows = ([names([task["name"]]), task["summary"], names(task["metrics"][:1])] for task in found)
    return table(["Task", "What", "Ranked by"], rows)


def suite_list() -> str:
    return table(["Suite", "Tasks"], ([names([name]), names(suite.tasks)] for name, suite in suites().items()))


def models() -> str:
    return table(["Model", "What"], ([names([entry["name"]]), entry["summary"]] for entry in seqarena.list("models")))


@cache
def arena_columns() -> list[Column]:
    return columns_of(analyse([record for task in ARENA_TASKS for record in shipped_records(task)]))


def arena_standing() -> str:
    def cell(column: Column, label: str) -> str:
        place, score = column.standings[label], column.cell(label)
        return f"{f'**{score}**' if place.top else score} ({place.rank})"

    columns = arena_columns()
    rows = (
        [names([label]), *(cell(column, label) for column in columns), f"{rank:.1f}"]
        for label, rank in mean_ranks(columns, baseline_labels()).items()
    )
    return table(["Baseline", *(column.task.heading.capitalize() for column in columns), "Mean rank"], rows)


def arena_agreement() -> str:
    def cell(probes: list[Column], labels: list[str]) -> str:
        found = agreement_with_text(probes, text, labels)
        return "{:+.2f} ({:+.2f} to {:+.2f})".format(found.correlation, *found.interval) if found else "all tie"

    *probes, text = arena_columns()
    groups = [baseline_labels(), [label for label in baseline_labels() if label != CONTROL]]
    predictors = {"**Mean rank on the probes**": probes} | {each.task.heading.capitalize(): [each] for each in probes}
    rows = ([name, *(cell(some, labels) for labels in groups)] for name, some in predictors.items())
    return table(["Against the rank on real text", "All baselines", "Without the control"], rows)


def arena_settings() -> str:
    def row(column: Column) -> list[Any]:
        record, sizes = column.table.first, [each.first.parameters for each in column.table.rows]
        stack, train = record.stack or {}, record.spec.train
        extras = [f"`{name}={stack[name]}`" for name in ("short_conv", "feedforward") if stack[name]]
        return [
            names([column.task.name]), f"{min(sizes):,} to {max(sizes):,}", train["steps"],
            ", ".join(extras) or "Nothing",
        ]  # fmt: skip

    return table(["Task", "Parameters", "Steps", "The stack adds"], map(row, arena_columns()))


SECTIONS = {
    "arena-standing": arena_standing,
    "arena-agreement": arena_agreement,
    "arena-settings": arena_settings,
    "tasks": tasks,
    "suites": suite_list,
    "models": models,
    "tcn-claims": partial(claims_table, tcn_claims.claims),
    "equal-time": kept_results.equal_time,
    "tcn-paper": partial(kept_results.own_recipes, "tcn-paper"),
    "departures": kept_results.departures,
    "sgconv-claims": partial(claims_table, sgconv_claims.claims),
    "sgconv-paper": partial(kept_results.own_recipes, "sgconv-paper"),
    "neural-gpu-claims": partial(claims_table, neural_gpu_claims.claims),
    "arithmetic": partial(kept_results.by_length, "arithmetic", "bits"),
    "bit-strings": partial(kept_results.by_length, "bit-strings", "symbols"),
    "probes": kept_results.probes,
    "scaling": kept_scaling.section,
}


def regenerated(page: Path) -> str:
    def fill(match: re.Match[str]) -> str:
        return f"{match[1]}\n{SECTIONS[match[2]]()}\n{match[3]}"

    return re.sub(r"(?s)(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", fill, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    kept_scaling.write_figures(DOCS / "papers")
    for each in DOCS.rglob("*.md"):
        each.write_text(regenerated(each), encoding="utf-8")
