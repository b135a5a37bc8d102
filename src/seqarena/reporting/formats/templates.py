"""Fills the HTML templates, which escape every text."""

from collections.abc import Iterable

from jinja2 import Environment, PackageLoader, StrictUndefined

from seqarena.reporting.blocks import Block


def rendered(template: str, blocks: Iterable[Block], title: str = "") -> str:
    loader = PackageLoader("seqarena", "reporting/formats")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    kinds = [(type(block).__name__, block) for block in blocks]
    return templates.get_template(f"{template}.html.jinja").render(title=title, blocks=kinds)
