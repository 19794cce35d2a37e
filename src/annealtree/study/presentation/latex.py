"""A table as LaTeX, to be `\\input` under the packages array, booktabs and longtable.

LaTeX lets a table run off the page without an error, and a researcher may add any number of rows
and columns. So every frame is a longtable, which breaks between pages, and one that is too wide is
first wrapped and then dealt into panels that repeat its leading columns.
"""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import pandas as pd

from annealtree.study.presentation.markup import Bold, Table, flatten, plain

# Widths are in multiples of the type's size, which is 8 points.
_POINTS = 8
_LINE = 53.0  # 15 cm
_GUTTER = 1.0
_WRAPS = range(30, 7, -1)  # the widths at which long cells may wrap, from the most generous
_PANEL_WRAP = 14
_NARROWEST_HEADING = 4.0
_MOST_ROWS_KEPT_TOGETHER = 12
_EMS = (
    dict.fromkeys(" .,:;'!|iljI[]", 0.33)
    | dict.fromkeys("()-ftrs", 0.42)
    | dict.fromkeys("+%&#@<>=mwMW±≤≥", 0.9)
)

_OPENING = (
    r"% Needs \usepackage{array,booktabs,longtable}, and lines of at least 15 cm.",
    r"\begingroup",
    r"\fontsize{8}{10}\selectfont",
    r"\setlength{\tabcolsep}{4pt}",
    r"\setlength{\LTcapwidth}{\linewidth}",
    r"\setlength{\LTpre}{\smallskipamount}",
)
_ESCAPES = {character: f"\\{character}" for character in "&%$#{}"} | {
    "_": r"\_\allowbreak{}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these two would be read as options of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "†": r"\dag{}",
    "±": r"$\pm$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "\N{MINUS SIGN}": "$-$",
    "\N{NO-BREAK SPACE}": "~",
}
_GREEK = re.compile(r"GREEK SMALL LETTER (?!OMICRON)(\w+)$")
_MINUS = re.compile(r"(?<![^\s(\[])-(?=\d)")
_INTERVAL = re.compile(r"\[[-+\d.]+, [-+\d.]+\]")
_NUMERIC = re.compile(r"(?:[-+\d\s.,%±()\[\]/:]|to|of)*")


def escape(value: Any) -> str:
    """Return LaTeX that shows a cell or a text as it is."""
    return _escape(_typeset(value), isinstance(value, Bold))


def latex(table: Table, label: str) -> str:
    """Format a table as LaTeX. It keeps its own number, and `\\ref{tab:LABEL}` gives that."""
    lines = list(_OPENING)
    caption = escape(table.caption)
    if table.title:
        caption = f"{escape(Bold(table.title))} {caption}"
    if table.number:
        lines.append(rf"\renewcommand{{\thetable}}{{{table.number}}}")
    heading = [rf"\caption{{{caption}}}\label{{tab:{label}}}\\"]
    n_tables = 0
    for part, following in zip(table.parts, [*table.parts[1:], None], strict=False):
        if isinstance(part, pd.DataFrame):
            for panel in _panels(part):
                lines += _longtable(panel, heading)
                heading, n_tables = [], n_tables + 1
                # Each longtable takes a number. Only the first keeps it, if it has none of its own.
                if table.number or n_tables > 1:
                    lines.append(r"\addtocounter{table}{-1}")
        elif isinstance(following, pd.DataFrame):
            heading.append(escape(part))
        else:
            lines.append(rf"\noindent {escape(part)}\par\medskip")
    if not n_tables:
        lead = escape(Bold(f"Table {table.number}.")) + " " if table.number else ""
        lines.insert(len(_OPENING), rf"\noindent {lead}{caption}\par\medskip")
    return "\n".join([*lines, r"\endgroup"]) + "\n"


@dataclass(frozen=True)
class _Column:
    heading: str
    cells: list[str]
    bold: list[bool]
    numeric: bool

    @property
    def natural(self) -> float:
        """The width at which no cell wraps. The heading may."""
        widest = max(map(_width, self.cells), default=0.0) * (1.15 if any(self.bold) else 1)
        heading = min(_width(self.heading), _NARROWEST_HEADING)
        return max(widest, heading, *map(_width, _words(self.heading)))

    def width(self, wrap: float) -> float:
        """Return the width if cells wrap at `wrap`. No word is broken."""
        words = [word for text in (self.heading, *self.cells) for word in _words(text)]
        return max(min(self.natural, wrap), *map(_width, words))


_Panel = list[tuple[_Column, float]]


def _panels(frame: pd.DataFrame) -> list[_Panel]:
    """Return the columns of each panel, with their widths."""
    frame, n_keys = flatten(frame)
    columns = [
        _Column(
            _typeset(name),
            [_typeset(value) for value in values],
            [isinstance(value, Bold) for value in values],
            all(_NUMERIC.fullmatch(plain(value)) for value in values),
        )
        for name, values in frame.astype(object).items()
    ]
    for wrap in _WRAPS:
        if _span(whole := [(column, column.width(wrap)) for column in columns]) <= _LINE:
            return [whole]
    sized = [(column, column.width(_PANEL_WRAP)) for column in columns]

    def dealt(line: float) -> list[_Panel]:
        panels = [sized[: n_keys + 1]]
        for column in sized[n_keys + 1 :]:
            if _span([*panels[-1], column]) > line:
                panels.append(sized[:n_keys])
            panels[-1].append(column)
        return panels

    # The shortest line that needs no more panels makes them the most even.
    return min((dealt(line) for line in range(int(_LINE) + 1)), key=len)


def _span(panel: _Panel) -> float:
    return sum(width + _GUTTER for _, width in panel) - _GUTTER


def _longtable(panel: _Panel, heading: list[str]) -> list[str]:
    """Set a panel under its heading: the caption, if it has one, and introductions."""
    specification, names = [], []
    for column, width in panel:
        side, ragged = ("r", r"\raggedleft") if column.numeric else ("l", r"\raggedright")
        name, points = _escape(column.heading), f"{{{_POINTS * width:.0f}pt}}"
        if _width(column.heading) > width:
            name = rf"\parbox[b]{points}{{{ragged}\strut {name}\strut}}"
        names.append(name)
        wraps = width < column.natural
        specification.append(rf">{{{ragged}\arraybackslash}}p{points}" if wraps else side)
    head = [r"\toprule", " & ".join(names) + r" \\", r"\midrule"]
    # A box of no width, so that a long introduction does not stretch the last column.
    across = rf"\multicolumn{{{len(panel)}}}{{@{{}}c@{{}}}}{{\makebox[0pt]{{\parbox{{\linewidth}}"
    above = [
        line if line.startswith(r"\caption") else rf"{across}{{\centering {line}\strut}}}}}}\\"
        for line in heading
    ]
    cells = zip(*(map(_escape, column.cells, column.bold) for column, _ in panel), strict=True)
    rows = [" & ".join(row) for row in cells]
    end = r" \\*" if len(rows) <= _MOST_ROWS_KEPT_TOGETHER else r" \\"
    if any(width < column.natural for column, width in panel):
        end += r" \noalign{\vskip 2pt}"
    return [
        rf"\begin{{longtable}}{{@{{}}{''.join(specification)}@{{}}}}",
        *above,
        *head,
        r"\endfirsthead",
        *head,
        r"\endhead",
        r"\bottomrule",
        r"\endfoot",
        *(row + end for row in rows[:-1]),
        *(rf"{row} \\" for row in rows[-1:]),
        r"\end{longtable}",
    ]


def _typeset(value: Any) -> str:
    """Return a cell's text with true minus signs, and each interval kept on one line."""
    text = _INTERVAL.sub(lambda found: found[0].replace(" ", "\N{NO-BREAK SPACE}"), plain(value))
    return _MINUS.sub("\N{MINUS SIGN}", text)


def _escape(text: str, bold: bool = False) -> str:
    text = re.sub("-(?=-)", "-{}", "".join(map(_character, text)))
    return rf"\textbf{{{text}}}" if bold else text


def _character(character: str) -> str:
    if greek := _GREEK.match(unicodedata.name(character, "")):
        return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
    return _ESCAPES.get(character, character)


def _words(text: str) -> list[str]:
    return re.split(r" |(?<=_)", text)


def _width(text: str) -> float:
    """Estimate a text's width in Computer Modern, a little generously."""
    return sum(
        _EMS.get(character, 0.83 if character.isupper() or not character.isascii() else 0.54)
        for character in text.replace("\N{NO-BREAK SPACE}", " ")
    )
