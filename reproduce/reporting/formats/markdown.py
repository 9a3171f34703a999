"""Tables as Markdown that also reads well in a terminal."""

import re
from collections.abc import Iterator

from tabulate import tabulate

from reproduce.reporting.tables.model import Cell, Note, Section, Table

# An underscore inside a word is already plain text.
_SPECIAL = re.compile(r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])")
_INDENT = "· "


def escape_markdown(text: str) -> str:
    """Return `text` on one line, escaped so that Markdown shows it literally."""
    return _SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def _render_code(text: str) -> str:
    """Return `text` as inline code, with a fence longer than any run of backticks in it."""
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
    """Return `sections` as a Markdown document."""
    return "\n\n".join(block for section in sections for block in _iter_blocks(section)) + "\n"


def render_table(table: Table, notes: list[Note]) -> str:
    """Return `table` as Markdown, with its title above it and `notes` below it."""
    blocks = escape_markdown(table.title), _render_grid(table), "\n".join(map(_render_note, notes))
    return "\n\n".join(filter(None, blocks)) + "\n"
