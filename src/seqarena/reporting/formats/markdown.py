"""A report as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Iterator
from html import escape

from seqarena.reporting.blocks import (
    Block,
    Commands,
    FigureGroup,
    Heading,
    Item,
    Items,
    Paragraph,
    TextTable,
    notes,
    one_line,
)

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
            yield "\n".join(map(_item, block.items))
        case TextTable(html_only=False):
            if block.collapsed:
                yield f"<details><summary>{escape(one_line(block.caption))}</summary>"
            elif block.caption:
                yield f"{_escaped(block.caption)}:"
            yield _table(block)
            yield from (part for each in notes(block.notes) for part in _parts(each, None))
            if block.collapsed:
                yield "</details>"
        case FigureGroup() if figure_dir:
            for figure in block.figures:
                yield f"{_escaped(figure.caption)}:\n\n![{figure.name}]({figure_dir}/{figure.name}.svg)"
        case Commands():
            text = "\n".join(block.lines)
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            yield f"{fence}sh\n{text}\n{fence}"


def _item(item: Item) -> str:
    claim = _escaped(item.claim) if item.tone == "plain" else f"**{_escaped(item.claim)}**"
    return f"- {claim} {_escaped(item.detail)}".rstrip()


def _table(table: TextTable) -> str:
    rule = ["---" if column == 0 or column in table.text_columns else "--:" for column in range(len(table.header))]
    below = table.subheader or [""] * len(table.header)
    header = [_escaped(f"{name} ({more})" if more else name) for name, more in zip(table.header, below, strict=True)]
    rows = [
        [
            f"**{_escaped(cell)}**" if (index, column) in table.bold else _escaped(cell)
            for column, cell in enumerate(row)
        ]
        for index, row in enumerate(table.body)
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
