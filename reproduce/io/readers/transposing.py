"""Transposing a table that has a sample in each column."""

import numpy as np
import pandas as pd
from msgspec import structs

from reproduce.errors import ReproduceError
from reproduce.formatting import format_quoted
from reproduce.io import cells
from reproduce.io.names import ColumnLookup, make_unique_names
from reproduce.io.table import (
    ReadHints,
    TableMetadata,
    find_nonblank_columns,
    find_nonblank_rows,
    get_column_name,
    get_metadata,
    get_texts,
    is_sparse,
    make_table,
    select_rows,
)


def transpose_table(table: pd.DataFrame, hints: ReadHints) -> pd.DataFrame:
    """Turn the first column into the header, and the header into a first column of sample names."""
    table, metadata = select_rows(table, find_nonblank_rows(table)), get_metadata(table)
    nonblank = find_nonblank_columns(table)
    if is_sparse(table) or not metadata.layout.has_header or len(nonblank) < 2:
        raise ReproduceError(
            f"{metadata.title} cannot be transposed. --transpose needs a header that names the "
            "samples, and a first column that names the features."
        )
    name_index, *data_columns = nonblank
    messages = metadata.messages
    annotations = _find_annotation_columns(table, data_columns)
    sample_indices = [index for index in data_columns if index not in annotations]
    samples = [get_column_name(table, index) for index in sample_indices]
    values = table.iloc[:, sample_indices].to_numpy().T
    frame = pd.DataFrame(values, samples, dtype=values.dtype)
    frame = pd.concat([pd.Series(samples, samples, object), frame], axis=1)
    # The header may hold the classes, in which case the corner cell has the label's name.
    corner = table.columns[name_index]
    is_label = corner and ColumnLookup(hints.names).find_name(corner)
    feature_names = [name or "unnamed" for name in get_texts(table, name_index)]
    # Several probes often measure one gene.
    names, repeated = make_unique_names([corner if is_label else "sample", *feature_names])
    if annotations:
        dropped = format_quoted(get_column_name(table, index) for index in annotations)
        messages += (f"Left out {dropped} of {metadata.title}, as annotations without numbers.",)
    layout = structs.replace(metadata.layout, transposed=True)
    metadata = TableMetadata(
        metadata.title,
        layout,
        messages,
        sample_columns=frozenset({0}),
        repeated_names=repeated,
        corner_name=corner,
    )
    return make_table(frame, names, metadata)


def _find_annotation_columns(table: pd.DataFrame, indices: list[int]) -> list[int]:
    """Return the text columns that describe the features, such as full gene names."""
    decimal = get_metadata(table).layout.decimal
    text_columns = [
        index
        for index in indices
        if np.isinf(cells.parse_numbers(table.iloc[-200:, index], decimal)).all()
    ]
    return text_columns if len(text_columns) < len(indices) else []
