"""Readers for sources with typed columns: data frames and Parquet files."""

from typing import Any

import narwhals as nw
import pandas as pd

from reproduce.errors import UsageError
from reproduce.io.readers.source import Source
from reproduce.io.schema import FRAME, PARQUET, Layout
from reproduce.io.table import ColumnType, TableMetadata, make_table


def read_frame(native: Any) -> pd.DataFrame:
    """Convert a data frame to a table. A named or non-integer index becomes a column.

    A string dtype does not declare text, as `read_csv` gives it to numbers with one invalid value.
    """
    frame = native if isinstance(native, pd.DataFrame) else _convert_to_pandas(native)
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        index_names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=index_names, allow_duplicates=True)
    names = [str(name).strip() for name in frame.columns]
    metadata = TableMetadata("the data frame", Layout(format=FRAME))
    return make_table(frame.copy(deep=False), names, metadata)


def _convert_to_pandas(native: Any) -> pd.DataFrame:
    """Convert column by column, which needs no pyarrow and rounds no large integer."""
    try:
        frame = nw.from_native(native, eager_only=True)
    except TypeError as error:
        raise UsageError(f"cannot read a {type(native).__name__}. Give a data frame.") from error
    columns = {}
    for series in frame.iter_columns():
        if series.dtype.is_float() or (series.dtype.is_integer() and not series.null_count()):
            columns[series.name] = pd.Series(series.to_numpy())
        elif isinstance(series.dtype, nw.Enum):
            columns[series.name] = pd.Series(
                pd.Categorical(series.to_list(), series.dtype.categories)
            )
        else:
            dtype = "category" if series.dtype == nw.Categorical else "object"
            columns[series.name] = pd.Series(series.to_list(), dtype=dtype)
    return pd.DataFrame(columns)


def read_parquet(source: Source) -> pd.DataFrame:
    """Read a Parquet file with the types that it declares."""
    from pyarrow import parquet, types  # an optional dependency

    content = parquet.read_table(source.rewind_file())
    table = read_frame(content.to_pandas(integer_object_nulls=True))
    table.index = pd.RangeIndex(1, len(table) + 1)
    # Parquet has no numeric categories, but pandas records which columns were categorical.
    fields = (content.schema.pandas_metadata or {}).get("columns", [])
    categorical = {str(field["name"]) for field in fields if field["pandas_type"] == "categorical"}
    strings = {
        f.name for f in content.schema if types.is_string(f.type) or types.is_large_string(f.type)
    }
    declared_types: dict[int, ColumnType] = {}
    for index, name in enumerate(table.columns):
        if name in categorical:
            # Object categories, so that a missing value does not turn integers into floats.
            column = table.iloc[:, index]
            if not isinstance(column.dtype, pd.CategoricalDtype):
                codes, uniques = pd.factorize(column.to_numpy(dtype=object), sort=True)
                table.isetitem(index, pd.Categorical.from_codes(codes, pd.Index(uniques, object)))
        elif name in strings:
            declared_types[index] = "text"
    metadata = TableMetadata(source.title, Layout(format=PARQUET), declared_types=declared_types)
    return make_table(table, table.columns, metadata)
