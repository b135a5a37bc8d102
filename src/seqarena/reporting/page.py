"""One self-contained HTML page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from seqarena.core.files import write_text
from seqarena.core.hashing import fingerprint
from seqarena.core.version import __version__
from seqarena.reporting.averages import averages
from seqarena.reporting.figures import figures
from seqarena.reporting.summary import Table, settings_of, summarise
from seqarena.reporting.sweeps import Grid, every_set, hard_set_grid, sweep_grids
from seqarena.reporting.wording import word
from seqarena.runs.folder import slug
from seqarena.runs.outcome import outcome
from seqarena.runs.record import RunRecord

_MOST_METRICS = 3  # in a main table; "Every set" has them all


def comparison_page(out: Path, names: Sequence[str], records: Sequence[RunRecord]) -> Path:
    """Write a page whose name follows from its runs, so that another comparison never replaces it."""
    key = fingerprint(*(f"{record.label}={record.id}" for record in records))[:8]
    path = out / f"{slug('-'.join(names))}-{key}.html"
    write_page(path, records)
    return path


def write_page(path: Path, records: Sequence[RunRecord]) -> None:
    tables = summarise(records)
    shown = {row.label for table in tables for row in table.rows}
    labels = list(dict.fromkeys([*(record.label for record in records if record.label in shown), *sorted(shown)]))
    page = render(
        "page.html.jinja",
        [record.environment for record in records],
        sections=[_section(table, labels) for table in tables],
        averages=list(averages(tables)),
        tasks=dict.fromkeys(record.spec.task.name for record in records),
    )
    write_text(path, page)


def render(template: str, environments: Sequence[Mapping[str, str]], **content: Any) -> str:
    loader = PackageLoader("seqarena", "reporting")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    machines = dict.fromkeys(", ".join(f"{k} {v}" for k, v in environment.items()) for environment in environments)
    return templates.get_template(template).render(machines=machines, version=__version__, **content)


def _section(table: Table, labels: Sequence[str]) -> dict[str, Any]:
    records = [record.updated(label=row.label) for row in table.rows for record in row.records]
    return {
        "text": word(table, _MOST_METRICS),
        "sweeps": list(sweep_grids(table)),
        "figures": figures(table, labels),
        "hard_sets": hard_set_grid(table),
        "details": [_runs(records), every_set(records), _settings(table)],
    }


def _runs(records: Sequence[RunRecord]) -> Grid:
    rows = [
        [r.label, str(r.spec.seed), outcome(r), "–" if r.selected_step is None else f"{r.selected_step:,}", r.id]
        for r in records
    ]
    return Grid("Every run", ["model", "seed", "outcome", "selected step", "run"], rows)


def _settings(table: Table) -> Grid:
    columns = [settings_of(row.first) | {"preset": row.first.preset} for row in table.rows]
    names = sorted({name for column in columns for name in column})
    rows = [[name, *(str(column.get(name, "")) for column in columns)] for name in names]
    return Grid("Settings", ["field", *(row.label for row in table.rows)], rows)
