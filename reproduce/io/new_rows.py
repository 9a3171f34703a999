"""Reading new rows for a stored model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from msgspec import structs

from reproduce.formatting import format_list
from reproduce.io import cells, encoding
from reproduce.io.dataset import Matrix
from reproduce.io.distribution_shift import detect_shift
from reproduce.io.names import ColumnLookup
from reproduce.io.pairing import center_subjects
from reproduce.io.readers.formats import join_sample_sheet, read_table
from reproduce.io.schema import Schema
from reproduce.io.table import ReadHints, get_metadata, get_title, is_sparse
from reproduce.options import FileOptions, TableSource


@dataclass(frozen=True, eq=False)
class NewRows:
    X: Matrix  # encoded like `Dataset.X_train`
    passthrough_columns: dict[str, list[str]]  # the columns that are not features, as text
    warnings: list[str]  # problems that make the predictions unreliable
    notes: list[str]
    labels: np.ndarray  # class codes, or UNLABELLED or UNKNOWN_CLASS
    groups: np.ndarray  # group codes; a row without a group gets a unique code
    row_labels: pd.Index  # what messages call each row
    has_all_features: bool  # a signature's model accepts rows that lack the other features


def read_new_rows(source: TableSource, schema: Schema, options: FileOptions) -> NewRows:
    """Read a table and encode it by a stored schema. The result has one row for each of its rows.

    Parameters
    ----------
    source : Path or data frame
        If the training table was transposed, its samples may be in columns or in rows.
    schema : Schema
        The schema of the training table.
    options : FileOptions
        The layout of `source`, where it should not be inferred.
    """
    schema = structs.replace(schema, missing=schema.missing + options.missing)
    [table] = join_sample_sheet([_read_new_table(source, schema, options)], options)
    notes = list(get_metadata(table).messages)
    encoded = encoding.encode_table(schema, table)
    passthrough_columns = encoding.extract_passthrough_columns(schema, table, encoded)
    warnings, shift_notes = detect_shift(schema, encoded, table.index)
    warnings += encoding.describe_repeated_features(schema, table, encoded.indices)
    if passthrough_columns and not any(table.columns):
        numbers = format_list(index + 1 for index in encoding.get_feature_indices(schema, encoded))
        notes.append(
            f"{get_title(table)} has no header, so columns {numbers} were taken as the features."
        )
    labels, groups = _encode_labels_and_groups(schema, table, encoded.indices)
    return NewRows(
        X=center_subjects(schema, table, encoded),
        passthrough_columns=passthrough_columns,
        warnings=warnings,
        notes=notes + shift_notes,
        labels=labels,
        groups=groups,
        row_labels=table.index,
        has_all_features=schema.needed is None
        or is_sparse(table)
        or all(feature.name in encoded.indices for feature in schema.features),
    )


def _encode_labels_and_groups(
    schema: Schema, table: pd.DataFrame, indices: dict[str, int]
) -> tuple[np.ndarray, np.ndarray]:
    labels, groups = np.full(len(table), encoding.UNLABELLED), np.arange(len(table))
    if (label := schema.find_column("label")) and label.name in indices:
        labels = encoding.encode_labels(schema, table.iloc[:, indices[label.name]])
    if (group := schema.find_column("group")) and group.name in indices:
        codes, values = cells.factorize_column(table.iloc[:, indices[group.name]])
        is_missing = np.array(
            [cells.is_missing(cells.normalize_cell(value), schema.missing) for value in values]
        )
        groups = np.where(is_missing[codes], groups, len(table) + codes)
    return labels, groups


def _read_new_table(source: TableSource, schema: Schema, options: FileOptions) -> pd.DataFrame:
    numeric = [feature.name for feature in schema.features if feature.role == "number"]

    def select_text_columns(names: Sequence[str]) -> set[int]:
        lookup, indices = ColumnLookup(names), range(len(names))
        if any(names):
            return set(indices) - {index for name in numeric for index in lookup.find_name(name)}
        if matches := encoding.match_by_position(schema, indices):
            return set(indices) - {matches[name] for name in numeric if name in matches}
        return set()

    hints = ReadHints(
        names=[feature.name for feature in schema.required_features],
        select_text_columns=select_text_columns,
        decimal=schema.layout.decimal,
        categories={
            column.name: schema.classes if column.role == "label" else column.categories
            for column in schema.columns
            if column.is_feature or column.role == "label"
        },
    )
    return read_table(source, options, hints, may_be_transposed=schema.layout.transposed)
