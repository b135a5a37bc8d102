"""One self-contained HTML page, or a notebook's part of one."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from seqarena.analysis.analysis import Analysis
from seqarena.reporting.blocks import Block
from seqarena.reporting.figures import render_figures
from seqarena.reporting.formats.authorship import is_ours
from seqarena.reporting.outline import outline
from seqarena.runs.folder import slug
from seqarena.utils.files import is_foreign, write_text
from seqarena.utils.hashing import fingerprint


def comparison_page(out: Path, name: str, analysis: Analysis, title: str = "", opening: Iterable[Block] = ()) -> Path:
    """Write a page whose name follows from its runs, so that another comparison never replaces it."""
    key = fingerprint(*(f"{record.label}={record.id}" for record in analysis.records))[:8]
    path = free_name(out / f"{slug(name)}-{key}.html")
    figures = render_figures(analysis, earlier_page=path.read_text("utf-8", "replace") if path.exists() else "")
    write_text(path, html(title or analysis.title, [*opening, *outline(analysis, *figures)]))
    return path


def free_name(page: Path) -> Path:
    """For a page whose name is known only once the work is done, when a refusal would come too late."""
    while is_foreign(page, is_ours):
        page = page.with_stem(f"{page.stem}-new")
    return page


def html(title: str, blocks: Iterable[Block], template: Literal["page", "notebook"] = "page") -> str:
    """The templates escape every text."""
    loader = PackageLoader("seqarena", "reporting/formats")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    kinds = [(type(block).__name__, block) for block in blocks]
    return templates.get_template(f"{template}.html.jinja").render(title=title, blocks=kinds)
