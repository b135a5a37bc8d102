"""One self-contained HTML page."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from seqarena.core.files import write_text
from seqarena.core.provenance import fingerprint
from seqarena.core.version import __version__
from seqarena.reporting.figures import figures
from seqarena.reporting.summary import Table, settings_of, summarise
from seqarena.reporting.wording import word
from seqarena.runs.folder import slug
from seqarena.runs.outcome import outcome
from seqarena.runs.record import RunRecord


def comparison_page(out: Path, names: Sequence[str], records: Sequence[RunRecord]) -> Path:
    """Write a page whose name follows from its runs, so that another comparison never replaces it."""
    key = fingerprint(*(f"{record.label}={record.id}" for record in records))[:8]
    path = out / f"{slug('-'.join(names))}-{key}.html"
    write_page(path, records)
    return path


def write_page(path: Path, records: Sequence[RunRecord]) -> None:
    tables = summarise(records)
    labels = list(dict.fromkeys([*(r.label for r in records), *(row.label for t in tables for row in t.rows)]))
    sections = [
        {"text": word(table), "figures": list(figures(table, labels)), "rows": table.rows, "settings": _settings(table)}
        for table in tables
    ]
    machines = dict.fromkeys(", ".join(f"{k} {v}" for k, v in record.environment.items()) for record in records)
    source = files(__package__).joinpath("page.html.jinja").read_text(encoding="utf-8")
    template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(source)
    tasks = dict.fromkeys(record.spec.task.name for record in records)
    write_text(
        path, template.render(sections=sections, tasks=tasks, machines=machines, outcome=outcome, version=__version__)
    )


def _settings(table: Table) -> dict[str, list[str]]:
    """Each field's value in each row."""
    columns = [settings_of(row.first) | {"preset": row.first.preset} for row in table.rows]
    names = sorted({name for column in columns for name in column})
    return {name: [str(column.get(name, "")) for column in columns] for name in names}
