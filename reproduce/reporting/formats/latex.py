"""Tables as a LaTeX document, or a single one for \\input, which needs only booktabs."""

import re
import unicodedata
from collections.abc import Iterator

from reproduce.reporting.tables.model import Cell, Note, Section, Table

_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=15mm]{geometry}
\usepackage{booktabs,graphicx,float}
\usepackage[labelformat=empty,singlelinecheck=false]{caption}
\newcommand{\fitted}[1]{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}}
\setlength{\parindent}{0pt}
\begin{document}
\raggedright"""

_SYMBOLS = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the line break \\, LaTeX would read [ or * as an argument of that command.
    "[": "{[}",
    "*": "{*}",
    "`": "{`}",
    "-": "{-}",
    "–": "--",
    "×": r"$\times$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "§": r"\S{}",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "°": r"$^\circ$",
    "−": "$-$",
    "±": r"$\pm$",
    "\N{MICRO SIGN}": r"$\mu$",
    "ß": r"\ss{}",
    "ø": r"\o{}",
}
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma "
    "sigma tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SYMBOLS |= {
    letter: f"$\\{name}$"
    for letter, name in zip(
        "αβγδεζηθικλμνξπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_NAMES.split(), strict=True
    )
}
# LaTeX has no commands for the Greek letters that look like Latin ones.
_SYMBOLS |= dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def _escape_character(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if character.isascii() and character.isprintable():
        return character
    letter, *accents = list(unicodedata.normalize("NFD", character))
    # This is a Greek letter with an acute accent.
    if letter.isalpha() and letter in _SYMBOLS and accents == ["\u0301"]:
        return rf"$\acute{{{_SYMBOLS[letter].strip('$')}}}$"
    if letter.isascii() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    # pdflatex fails on a character that its fonts lack, so the code point is printed instead.
    return f"{{[}}U+{ord(character):04X}]"


def escape_latex(text: str) -> str:
    """Return `text` escaped so that pdflatex prints it literally."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    escaped = "".join(map(_escape_character, text))
    # A single hyphen forms no ligature, so it needs no braces.
    return re.sub(r"(?<=\w)\{-\}(?=\w)", "-", escaped)


def _render_cell(cell: Cell) -> str:
    text = escape_latex(cell.text).replace("{-}", "$-$")
    return (rf"\textbf{{{text}}}" if cell.bold else text) + escape_latex(cell.marks)


def _render_tabular(table: Table) -> str:
    alignment = "l" * len(table.label_header) + "r" * len(table.cell_header)
    header = " & ".join(map(escape_latex, table.header))
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header + r" \\", r"\midrule"]
    for row in table.rows:
        labels = [r"\quad " * row.is_detail + escape_latex(label) for label in row.labels]
        lines += [r"\midrule"] * row.has_rule
        lines.append(" & ".join([*labels, *map(_render_cell, row.cells)]) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _render_float(placement: str, caption: str, label: str, *body: str) -> str:
    head = (
        rf"\begin{{table}}[{placement}]",
        rf"\caption{{{escape_latex(caption)}}}",
        rf"\label{{tab:{label}}}",
    )
    return "\n".join([*head, *body, r"\end{table}"])


def _render_note(note: Note) -> str:
    return escape_latex(note.text) + (
        rf" \texttt{{{escape_latex(note.command)}}}." if note.command else ""
    )


def _render_section(section: Section) -> Iterator[str]:
    yield rf"\section*{{{escape_latex(section.title)}}}"
    yield escape_latex(section.source)
    for table in section.tables:
        yield _render_float(
            "H", table.title, table.label, rf"\fitted{{\small{_render_tabular(table)}}}"
        )
    if section.notes:
        yield r"\begin{itemize}\footnotesize\setlength{\itemsep}{0pt}"
        yield from (rf"\item {_render_note(note)}" for note in section.notes)
        yield r"\end{itemize}"


def render_sections(sections: list[Section]) -> str:
    """Return `sections` as a complete LaTeX document."""
    body = (row for section in sections for row in _render_section(section))
    return "\n".join([_PREAMBLE, *body, r"\end{document}", ""])


def render_table(table: Table, notes: list[Note]) -> str:
    """Return `table` and its `notes` as a LaTeX float, which the including document numbers."""
    footnotes = (rf"\par\smallskip{{\footnotesize {_render_note(note)}}}" for note in notes)
    return (
        _render_float(
            "ht",
            table.caption,
            table.label,
            r"\centering\small",
            _render_tabular(table),
            *footnotes,
        )
        + "\n"
    )
