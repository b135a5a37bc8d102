"""A report as a LaTeX document with booktabs tables. It needs pdflatex and no font beyond Computer Modern."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from seqarena.reporting.blocks import (
    Block,
    Commands,
    FigureGroup,
    Heading,
    Items,
    Paragraph,
    RenderedFigure,
    TextTable,
    one_line,
)
from seqarena.reporting.names import WithMaths
from seqarena.utils.version import __version__

_ROWS_ON_A_PAGE = 20
_SCORES_ON_A_LINE = 6
_SCORE = re.compile(r"(?P<mean>\(?-?\d\S*) (?:± (?P<half>\S+)|(?P<ends>\[.+))")
_PREAMBLE = r"""\documentclass[10pt]{article}
\usepackage[a4paper,margin=2cm]{geometry}
\usepackage{amsmath,amssymb,array,booktabs,graphicx}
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
    **{"‡": r"$^\ddagger$", "≥": r"$\geq$"},
    **{"“": "``", "”": "''", "‘": "{`}", "’": "'", "…": r"\ldots{}", "ß": r"\ss{}", "ø": r"\o{}", "ł": r"\l{}"},
    "Ł": r"\L{}",
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def latex(title: str, blocks: Iterable[Block], figure_dir: str | None) -> str:
    """`figure_dir` is the folder of the PDF files, if there are any."""
    parts = [part for block in blocks for part in _parts(block, figure_dir)]
    return "\n\n".join([_PREAMBLE, rf"{{\LARGE\bfseries {escaped(title)}\par}}", *parts, "\\end{document}\n"])


def latex_table(table: TextTable) -> str:
    r"""One table and its notes, for `\input`. The float, the caption and the label are the paper's own."""
    texts = (*table.header, *(cell for row in table.rows for cell in row), *table.notes)
    maths = ["amsmath", "amssymb"] * any(isinstance(text, WithMaths) for text in texts)
    lines = [
        made_by([*maths, "array", "booktabs", "graphicx"]),
        r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{\shortstack[l]{%",
        "\\\\[1ex]\n".join(_tabulars(table, len(table.rows))) + r"}}\par\smallskip",
    ]
    if table.notes:
        lines += [r"\noindent\parbox{\linewidth}{\footnotesize\raggedright", *map(escaped, table.notes), r"}\par"]
    return "\n".join(lines) + "\n"


def latex_figure(figure: RenderedFigure, figure_dir: str) -> str:
    r"""A float with its caption, for `\input` from the folder above `figure_dir`."""
    picture = rf"\includegraphics[width=\linewidth]{{{figure_dir}/{figure.name}.pdf}}"
    caption = rf"\caption{{{escaped(figure.caption.rstrip('.'))}.}}\label{{fig:{figure.name}}}"
    return "\n".join([made_by(["graphicx"]), r"\begin{figure}\centering", picture, caption, "\\end{figure}\n"])


def made_by(packages: Sequence[str]) -> str:
    """A file's first line."""
    return f"% Made by seqarena {__version__}." + rf" It needs \usepackage{{{','.join(packages)}}}." * bool(packages)


def escaped(text: str) -> str:
    if isinstance(text, WithMaths):
        return "".join(f"${maths}$" if maths else escaped(plain) for plain, maths in text.pieces)
    unjoined = re.sub("-(?=-)", "-\0", unicodedata.normalize("NFC", one_line(text)))  # or "--params" gets a dash
    safe = "".join("{}" if character == "\0" else _character(character) for character in unjoined)
    return re.sub(r"(?:^|(?<= )|(?<=\{\[\}))-(?=\d)", "$-$", safe)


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
            yield rf"\{'sub' * (block.level - 2)}section*{{{escaped(block.text)}}}"
        case Paragraph():
            font = {"lead": r"\bfseries ", "quiet": r"\small ", "caution": r"\itshape "}.get(block.style, "")
            yield rf"{{{font}{escaped(block.text)}\par}}"
        case Items():
            opening = r"\begin{itemize}\setlength{\itemsep}{0pt}" + r"\small" * block.quiet
            items = (rf"\item {_typeset(it.claim, it.tone != 'plain')} {escaped(it.detail)}" for it in block.items)
            yield "\n".join([opening, *map(str.rstrip, items), r"\end{itemize}"])
        case TextTable(html_only=False):
            if block.caption:
                yield rf"\medskip {escaped(block.caption)}\par\nopagebreak"
            yield from (f"\\fit{{%\n{part}}}" for part in _tabulars(block, _ROWS_ON_A_PAGE))
            if block.notes:
                yield from _parts(Items.of_notes(block.notes), None)
        case FigureGroup() if figure_dir and block.figures:
            yield "\n".join(
                rf"\begin{{minipage}}[t]{{0.47\linewidth}}\raggedright\small {escaped(figure.caption)}\par"
                rf"\includegraphics[width=\linewidth]{{{figure_dir}/{figure.name}.pdf}}\end{{minipage}}\quad"
                for figure in block.figures
            )
        case Commands():
            yield from map(_verbatim, block.lines)


def _typeset(text: str, bold: bool) -> str:
    return rf"\textbf{{{escaped(text)}}}" if bold else escaped(text)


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
    numbers = (at for at in columns[1:] if at not in table.text_columns)
    scores = {at for at in numbers if any(_SCORE.fullmatch(row[at]) for row in table.rows)}

    def line(cells: Sequence[str], index: int) -> str:
        return " & ".join(_cell(cells[at], (index, at) in table.bold, at in scores) for at in columns) + r" \\"

    def heading(cells: Sequence[str]) -> str:
        return " & ".join(_score_heading(cells[at]) if at in scores else escaped(cells[at]) for at in columns) + r" \\"

    wrapped = r">{\raggedright\arraybackslash}p{5cm}"
    kinds = (wrapped if at in table.text_columns else "r@{}l" if at in scores else "r" if at else "l" for at in columns)
    body = [heading(table.header), *([heading(table.subheader)] if table.subheader else []), r"\midrule"]
    body += [line(table.rows[index], index) for index in rows]
    if table.footer and rows.stop == len(table.rows):
        body += [r"\midrule", line(table.footer, len(table.rows))]
    return "\n".join([rf"\begin{{tabular}}{{{''.join(kinds)}}}", r"\toprule", *body, r"\bottomrule", r"\end{tabular}"])


def _score_heading(text: str) -> str:
    """A line for each part, since a heading that is wider than its scores would push them off centre."""
    lines = [escaped(part) for part in ([text] if isinstance(text, WithMaths) else text.split(", "))]
    stacked = r"\begin{tabular}[b]{@{}c@{}}" + r"\\".join(lines) + r"\end{tabular}" if len(lines) > 1 else lines[0]
    return rf"\multicolumn{{2}}{{c}}{{{stacked}}}"


def _cell(text: str, bold: bool, is_score: bool) -> str:
    if not is_score:
        return _typeset(text, bold)
    score = _SCORE.fullmatch(text)
    if score is None and re.fullmatch(r"-?[\d,.]+[†‡*]*", text):
        return f"{_typeset(text, bold)} &"  # its digits stand under those of the means
    if score is None or score["mean"].startswith("("):  # with a shared exponent, the interval belongs inside
        return rf"\multicolumn{{2}}{{c}}{{{_typeset(text, bold)}}}"
    interval = rf"$\pm$\,{_typeset(score['half'], bold)}" if score["half"] else _typeset(score["ends"], bold)
    return rf"{_typeset(score['mean'], bold)} & {{\footnotesize\,{interval}}}"
