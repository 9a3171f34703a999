"""Finding the rows that hold no sample: footnotes, and final sums or means."""

import re
from collections.abc import Iterator
from itertools import tee

import numpy as np
import pandas as pd

from reproduce.errors import ReproduceError
from reproduce.formatting import format_rows
from reproduce.io import cells
from reproduce.io.table import find_nonblank_columns, get_metadata, get_title, is_sparse

_SUMMARY_PATTERN = re.compile(
    r"(?i)((grand|column|overall) )?(totals?|sum|mean|average)( ?[:(].*)?"
)
_MAX_FOOTER_ROWS, _MAX_COLUMNS = 5, 50
_MIN_TERMS = 3  # with fewer nonzero terms, a sample can equal a sum by chance


def find_footnotes(table: pd.DataFrame, label_index: int) -> np.ndarray:
    """Return the mask of the rows whose only value is a unique label."""
    is_footnote = ~table.iloc[:, label_index].astype(object).duplicated(keep=False).to_numpy()
    if is_sparse(table) or not is_footnote.any() or len(find_nonblank_columns(table)) < 3:
        return np.zeros(len(table), bool)
    is_empty = table[is_footnote].isna().to_numpy()
    is_footnote[is_footnote] = np.delete(is_empty, label_index, axis=1).all(axis=1)
    return is_footnote


def find_summary_rows(table: pd.DataFrame) -> np.ndarray:
    """Return the mask of the last rows that hold the sums or the means of the rows above them.

    A row named like a summary needs half of its numbers to agree. Any other needs all to be sums.
    """
    mask = np.zeros(len(table), bool)
    if is_sparse(table):
        return mask
    first = max(_MIN_TERMS, len(table) - _MAX_FOOTER_ROWS)
    rows = range(first, len(table))
    for row, columns in zip(rows, tee(_iter_numeric_columns(table, first), len(rows)), strict=True):
        # Lazily, as a sample's first column nearly always shows that it is no sum.
        pairs = _iter_values_and_terms(columns, row, mask)
        if _find_summary_name(table, row):
            matches = np.array([(_is_sum(*pair), _is_mean(*pair)) for pair in pairs])
            mask[row] = len(matches) and 2 * matches.sum(axis=0).max() >= len(matches)
            continue
        n_long_sums = 0
        for value, terms in pairs:
            if not _is_sum(value, terms):
                break
            n_long_sums += int(np.count_nonzero(terms) >= _MIN_TERMS)
        else:
            mask[row] = n_long_sums >= _MIN_TERMS
    return mask


def _iter_values_and_terms(
    columns: Iterator[np.ndarray], row: int, is_summary: np.ndarray
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield each column's value in `row`, and its values in the samples above, if those vary."""
    for values in columns:
        terms = values[:row][~is_summary[:row] & np.isfinite(values[:row])]
        if np.isfinite(values[row]) and len(terms) and np.ptp(terms):
            yield values[row], terms


def _is_sum(value: float, terms: np.ndarray) -> bool:
    return abs(value - terms.sum()) <= 1e-3 * abs(value)


def _is_mean(value: float, terms: np.ndarray) -> bool:
    return abs(value - terms.mean()) <= 0.05 * terms.std()


def describe_summary_rows(table: pd.DataFrame, mask: np.ndarray) -> Iterator[str]:
    if mask.any():
        rows = format_rows(table.index[mask])
        yield f"Left out {rows} of {get_title(table)}, for holding the sums or means of the others."


def reject_summary_row(table: pd.DataFrame, label_index: int) -> None:
    """Raise ReproduceError if the last row is named like a summary and has a singleton class."""
    if name := _find_summary_name(table, len(table) - 1):
        counts = cells.count_values(table.iloc[:, label_index])
        label = cells.normalize_cell(table.iloc[-1, label_index])
        if label and counts[label] == 1 and len(counts) < len(table):
            raise ReproduceError(
                f"{get_title(table)}, row {table.index[-1]}: {name!r} looks like a summary row. "
                "Remove it."
            )


def _find_summary_name(table: pd.DataFrame, row: int) -> str | None:
    """Return a cell of `row` such as "Total", unless it recurs in its column as categories do."""
    for index, cell in enumerate(table.iloc[row].tolist()):
        is_summary = isinstance(cell, str) and _SUMMARY_PATTERN.fullmatch(cell.strip())
        if is_summary and table.iloc[:, index].isin([cell]).sum() == 1:
            return cell
    return None


def _iter_numeric_columns(table: pd.DataFrame, first_row: int) -> Iterator[np.ndarray]:
    """Yield the values of the first columns that have a nonzero number from `first_row` on."""
    decimal, count = get_metadata(table).layout.decimal, 0
    for index, footer in enumerate(table.iloc[first_row:].to_numpy(object, na_value=np.nan).T):
        if count < _MAX_COLUMNS and any(cells.is_number(c) and c != 0 for c in footer):
            count += 1
            yield cells.parse_numbers(table.iloc[:, index], decimal)
