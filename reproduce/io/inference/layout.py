"""Inferring a table's layout from its first rows.

| inference    | rule                                                     | overridden by |
| separator    | the one that gives the most numbers, then equal widths   | --separator   |
| header       | the row with the expected names, or text above numbers   | --header      |
| decimal mark | the one that most numbers have                           | --decimal     |
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from reproduce.errors import ReproduceError, UsageError
from reproduce.formatting import format_count
from reproduce.io.cells import NUMERIC_NA_STRINGS, is_number
from reproduce.io.names import normalize_column_name
from reproduce.options import FileOptions

Rows: TypeAlias = list[list[str]]
SAMPLE_ROWS = 200
_SAMPLE_COLUMNS = 100
_AMBIGUOUS_NUMBER = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")  # such as 1,234 or 1.234


def infer_header(
    rows: Rows, options: FileOptions, expected_names: Sequence[str]
) -> tuple[int, list[str], int]:
    """Return the header's row number or 0, a name per column, and the first data row's index.

    A row that contains `expected_names` is the header even if its cells look like data.
    """
    if options.header is not None and not 0 <= options.header <= len(rows):
        raise UsageError(f"--header {options.header}: give a row from 1 to {len(rows)}, or 0.")
    if options.header is not None:
        header = options.header
    elif options.transpose:  # sample names may be numbers, and the corner cell may be empty
        cell_counts = [sum(map(bool, row)) for row in rows]
        min_count = max(2, _find_mode(cell_counts) - 1)
        header = next((row for row, count in enumerate(cell_counts, 1) if count >= min_count), 0)
    else:
        header = _find_header_row(rows, expected_names)
    names, data_start = rows[header - 1] if header else [], header
    if not header:  # skip only rows with a single text cell, as any other row could be data
        data_rows = (i for i, row in enumerate(rows) if any(row[1:]) or any(map(is_number, row)))
        data_start = next(data_rows, 0)
    sample = [row for row in rows[data_start:] if any(row)]
    if names and _has_row_names(names, sample):
        names = ["", *names]
    return header, names + [""] * (_find_mode(map(len, sample)) - len(names)), data_start


def describe_skipped_rows(header: int, data_start: int, title: str) -> tuple[str, ...]:
    count = data_start - bool(header)
    return (f"Skipped {format_count(count, 'row')} above the table in {title}.",) if count else ()


def infer_decimal(
    cells: Iterable[object], separator: str | None, default: str | None, title: str
) -> str | None:
    """Return the decimal mark: `default` if it is ambiguous, and None if no number has one."""
    texts = [cell.strip() for cell in cells if isinstance(cell, str)]
    commas = [text for text in texts if "," in text and is_number(text, ",")]
    points = (text for text in texts if "." in text and is_number(text, "."))
    if not commas and any(not _AMBIGUOUS_NUMBER.fullmatch(number) for number in points):
        return "."
    by_mark = {".": [text for text in texts if "." in text and is_number(text, ".")], ",": commas}
    votes = {
        mark: sum(not _AMBIGUOUS_NUMBER.fullmatch(number) for number in numbers)
        for mark, numbers in by_mark.items()
    }
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if by_mark["."] and separator != ";":  # points separate thousands only beside decimal commas
        return "."
    if not (ambiguous := by_mark[","] + by_mark["."]) or default:
        return default if ambiguous else None
    raise ReproduceError(
        f"{title}: the mark in {ambiguous[0]!r} could mark thousands or decimals. Save the file "
        "without thousands separators or, if it is the decimal mark, pass it to --decimal."
    )


def split_lines(lines: Iterable[str], separator: str) -> Any:
    """Return a `csv.reader` of `lines`. Consecutive spaces count as one separator."""
    if separator == " ":
        lines = (line.rstrip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def infer_separator(lines: list[str]) -> str:
    """Return the separator with which `lines` look most like a table."""
    # The comma loses ties, because a line such as "1,5;2,5" also splits evenly at its commas.
    scores = {separator: _score_separator(lines, separator) for separator in "\t;|,"}
    best = max(scores, key=lambda separator: scores[separator][:2])
    does_split, number_count, _, _ = scores[best]
    if not number_count:
        best = max(scores, key=scores.__getitem__)
    space_score = _score_separator(lines, " ")
    does_space_split, _, _, is_space_numeric = space_score
    if not does_split:
        return " " if does_space_split else ","
    # Spaces also occur inside cells and after separators, so they need strong evidence.
    is_uniform = len({len(row) for row in _split_rows(lines, best)}) == 1
    is_padded = sum(f"{best} " in line for line in lines) > len(lines) / 2
    is_space_better = is_space_numeric and space_score[:3] > scores[best][:3]
    return " " if is_space_better and not (is_uniform or is_padded) else best


def _split_rows(lines: list[str], separator: str) -> Iterator[list[str]]:
    """Yield the nonblank rows of `lines`."""
    with suppress(csv.Error):  # with the wrong separator, a wide row exceeds the field size limit
        yield from (row for row in split_lines(lines, separator) if any(map(str.strip, row)))


def _score_separator(lines: list[str], separator: str) -> tuple[bool, int, int, bool]:
    """Return a sort key: (splits the rows, numeric cells, rows of modal width, mostly numeric)."""
    rows = list(_split_rows(lines, separator))
    widths = list(map(len, rows))
    width = _find_mode(widths)
    tail = [row for row in rows[len(rows) // 2 :] if len(row) > 1]  # skips any titles
    cells = [cell for row in tail for cell in row[:_SAMPLE_COLUMNS] if cell.strip()]
    number_count = sum(map(is_number, cells))
    return width > 1, number_count, widths.count(width), 2 * number_count >= len(cells) > 0


def _find_header_row(rows: Rows, expected_names: Sequence[str]) -> int:
    """Return the header's 1-based row number, or 0 if there is none."""
    cell_counts = [sum(map(bool, row)) for row in rows]
    width = _find_mode(filter(None, cell_counts))
    # Titles and notes have few nonempty cells. A header's first cell may be empty.
    wide_rows = [
        index
        for index, count in enumerate(cell_counts)
        if count > width / 2 or (count == width - 1 > 0 and not rows[index][0])
    ]
    # Only the second half is used, so that a short file's titles and header cannot outvote data.
    numeric = _find_numeric_columns([rows[index] for index in wide_rows[len(wide_rows) // 2 :]])
    expected_keys = set(map(normalize_column_name, expected_names))
    candidates = []
    for index in wide_rows:
        row = rows[index]
        if expected_keys and expected_keys <= set(map(normalize_column_name, row)):
            return index + 1
        cells = [
            row[i] for i in numeric if i < len(row) and row[i].lower() not in NUMERIC_NA_STRINGS
        ]
        if cells and not any(map(is_number, cells)):
            candidates.append(index)
        elif numeric and any(row[width - 1 :]):
            break  # this row could be data, so the header cannot be below it
    if numeric or not wide_rows:
        return 1 + max(candidates, key=cell_counts.__getitem__, default=-1)
    # In a table of text, the header is a row whose cells never recur below it.
    first = next(index for index in wide_rows if cell_counts[index] >= width)
    pairs = (pair for row in rows[first + 1 :] for pair in zip(rows[first], row, strict=False))
    return 0 if any(name and name == cell for name, cell in pairs) else first + 1


def _find_numeric_columns(rows: Rows) -> list[int]:
    votes: Counter[int] = Counter()
    for row in rows:
        for index, cell in enumerate(row[:_SAMPLE_COLUMNS]):
            if cell.lower() not in NUMERIC_NA_STRINGS:
                votes[index] += 1 if is_number(cell) else -1
    return [index for index, balance in votes.items() if balance >= 0]


def _has_row_names(names: list[str], sample: Rows) -> bool:
    """Detect R's layout, in which each row starts with a name that has no cell in the header."""
    row_names = {row[0] for row in sample if row[0].isdecimal() or not is_number(row[0])}
    return (
        all(len(row) == len(names) + 1 for row in sample)
        and any(row[-1] for row in sample)
        and len(row_names) == len(sample)
    )


def _find_mode(values: Iterable[int]) -> int:
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value), default=0)
