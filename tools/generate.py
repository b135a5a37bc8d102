"""Rewrites the parts of the manual that follow from the registry, benchmarks/records and the arena's records.

python tools/generate.py
"""

import re
from functools import partial
from pathlib import Path

import arena_sections
import kept_results
import kept_scaling
import neural_gpu_claims
import sgconv_claims
import tcn_claims
from markdown_tables import claims_table, names, overview, table

import seqarena
from seqarena.presets.library import suites

DOCS = Path(__file__).parents[1] / "docs"
PAPERS = {
    "[TCN](tcn.md#results)": tcn_claims.claims,
    "[SGConv](sgconv.md#results)": sgconv_claims.claims,
    "[Neural GPU](neural-gpu.md#results)": neural_gpu_claims.claims,
}


def tasks() -> str:
    found = (seqarena.info(entry["name"]) for entry in seqarena.list("tasks"))
    rows = ([names([task["name"]]), task["summary"], names(task["metrics"][:1])] for task in found)
    return table(["Task", "What", "Ranked by"], rows)


def suite_list() -> str:
    return table(["Suite", "Tasks"], ([names([name]), names(suite.tasks)] for name, suite in suites().items()))


def models() -> str:
    return table(["Model", "What"], ([names([entry["name"]]), entry["summary"]] for entry in seqarena.list("models")))


SECTIONS = {
    "arena-standing": arena_sections.standing,
    "arena-capacities": arena_sections.capacities,
    "arena-claims": arena_sections.claims,
    "arena-steadiness": arena_sections.steadiness,
    "arena-agreement": arena_sections.agreement,
    "arena-settings": arena_sections.settings,
    "tasks": tasks,
    "suites": suite_list,
    "models": models,
    "claims": partial(overview, PAPERS),
    "tcn-claims": partial(claims_table, tcn_claims.claims),
    "equal-terms": partial(kept_results.comparisons, "equal-terms"),
    "tcn-paper": partial(kept_results.own_recipes, "tcn-paper"),
    "language": partial(kept_results.own_recipes, "language"),
    "departures": kept_results.departures,
    "sgconv-claims": partial(claims_table, sgconv_claims.claims),
    "sgconv-paper": partial(kept_results.own_recipes, "sgconv-paper"),
    "small": partial(kept_results.comparisons, "small"),
    "sgconv-speed": kept_results.speed,
    "neural-gpu-claims": partial(claims_table, neural_gpu_claims.claims),
    "arithmetic": partial(kept_results.by_length, "arithmetic", "bits"),
    "original": partial(kept_results.by_length, "original", "bits"),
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
