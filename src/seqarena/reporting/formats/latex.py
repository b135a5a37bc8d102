"""A report as a LaTeX document with booktabs tables. It needs pdflatex and no font beyond Computer Modern."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from seqarena.reporting.blocks import Block, Commands, FigureGroup, Heading, Items, Paragraph, TextTable, one_line
from seqarena.utils.version import __version__

_ROWS_ON_A_PAGE = 20
_SCORES_ON_A_LINE = 6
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
    "‡": r"$^\ddagger$",
    **{"“": "``", "”": "''", "‘": "{`}", "’": "'", "…": r"\ldots{}", "ß": r"\ss{}", "ø": r"\o{}", "ł": r"\l{}"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def latex(title: str, blocks: Iterable[Block], figure_dir: str | None) -> str:
    """`figure_dir` is the folder of the PDF files, if there are any."""
    parts = [part for block in blocks for part in _parts(block, figure_dir)]
    return "\n\n".join([_PREAMBLE, rf"{{\LARGE\bfseries {_escaped(title)}\par}}", *parts, "\\end{document}\n"])


def latex_table(table: TextTable) -> str:
    r"""One table and its notes, for `\input`. The float, the caption and the label are the paper's own."""
    lines = [
        rf"% Made by seqarena {__version__}. It needs \usepackage{{array,booktabs,graphicx}}.",
        r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{\shortstack[l]{%",
        "\\\\[1ex]\n".join(_tabulars(table, len(table.rows))) + r"}}\par\smallskip",
    ]
    if table.notes:
        lines += [r"\noindent\parbox{\linewidth}{\footnotesize\raggedright", *map(_escaped, table.notes), r"}\par"]
    return "\n".join(lines) + "\n"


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
            items = (rf"\item {_typeset(it.claim, it.tone != 'plain')} {_escaped(it.detail)}" for it in block.items)
            yield "\n".join([opening, *map(str.rstrip, items), r"\end{itemize}"])
        case TextTable(html_only=False):
            if block.caption:
                yield rf"\medskip {_escaped(block.caption)}\par\nopagebreak"
            yield from (f"\\fit{{%\n{part}}}" for part in _tabulars(block, _ROWS_ON_A_PAGE))
            if block.notes:
                yield from _parts(Items.of_notes(block.notes), None)
        case FigureGroup() if figure_dir and block.figures:
            yield "\n".join(
                rf"\begin{{minipage}}[t]{{0.47\linewidth}}\raggedright\small {_escaped(figure.caption)}\par"
                rf"\includegraphics[width=\linewidth]{{{figure_dir}/{figure.name}.pdf}}\end{{minipage}}\quad"
                for figure in block.figures
            )
        case Commands():
            yield from map(_verbatim, block.lines)


def _typeset(text: str, bold: bool) -> str:
    return rf"\textbf{{{_escaped(text)}}}" if bold else _escaped(text)


def _tabulars(table: TextTable, most_rows: int) -> Iterator[str]:
    """A wide table of scores is cut into even parts, since shrinking it would leave it too small to read."""
    others = range(1, len(table.header))
    parts = -(-len(others) // _SCORES_ON_A_LINE) if table.scores_only else 1
    width = -(-len(others) // parts) or 1
    for left in range(0, len(others) or 1, width):
        for top in range(0, len(table.rows), most_rows):
            yield _tabular(table, range(len(table.rows))[top : top + most_rows], [0, *others[left : left + width]])


def _tabular(table: TextTable, rows: range, columns: Sequence[int]) -> str:
    """A column of scores with intervals is two in LaTeX, so that the signs line up."""
    scores = {at for at in columns[1:] if at not in table.text_columns and any(" ± " in row[at] for row in table.rows)}

    def line(cells: Sequence[str], index: int) -> str:
        return " & ".join(_cell(cells[at], (index, at) in table.bold, at in scores) for at in columns) + r" \\"

    def heading(cells: Sequence[str]) -> str:
        return " & ".join(_score_heading(cells[at]) if at in scores else _escaped(cells[at]) for at in columns) + r" \\"

    wrapped = r">{\raggedright\arraybackslash}p{5cm}"
    kinds = (wrapped if at in table.text_columns else "r@{}l" if at in scores else "r" if at else "l" for at in columns)
    body = [heading(table.header), *([heading(table.subheader)] if table.subheader else []), r"\midrule"]
    body += [line(table.rows[index], index) for index in rows]
    if table.footer and rows.stop == len(table.rows):
        body += [r"\midrule", line(table.footer, len(table.rows))]
    return "\n".join([rf"\begin{{tabular}}{{{''.join(kinds)}}}", r"\toprule", *body, r"\bottomrule", r"\end{tabular}"])


def _score_heading(text: str) -> str:
    """A line for each part, since a heading that is wider than its scores would push them off centre."""
    lines = [_escaped(part) for part in text.split(", ")]
    stacked = r"\begin{tabular}[b]{@{}c@{}}" + r"\\".join(lines) + r"\end{tabular}" if len(lines) > 1 else lines[0]
    return rf"\multicolumn{{2}}{{c}}{{{stacked}}}"


def _cell(text: str, bold: bool, is_score: bool) -> str:
    if not is_score:
        return _typeset(text, bold)
    mean, sign, interval = text.partition(" ± ")
    if not sign or mean.startswith("("):  # with a shared exponent, the interval belongs inside
        return rf"\multicolumn{{2}}{{c}}{{{_typeset(text, bold)}}}"
    return rf"{_typeset(mean, bold)} & {{\footnotesize\,$\pm$\,{_typeset(interval, bold)}}}"
