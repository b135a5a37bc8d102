"""A report as a LaTeX document with booktabs tables. It needs pdflatex and no font beyond Computer Modern."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from seqarena.analysis.blocks import Block, Commands, FigureGroup, Heading, Item, Items, Paragraph, TextTable, one_line

_ROWS_ON_A_PAGE = 20
_PREAMBLE = r"""\documentclass[10pt]{article}
\usepackage[a4paper,margin=2cm]{geometry}
\usepackage{array,booktabs,graphicx}
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.6ex}
\renewcommand{\labelitemi}{$\bullet$}
\raggedright
% Shrinks a table that is wider than the text.
\newsavebox{\fitbox}
\newcommand{\fit}[1]{\sbox{\fitbox}{#1}\par\ifdim\wd\fitbox>\linewidth
  \resizebox{\linewidth}{!}{\usebox{\fitbox}}\else\usebox{\fitbox}\fi\par\medskip}
\begin{document}"""
_SYMBOLS = {
    **{character: f"\\{character}" for character in "&%#_{}"},
    **{character: rf"\texttt{{\symbol{{{ord(character)}}}}}" for character in '\\$~^"'},
    **{character: f"{{{character}}}" for character in "[]*"},  # after \item or \\ they would be arguments
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": "{`}", "–": "--{}", "—": "---{}"},
    **{"±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "†": r"$^\dagger$", "×": r"$\times$", "−": "$-$"},
    **{"“": "``", "”": "''", "‘": "{`}", "’": "'", "…": r"\ldots{}", "ß": r"\ss{}", "ø": r"\o{}", "ł": r"\l{}"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def latex(title: str, blocks: Iterable[Block], figure_dir: str | None) -> str:
    """`figure_dir` is the folder of the PDF files, if there are any."""
    parts = [part for block in blocks for part in _parts(block, figure_dir)]
    return "\n\n".join([_PREAMBLE, rf"{{\LARGE\bfseries {_escaped(title)}\par}}", *parts, "\\end{document}\n"])


def _escaped(text: str) -> str:
    unjoined = re.sub("-(?=-)", "-\0", unicodedata.normalize("NFC", one_line(text)))  # or "--params" gets a dash
    escaped = "".join("{}" if character == "\0" else _character(character) for character in unjoined)
    return re.sub(r"(?:^|(?<= ))-(?=\d)", "$-$", escaped)


def _character(character: str) -> str:
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    letter, marks = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and marks in _ACCENTS:
        return f"\\{_ACCENTS[marks]}{{{letter}}}"
    if "α" <= character <= "ω" and character not in "ος":
        return f"$\\{unicodedata.name(character).split()[-1].lower().replace('lamda', 'lambda')}$"
    return f"{{[}}U+{ord(character):04X}{{]}}"  # these fonts lack it


def _verbatim(command: str) -> str:
    """The typewriter font has every ASCII character in its place, but for the straight quote."""

    def typed(character: str) -> str:
        if character in "\\{}$&#^_~%<>|\"`'":
            return rf"\symbol{{{13 if character == chr(39) else ord(character)}}}"
        return character + r"\allowbreak{}" * (character in "/,") if character.isascii() else _character(character)

    return rf"{{\ttfamily {''.join(map(typed, one_line(command)))}\par}}"


def _parts(block: Block, figure_dir: str | None) -> Iterator[str]:
    match block:
        case Heading():
            yield rf"\{'sub' * (block.level - 2)}section*{{{_escaped(block.text)}}}"
        case Paragraph():
            font = {"lead": r"\bfseries ", "quiet": r"\small ", "caution": r"\itshape "}.get(block.style, "")
            yield rf"{{{font}{_escaped(block.text)}\par}}"
        case Items():
            opening = r"\begin{itemize}\setlength{\itemsep}{0pt}" + r"\small" * block.quiet
            yield "\n".join([opening, *map(_item, block.items), r"\end{itemize}"])
        case TextTable(html_only=False):
            if block.caption:
                yield rf"\medskip {_escaped(block.caption)}\par\nopagebreak"
            for start in range(0, len(block.rows), _ROWS_ON_A_PAGE):
                last = start + _ROWS_ON_A_PAGE >= len(block.rows)
                yield _table(block, block.rows[start : start + _ROWS_ON_A_PAGE], block.footer if last else None)
        case FigureGroup() if figure_dir and block.figures:
            yield "\n".join(
                rf"\begin{{minipage}}[t]{{0.47\linewidth}}\raggedright\small {_escaped(figure.caption)}\par"
                rf"\includegraphics[width=\linewidth]{{{figure_dir}/{figure.name}.pdf}}\end{{minipage}}\quad"
                for figure in block.figures
            )
        case Commands():
            yield from map(_verbatim, block.lines)


def _item(item: Item) -> str:
    claim = _escaped(item.claim) if item.tone == "plain" else rf"\textbf{{{_escaped(item.claim)}}}"
    return rf"\item {claim} {_escaped(item.detail)}".rstrip()


def _table(table: TextTable, rows: Sequence[Sequence[str]], footer: Sequence[str] | None) -> str:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(_escaped, cells)) + r" \\"

    wrapped = r">{\raggedright\arraybackslash}p{5cm}"
    columns = "".join(wrapped if at in table.text_columns else "r" if at else "l" for at in range(len(table.header)))
    body = [line(table.header), r"\midrule", *map(line, rows), *([r"\midrule", line(footer)] if footer else [])]
    return "\n".join(
        [r"\fit{%", rf"\begin{{tabular}}{{{columns}}}", r"\toprule", *body, r"\bottomrule", r"\end{tabular}}"]
    )
