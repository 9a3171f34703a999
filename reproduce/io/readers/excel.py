"""Excel workbooks, read by openpyxl. Titles and blank rows are handled as in CSV."""

import warnings
from itertools import islice
from typing import Any

import pandas as pd

from reproduce.errors import ReproduceError, UsageError
from reproduce.formatting import format_quoted
from reproduce.io import cells
from reproduce.io.inference.layout import (
    SAMPLE_ROWS,
    Rows,
    describe_skipped_rows,
    infer_decimal,
    infer_header,
)
from reproduce.io.names import ColumnLookup, resolve_names
from reproduce.io.readers.source import Source
from reproduce.io.schema import Layout
from reproduce.io.table import ReadHints, TableMetadata, make_table
from reproduce.options import FileOptions

_MAX_CELLS = 20_000_000


def read_excel(source: Source, options: FileOptions, hints: ReadHints) -> pd.DataFrame:
    """Read one sheet of a workbook, with the cached results of its formulas."""
    from openpyxl import load_workbook  # an optional dependency

    with warnings.catch_warnings(action="ignore"):  # openpyxl warns about styles that it drops
        book = load_workbook(source.rewind_file(), read_only=True)
        sheets = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
        name = _select_sheet(book, sheets, options, hints, source.title)
        grid = _read_grid(book[name], source.title)
        is_formula = grid.map(_is_formula).to_numpy(dtype=bool)
        if is_formula.any():
            results = load_workbook(source.rewind_file(), read_only=True, data_only=True)
            grid = _read_grid(results[name], source.title).reindex_like(grid)
            _reject_uncalculated(grid.to_numpy()[is_formula], source.title)
    sample = _to_text_rows(grid.iloc[: SAMPLE_ROWS + (options.header or 0)])
    header, names, data_start = infer_header(sample, options, hints.names)
    text_columns = set(hints.select_text_columns(names))
    columns = {
        index: column if index in text_columns else column.infer_objects()
        for index, column in grid.iloc[data_start:].items()
    }
    frame = pd.DataFrame(columns)
    # A date cell declares no type for its column, so dates are inferred as they are in CSV.
    for index in frame.select_dtypes(["datetime", "timedelta"]):
        frame[index] = frame[index].astype(object)
    unparsed = frame.drop(columns=text_columns).select_dtypes(exclude="number").to_numpy().ravel()
    decimal = options.decimal or infer_decimal(unparsed, None, hints.decimal, source.title)
    messages = describe_skipped_rows(header, data_start, source.title)
    if len(sheets) > 1 and options.sheet is None:
        messages += (f"Read the sheet {name!r} of {source.title}. --sheet names another.",)
    layout = Layout(format="Excel", decimal=decimal or ".", header=header, sheet=name)
    return make_table(frame, names, TableMetadata(source.title, layout, messages))


def _select_sheet(
    book: Any, visible: list[str], options: FileOptions, hints: ReadHints, title: str
) -> str:
    """Return the sheet of `--sheet`, or else the first whose header has `hints.names`."""
    if options.sheet is not None:
        if not (matches := resolve_names([options.sheet], book.sheetnames, title)):
            raise UsageError(
                f"{title} has no sheet {options.sheet!r}. It has {format_quoted(visible, 10)}."
            )
        return str(book.sheetnames[matches[options.sheet]])

    def has_expected_names(name: str) -> bool:
        rows = _to_text_rows(_read_grid(book[name], title, SAMPLE_ROWS))
        _, names, _ = infer_header(rows, options, hints.names)
        lookup = ColumnLookup(names)
        return len(rows) > 1 and len(rows[0]) > 1 and all(map(lookup.find_name, hints.names))

    candidates = list(filter(has_expected_names, visible)) if len(visible) > 1 else []
    # A codebook sheet lists the column names below its own header, and must not be chosen.
    return max(
        candidates, key=lambda name: _is_header_widest(book[name], hints, title), default=visible[0]
    )


def _is_header_widest(sheet: Any, hints: ReadHints, title: str) -> bool:
    """Return whether the header has more nonempty cells than every row above it."""
    rows = _to_text_rows(_read_grid(sheet, title, SAMPLE_ROWS))
    header, _, _ = infer_header(rows, FileOptions(), hints.names)
    cell_counts = [sum(map(bool, row)) for row in rows[:header]]
    return not cell_counts or cell_counts[-1] > max(cell_counts[:-1], default=0)


def _read_grid(sheet: Any, title: str, max_rows: int | None = None) -> pd.DataFrame:
    """Read the cells up to the last nonempty one, indexed by row number."""
    sheet.reset_dimensions()  # some programs declare a wrong size
    rows, width, height = [], 0, 0
    for values in islice(sheet.iter_rows(values_only=True), max_rows):
        row = [None if value == "" else value for value in values]
        while row and row[-1] is None:
            row.pop()
        rows.append(row)
        if row:
            width, height = max(width, len(row)), len(rows)
        if width * height > _MAX_CELLS:
            raise ReproduceError(
                f"{title}: the sheet {sheet.title!r} spans over {_MAX_CELLS:,} cells, which is the "
                "limit. Remove any stray cell far from the table, or save it as CSV."
            )
    return pd.DataFrame(rows[:height], index=range(1, height + 1), dtype=object)


def _to_text_rows(grid: pd.DataFrame) -> Rows:
    return [list(map(cells.normalize_cell, row)) for row in grid.to_numpy(na_value="").tolist()]


def _is_formula(value: object) -> bool:
    return value.startswith("=") if isinstance(value, str) else hasattr(value, "ref")


def _reject_uncalculated(results: Any, title: str) -> None:
    """Raise ReproduceError if all `results` of formulas are empty or 0, so never calculated."""
    if all(pd.isna(value) or value == 0 for value in results):
        raise ReproduceError(
            f"{title} has formulas, but no stored result other than 0, so they seem never to have "
            "been calculated. Recalculate and save it in a spreadsheet program, or save it as CSV."
        )
