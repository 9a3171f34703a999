"""Recognizing the rows that hold no sample: footnotes, and final rows of summary statistics."""

import re

import numpy as np
import pandas as pd

from reproduce.errors import ReproduceError
from reproduce.io import cells
from reproduce.io.table import find_nonblank_columns, find_nonblank_rows, get_title, is_sparse

_SUMMARY_PATTERN = re.compile(
    r"(?i)((grand|column|overall) )?"
    r"(totals?|sum|mean|average|median|sd|sem|std|st(d|\.)? ?dev|standard deviation)( ?[.:(].*)?"
)
_MAX_FOOTER_ROWS = 5


def find_data_rows(table: pd.DataFrame, label_index: int) -> np.ndarray:
    """Return the mask of the rows that are neither blank nor a footnote.

    A footnote's only value is in the label column, and occurs in no other row.
    """
    is_data = find_nonblank_rows(table)
    if not is_sparse(table) and len(find_nonblank_columns(table)) > 2:
        is_unique = ~table.iloc[:, label_index].astype(object).duplicated(keep=False).to_numpy()
        is_data[is_unique] = np.delete(table[is_unique].notna(), label_index, axis=1).any(axis=1)
    return is_data


def reject_summary_rows(table: pd.DataFrame, label_index: int) -> None:
    """Raise ReproduceError if a final row is alone in its class, and has a name like "Total"."""
    counts = cells.count_values(table.iloc[:, label_index])
    for number, row in table.iloc[-_MAX_FOOTER_ROWS:].iterrows():
        label = cells.normalize_cell(row.iloc[label_index])
        if counts[label] != 1 or label in cells.NA_STRINGS:
            continue
        for index, cell in enumerate(row):
            is_summary = isinstance(cell, str) and _SUMMARY_PATTERN.fullmatch(cell.strip())
            # A name that recurs in its column, as "average" may, is a category.
            if is_summary and table.iloc[:, index].isin([cell]).sum() == 1:
                raise ReproduceError(
                    f"{get_title(table)}, row {number}: {cell!r} looks like a summary of the other "
                    "rows, and not like a sample. Remove every such row."
                )
