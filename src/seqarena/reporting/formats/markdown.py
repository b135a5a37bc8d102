"""A report as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Iterator
from html import escape

from seqarena.reporting.blocks import Block, Commands, FigureGroup, Heading, Items, Paragraph, TextTable, one_line

# Markup anywhere; what would become a link; and what would start a list.
_SPECIAL = re.compile(r"[\\`*_\[\]<>|&$~#@]|:(?=//)|www\.|^[-+](?= |-)|^\d+[.)](?= |$)")


def markdown(title: str, blocks: Iterable[Block], figure_dir: str | None) -> str:
    """`figure_dir` is the folder of the SVG files, if there are any."""
    parts = [f"# {_escaped(title)}", *(part for block in blocks for part in _parts(block, figure_dir))]
    return "\n\n".join(parts) + "\n"


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda match: f"{match[0][:-1]}\\{match[0][-1]}", one_line(text).strip())


def _parts(block: Block, figure_dir: str | None) -> Iterator[str]:
    match block:
        case Heading():
            yield f"{'#' * block.level} {_escaped(block.text)}"
        case Paragraph():
            yield {"lead": "**{}**", "caution": "> {}"}.get(block.style, "{}").format(_escaped(block.text))
        case Items():
            items = (f"- {_typeset(item.claim, item.tone != 'plain')} {_escaped(item.detail)}" for item in block.items)
            yield "\n".join(map(str.rstrip, items))
        case TextTable(html_only=False):
            if block.collapsed:
                yield f"<details><summary>{escape(one_line(block.caption))}</summary>"
            elif block.caption:
                yield f"{_escaped(block.caption)}:"
            yield _table(block)
            if block.notes:
                yield from _parts(Items.of_notes(block.notes), None)
            if block.collapsed:
                yield "</details>"
        case FigureGroup() if figure_dir:
            for figure in block.figures:
                yield f"{_escaped(figure.caption)}:\n\n![{figure.name}]({figure_dir}/{figure.name}.svg)"
        case Commands():
            text = "\n".join(block.lines)
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            yield f"{fence}sh\n{text}\n{fence}"


def _typeset(text: str, bold: bool) -> str:
    return f"**{_escaped(text)}**" if bold else _escaped(text)


def _table(table: TextTable) -> str:
    rule = ["---" if column == 0 or column in table.text_columns else "--:" for column in range(len(table.header))]
    below = table.subheader or [""] * len(table.header)
    header = [_escaped(f"{name} ({more})" if more else name) for name, more in zip(table.header, below, strict=True)]
    rows = [[_typeset(text, (i, j) in table.bold) for j, text in enumerate(row)] for i, row in enumerate(table.body)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
