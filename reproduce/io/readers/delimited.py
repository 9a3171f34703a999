"""Delimited text, such as CSV and TSV, parsed by pandas."""

import csv
import re
import warnings
from collections.abc import Collection, Iterator
from itertools import chain, islice, zip_longest
from typing import TextIO

import pandas as pd

from reproduce.errors import ReproduceError, UsageError
from reproduce.formatting import format_rows
from reproduce.io.cells import NA_STRINGS, are_code_lists
from reproduce.io.inference.layout import (
    SAMPLE_ROWS,
    Rows,
    describe_skipped_rows,
    infer_decimal,
    infer_header,
    infer_separator,
    split_lines,
)
from reproduce.io.readers.source import Source
from reproduce.io.schema import Layout
from reproduce.io.table import ReadHints, TableMetadata, make_table
from reproduce.options import FileOptions

_SAMPLE_CHARACTERS, _MIN_SAMPLE_LINES = 200_000, 12
_WIDE = 2_000  # with this many columns, pandas' chunks have so few rows that parsing is slow
# Without `float_precision`, pandas before 3.1 reads only 17 digits, leading zeros included.
# Version 3.1 deprecates that parameter.
_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def read_delimited(source: Source, options: FileOptions, hints: ReadHints) -> pd.DataFrame:
    """Infer the layout from the first lines, and then parse the data rows with pandas."""
    title = source.title
    with source.open_text() as file:
        lines = list(_sample_lines(source.iter_lines(file), options.header or 0))
        separator = _parse_separator(options) or infer_separator(lines)
        reader, rows, line_ends = split_lines(lines, separator), [], [0]
        for row in _check_field_size(reader, title):
            rows.append([cell.strip() for cell in row])
            line_ends.append(reader.line_num)
        header, names, data_start = infer_header(rows, options, hints.names)
        if not rows[data_start:]:
            raise ReproduceError(f"{title} has no rows of data.")
        sample = [row for row in rows[data_start:] if any(row)]
        text_columns = set(hints.select_text_columns(names))
        columns = islice(zip_longest(*sample, fillvalue=""), min(len(names), _WIDE))
        text_columns.update(index for index, column in enumerate(columns) if are_code_lists(column))
        cells = (c for row in sample for i, c in enumerate(row[:_WIDE]) if i not in text_columns)
        decimal = options.decimal or infer_decimal(cells, separator, hints.decimal, title)
        for row in sample:
            text_columns.update(i for i, cell in enumerate(row[:_WIDE]) if _is_digit_code(cell))
        layout = Layout(format="CSV", separator=separator, decimal=decimal or ".", header=header)

        def rewind_to_data() -> TextIO:
            file.seek(0)
            for _ in range(line_ends[data_start]):
                file.readline()
            return file

        try:
            frame = _parse_rows(rewind_to_data(), layout, len(names), text_columns, sample)
        except pd.errors.ParserError as error:
            raise _translate_error(str(error), title, len(names), data_start) from error
        frame.index += data_start + 1
        if (is_overlong := frame.pop(len(names)).notna()).any():
            raise _make_overlong_error(frame.index[is_overlong], title, len(names))
        if frame.iloc[:, -1].hasnans:
            data_rows = _check_field_size(split_lines(rewind_to_data(), separator), title)
            frame = _drop_blank_lines(frame, enumerate(data_rows, data_start + 1), title, names)
    unparsed = frame.select_dtypes(exclude=["number", "bool"])
    _reject_stray_quotes(unparsed, title, separator, len(names))
    if decimal is None:  # the sampled rows held only integers
        values = pd.unique(unparsed.drop(columns=text_columns, errors="ignore").to_numpy().ravel())
        decimal = infer_decimal(values, separator, hints.decimal, title) or hints.decimal or "."
        layout = Layout(format="CSV", separator=separator, decimal=decimal, header=header)
    messages = describe_skipped_rows(header, data_start, title)
    return make_table(frame, names, TableMetadata(title, layout, messages))


def _is_digit_code(cell: str) -> bool:
    """Return whether parsing these digits would lose information, as with 007 or a long id."""
    return cell.isdecimal() and len(cell) > 1 and (cell[0] == "0" or len(cell) > 15)


def _sample_lines(lines: Iterator[str], header: int) -> Iterator[str]:
    yield from islice(lines, header + _MIN_SAMPLE_LINES)
    size = 0
    for line in islice(lines, SAMPLE_ROWS):
        yield line
        if (size := size + len(line)) > _SAMPLE_CHARACTERS:
            return


def _parse_separator(options: FileOptions) -> str | None:
    separator = _SEPARATOR_NAMES.get((options.separator or "").lower(), options.separator)
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise UsageError(f"--separator {separator!r}: give one ASCII character, tab or space.")
    return separator


def _check_field_size(rows: Iterator[list[str]], title: str) -> Iterator[list[str]]:
    try:
        yield from rows
    except csv.Error as error:
        raise ReproduceError(
            f"{title} has a cell of over {csv.field_size_limit():,} characters, which is the "
            "limit. Shorten it, or look for a quote that is never closed."
        ) from error


def _parse_rows(
    file: TextIO, layout: Layout, width: int, text_columns: Collection[int], sample: Rows
) -> pd.DataFrame:
    """Parse `width` columns and an extra one, which exposes rows that pandas would truncate."""
    # pandas rebuilds the markers for each column, so a wide table passes only those in `sample`.
    markers = NA_STRINGS if width < _WIDE else NA_STRINGS.intersection(chain([""], *sample))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.ParserWarning)
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        frame = pd.read_csv(
            file,
            sep=layout.separator,
            decimal=layout.decimal,
            header=None,
            names=range(width + 1),
            index_col=False,
            dtype=dict.fromkeys(text_columns, object),
            keep_default_na=False,
            na_values={i: [""] if i in text_columns else markers for i in range(width + 1)},
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=width < _WIDE,
            **_EXACT_FLOATS,
        )
    # Copying consolidates the columns into one block, which is much faster to slice.
    return frame if width < _WIDE else frame.copy()


def _drop_blank_lines(
    frame: pd.DataFrame, rows: Iterator[tuple[int, list[str]]], title: str, names: list[str]
) -> pd.DataFrame:
    """Drop blank lines, and reject the short rows that pandas pads. A single cell is a footnote."""
    width = max((index + 1 for index, name in enumerate(names) if name), default=frame.shape[1])
    blank, short = [], []
    for number, row in rows:
        if len(row) < 2 and not "".join(row).strip():
            blank.append(number)
        elif 1 < len(row) < width and any(map(str.strip, row)):
            short.append(number)
    if short:
        raise ReproduceError(
            f"{title}, {format_rows(short)}: there are fewer cells than the table's {width} "
            "columns, so they cannot be matched. Write an empty cell or NA for a missing value."
        )
    return frame if width == 1 else frame.drop(index=blank, errors="ignore")


def _reject_stray_quotes(unparsed: pd.DataFrame, title: str, separator: str, width: int) -> None:
    """Raise ReproduceError if two stray quotes, such as inch marks, merged rows into one cell."""
    if unparsed.shape[1] >= _WIDE:
        return
    for _, column in unparsed.items():
        spanning = [cell for cell in column.unique() if isinstance(cell, str) and "\n" in cell]
        if spanning and all(c.count(separator) == c.count("\n") * (width - 1) for c in spanning):
            raise ReproduceError(
                f"{title}, {format_rows(column.index[column.isin(spanning)])}: a cell starts with "
                "a quote that is closed only in a later row. Remove that quote, or put quotes "
                "around the cell and double those inside it."
            )


def _make_overlong_error(rows: Collection[int], title: str, width: int) -> ReproduceError:
    return ReproduceError(
        f"{title}, {format_rows(rows)}: a cell lies outside the table's {width} "
        "columns. Remove it, or put quotes around text that contains the separator."
    )


def _translate_error(message: str, title: str, width: int, data_start: int) -> ReproduceError:
    if match := re.search(r"Expected \d+ fields in line (\d+)", message):
        return _make_overlong_error([data_start + int(match[1])], title, width)
    if match := re.search(r"EOF inside string starting at row (\d+)", message):
        row = data_start + int(match[1]) + 1
        return ReproduceError(f"{title}, row {row}: a quote is never closed. Close it.")
    return ReproduceError(f"{title} cannot be read as CSV: {' '.join(message.split())}")
