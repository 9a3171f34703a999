"""Tables as Markdown that also reads well in a terminal."""

import re
from collections.abc import Iterator

from tabulate import tabulate

from reproduce.reporting.tables.model import Cell, Note, Section, Table

# An underscore inside a word is already plain text.
_SPECIAL = re.compile(r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])")
_INDENT = "· "


def escape_markdown(text: str) -> str:
    """Write text on one line, so that Markdown shows it as it is."""
    return _SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def _render_code(text: str) -> str:
    """Write text as inline code, whatever backticks it holds."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " * ("`" in text)
    return f"{fence}{padding}{' '.join(text.splitlines())}{padding}{fence}"


def _render_cell(cell: Cell) -> str:
    return (
        f"**{escape_markdown(cell.text)}**" if cell.bold else escape_markdown(cell.text)
    ) + cell.marks


def _render_grid(table: Table) -> str:
    lines = []
    for row in table.rows:
        if row.has_rule:
            lines.append([""] * len(table.header))
        labels = [
            _INDENT * (row.is_detail and bool(text)) + escape_markdown(text) for text in row.labels
        ]
        lines.append([*labels, *map(_render_cell, row.cells)])
    alignment = ["left"] * len(table.label_header) + ["right"] * len(table.cell_header)
    return tabulate(
        lines,
        list(map(escape_markdown, table.header)),
        "pipe",
        colalign=alignment,
        disable_numparse=True,
    )


def _render_note(note: Note) -> str:
    return f"- {escape_markdown(note.text)}" + (
        f" {_render_code(note.command)}." if note.command else ""
    )


def _iter_blocks(section: Section) -> Iterator[str]:
    yield f"## {escape_markdown(section.title)}"
    yield escape_markdown(section.source)
    for table in section.tables:
        yield f"### {escape_markdown(table.title)}"
        yield _render_grid(table)
    if section.notes:
        yield "\n".join(map(_render_note, section.notes))


def render_sections(sections: list[Section]) -> str:
    return "\n\n".join(block for section in sections for block in _iter_blocks(section)) + "\n"


def render_table(table: Table, notes: list[Note]) -> str:
    """Write one table, with its title and the notes on its marks."""
    blocks = escape_markdown(table.title), _render_grid(table), "\n".join(map(_render_note, notes))
    return "\n\n".join(filter(None, blocks)) + "\n"
