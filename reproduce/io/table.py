"""A table is a DataFrame, as a reader returns it.

Its column labels are the header's names. They may be empty or repeated, so columns are selected by
position. Its index identifies the rows in messages. What a DataFrame cannot hold is in `attrs`, as
one `TableMetadata`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
import pandas as pd

from reproduce.errors import ReproduceError
from reproduce.formatting import truncate_messages
from reproduce.io.cells import normalize_cell
from reproduce.io.dataset import Matrix
from reproduce.io.schema import FRAME, Layout

ColumnType = Literal["number", "category", "text", "date"]


@dataclass(frozen=True, kw_only=True)
class ReadHints:
    """What the caller knows about a table before it is read."""

    names: Sequence[str] = ()  # a row that contains them all is the header
    # Maps the header's names to the indices of the columns to leave unparsed, so that 01 is not 1.
    select_text_columns: Callable[[Sequence[str]], Collection[int]] = lambda names: ()
    decimal: str | None = None  # the decimal mark to assume if the table's is ambiguous
    # By column name, the categories that it had in training. A numeric column has none.
    categories: Mapping[str, Collection[str]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class TableMetadata:
    title: str  # identifies the table in messages
    layout: Layout
    messages: tuple[str, ...] = ()
    # Maps a column's index to the type that the file declares, if its dtype does not show it.
    declared_types: Mapping[int, ColumnType] = field(default_factory=dict)
    label_index: int | None = None  # if the format defines the label column
    sample_columns: frozenset[int] = frozenset()  # the sample names, and a sample sheet's columns
    corner_name: str = ""  # in a transposed table, the header's cell above the features' names
    # The names that the source has several times, each with the name given to its second use.
    repeated_names: Mapping[str, str] = field(default_factory=dict)
    # An svmlight file has too many features for a DataFrame, so they are in this matrix. The
    # table's index selects its rows, and `sparse_indices` has the file's index of each column.
    sparse_matrix: Matrix = None
    sparse_indices: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    def __deepcopy__(self, memo: object) -> Self:
        """Share this immutable object, as pandas deep-copies `attrs` in most operations."""
        return self


def make_table(frame: pd.DataFrame, names: Sequence[str], metadata: TableMetadata) -> pd.DataFrame:
    """Set the column labels and the metadata of `frame` in place, and return it."""
    frame.columns = pd.Index(names, dtype=object)
    frame.attrs = {"metadata": metadata}
    return frame


def get_metadata(table: pd.DataFrame) -> TableMetadata:
    return table.attrs["metadata"]


def get_title(table: pd.DataFrame) -> str:
    return get_metadata(table).title


def is_sparse(table: pd.DataFrame) -> bool:
    return get_metadata(table).sparse_matrix is not None


def get_column_name(table: pd.DataFrame, index: int) -> str:
    return table.columns[index] or f"column {index + 1}"


def get_texts(table: pd.DataFrame, index: int) -> list[str]:
    return list(map(normalize_cell, table.iloc[:, index].to_numpy(object, na_value="")))


def get_declared_type(table: pd.DataFrame, index: int, dtype: np.dtype) -> ColumnType | None:
    """Return the type that the source declares for the column at `index`, which has `dtype`."""
    if isinstance(dtype, pd.CategoricalDtype):
        return "category"
    return "date" if dtype.kind in "Mm" else get_metadata(table).declared_types.get(index)


def find_nonblank_columns(table: pd.DataFrame) -> list[int]:
    """Return the indices of the columns that have a name or a value."""
    is_nonblank = table.columns != ""
    if not is_nonblank.all():
        is_nonblank |= table.notna().any().to_numpy(dtype=bool)
    return np.flatnonzero(is_nonblank).tolist()


def select_rows(table: pd.DataFrame, mask: np.ndarray) -> pd.DataFrame:
    """Return `table[mask]`, without the copy that pandas 2 makes when all rows are selected."""
    return table if mask.all() else table[mask]


def find_nonblank_rows(table: pd.DataFrame) -> np.ndarray:
    """Return the mask of the rows that have a value."""
    if is_sparse(table) or not table.iloc[:, 0].hasnans:
        return np.ones(len(table), bool)
    return table.notna().any(axis=1).to_numpy(copy=True)


def get_row_numbers(table: pd.DataFrame) -> np.ndarray:
    """Return each row's number in its file, or else its position from 1."""
    layout = get_metadata(table).layout
    if layout.format == FRAME or layout.transposed:
        return np.arange(1, len(table) + 1)
    return table.index.to_numpy(dtype=np.int64)


def raise_problems(problems: Sequence[str]) -> None:
    """Raise one ReproduceError that lists `problems`, unless there are none."""
    if problems:
        heading = [f"{len(problems):,} problems:"] if len(problems) > 1 else []
        raise ReproduceError("\n  ".join([*heading, *truncate_messages(problems)]))
