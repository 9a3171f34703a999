"""Splitting a table into parts that each fit the screen, so that no column is cut off."""

from dataclasses import replace

from reproduce.reporting.tables.model import Table

# Labels longer than _MAX_LABEL characters wrap, and words longer than _MAX_WORD may break.
_MAX_LABEL, _MAX_WORD = 14, 12


def has_long_word(heading: str) -> bool:
    return any(len(word) > _MAX_WORD for word in heading.split())


def split_for_phone(table: Table) -> list[Table]:
    """Return `table` split into parts that fit a screen 390 pixels wide."""
    return _split_table(table, line_length=47, padding=2, min_columns=1)


def split_for_desktop(table: Table) -> list[Table]:
    """Return `table` split into parts that fit a printed page or a screen 768 pixels wide."""
    line_length, padding = 88, 3
    labels = zip(table.label_header, *(row.labels for row in table.rows), strict=True)
    label_width = sum(padding + max(map(_measure_longest_word, column)) for column in labels)
    if label_width + sum(_measure_columns(table, padding)) <= line_length:
        return [table]
    return _split_table(table, line_length, padding, min_columns=2)


def _measure_longest_word(heading: str) -> int:
    """Return the length of the longest word in `heading`, plus one because bold type is wider."""
    return 1 + min(_MAX_WORD, max(map(len, heading.split()), default=0))


def _measure_columns(table: Table, padding: int) -> list[int]:
    """Return the width in characters of each value column of `table`, including `padding`."""
    return [
        padding
        + max(_measure_longest_word(heading), *(len(row.cells[i].text) for row in table.rows))
        for i, heading in enumerate(table.cell_header)
    ]


def _split_table(table: Table, line_length: int, padding: int, min_columns: int) -> list[Table]:
    """Return parts of `table` that fit in `line_length` characters, with `padding` per column.

    A part has at least `min_columns` value columns, even if they exceed `line_length`. Its label
    columns are joined into one column, whose text wraps.
    """
    labels = [", ".join(filter(None, row.labels)) for row in table.rows]
    capacity = (
        line_length - min(_MAX_LABEL, max(map(len, [*labels, *table.label_header]))) - padding
    )
    parts, part_width = [list[int]()], 0
    for index, width in enumerate(_measure_columns(table, padding)):
        if len(parts[-1]) >= min_columns and part_width + width > capacity:
            parts.append([])
            part_width = 0
        parts[-1].append(index)
        part_width += width
    # A short last part takes columns from the previous part, or all of them if too few remain.
    while len(parts) > 1 and min(map(len, parts[-2:])) < min_columns:
        parts[-1].insert(0, parts[-2].pop())
        parts = list(filter(None, parts))
    return [
        replace(
            table,
            label_header=[", ".join(table.label_header)],
            cell_header=[table.cell_header[index] for index in part],
            rows=[
                replace(row, labels=[label], cells=[row.cells[index] for index in part])
                for label, row in zip(labels, table.rows, strict=True)
            ],
        )
        for part in parts
    ]
