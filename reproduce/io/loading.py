"""Loading a user's tables as a Dataset: reading them, inferring a schema, and encoding them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from msgspec import structs

from reproduce.errors import ReproduceError, UsageError
from reproduce.formatting import format_rows
from reproduce.io import cells, encoding, messages
from reproduce.io.dataset import Dataset, Matrix
from reproduce.io.distribution_shift import detect_shift
from reproduce.io.groups import assign_groups
from reproduce.io.inference import columns, footer, labels
from reproduce.io.names import ColumnLookup, is_position
from reproduce.io.pairing import center_subjects, validate_pairing
from reproduce.io.readers.formats import join_sample_sheet, read_table
from reproduce.io.schema import Schema, TableRows
from reproduce.io.table import (
    ReadHints,
    find_nonblank_rows,
    get_metadata,
    get_row_numbers,
    get_title,
    is_sparse,
    raise_problems,
    select_rows,
)
from reproduce.numerics.compositions import normalize_samples
from reproduce.options import TableOptions


def load_user_data(options: TableOptions, normalize: str | None = None) -> Dataset:
    """Read a training table and an optional test table, and encode both by one inferred schema.

    Parameters
    ----------
    options : TableOptions
        The files or data frames, and the options that override what would be inferred.
    normalize : {"total", "clr"} or None, default=None
        The method of `--normalize`. It applies to the schema's statistics, and not to the matrices.

    Returns
    -------
    Dataset
        It has a `schema` and `messages`. Its test set is empty if `options.test` is None.
    """
    table, test = _read_tables(options)
    notes = [*get_metadata(table).messages, *(() if test is None else get_metadata(test).messages)]
    label_index, column_options = columns.resolve_column_options(table, options)
    title, is_data = get_title(table), footer.find_data_rows(table, label_index)
    schema = _infer_classes(select_rows(table, is_data), label_index, options)
    is_sample, row_notes = _find_samples(schema, table, label_index)
    train = select_rows(table, is_sample)
    schema, indices = _infer_columns(schema, train, label_index, column_options, options)
    notes += row_notes
    notes += messages.describe_dropped_columns(schema)
    if not schema.features:
        problem = f"{title} has no feature columns beside the label and those left out."
        raise ReproduceError(" ".join([problem, *notes]))
    try:
        encoded = encoding.encode_table(schema, train, indices)
    except ReproduceError as error:
        hint = "Or give such a column to --drop or to --category."
        raise ReproduceError(f"{error}\n{hint}") from error
    X, schema = encoded.X, structs.replace(schema, normalize=normalize, is_paired=options.paired)
    _validate_normalization(schema, X)
    if isinstance(X, np.ndarray):
        schema = _add_feature_statistics(schema, X)
    y = _extract_labels(schema, train, encoded.indices)
    group_ids = encoding.extract_group_ids(schema, train, encoded.indices)
    if options.paired:
        validate_pairing(y, group_ids)
    features = tuple(feature.name for feature in schema.features)
    groups, is_contiguous, duplicate_notes = assign_groups(X, y, features, group_ids, options.folds)
    if groups is not None and not groups.any():
        raise ReproduceError(f"{title}: all rows are one group, so none can be held out.")
    data = Dataset(
        X_train=X,
        y_train=y,
        X_test=X[:0],
        y_test=y[:0],
        classes=schema.classes,
        features=features,
        categories={f.name: f.categories for f in schema.features if f.role == "category"},
        groups=groups,
        has_contiguous_groups=is_contiguous,
        schema=schema,
    )
    if test is None:
        data = replace(data, table_rows=_make_table_rows(schema, table, encoded, is_sample))
    notes += messages.describe_suspect_classes(data)
    notes += messages.describe_features(schema, train, encoded)
    notes += messages.describe_record_number(data)
    notes += [*messages.describe_groups(data, group_ids, train, indices), *duplicate_notes]
    if is_contiguous and options.folds is None:
        notes.append(messages.CONTIGUOUS_BLOCKS)
    X_test = data.X_test
    if test is not None:
        data, X_test, test_notes = _add_test_set(data, schema, test, group_ids, options.folds)
        notes += test_notes
    if options.paired:
        X_train = center_subjects(schema, train, encoded)
        data = replace(data, X_train=X_train, X_test=X_test, uncentered=data)
    return replace(data, messages=tuple(notes))


def _read_tables(options: TableOptions) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    references = columns.get_column_references(options)
    label_names = [name for name in references["label"] if not is_position(name)]
    non_numeric = [*references["label"], *references["group"], *options.drop, *options.category]

    def select_text_columns(names: Sequence[str]) -> set[int]:
        lookup = ColumnLookup(names)
        indices = {index for reference in non_numeric for index in lookup.find_reference(reference)}
        # The first column may hold the sample names that the sheet is joined on.
        return indices | {0} if options.samples is not None else indices

    numeric = dict.fromkeys(options.number, ())
    hints = ReadHints(
        names=label_names, select_text_columns=select_text_columns, categories=numeric
    )
    tables = [read_table(options.train, options, hints)]
    if options.test is not None:
        train_names = tables[0].columns  # they locate the label in a test file without a header
        # A test table may have too few rows to show that a column holds lists such as "2,5".
        non_numeric += [
            name or str(index + 1)
            for index, (name, column) in enumerate(pd.DataFrame(tables[0]).items())
            if column.dtype.kind == "O" and cells.are_code_lists(column.to_numpy(object))
        ]
        hints = ReadHints(
            names=label_names,
            select_text_columns=lambda names: select_text_columns(
                names if any(names) else train_names
            ),
            decimal=get_metadata(tables[0]).layout.decimal,
            categories={name: getattr(d, "categories", ()) for name, d in tables[0].dtypes.items()},
        )
        tables.append(read_table(options.test, options, hints))
        if is_sparse(tables[0]) != is_sparse(tables[1]):
            titles = " and ".join(map(get_title, tables))
            raise ReproduceError(f"only one of {titles} is svmlight. Save both in one format.")
    train, *test = join_sample_sheet(tables, options, label_names)
    return train, test[0] if test else None


def _find_samples(
    schema: Schema, table: pd.DataFrame, label_index: int
) -> tuple[np.ndarray, list[str]]:
    """Return the mask of the labelled rows of data, and messages on the other nonblank rows."""
    column = table.iloc[:, label_index]
    is_labelled = encoding.encode_labels(schema, column) != encoding.UNLABELLED
    is_sample = is_labelled & footer.find_data_rows(table, label_index)
    dropped_labels = column[find_nonblank_rows(table) & ~is_sample]
    return is_sample, list(messages.describe_dropped_rows(dropped_labels, get_title(table)))


def _infer_classes(table: pd.DataFrame, label_index: int, options: TableOptions) -> Schema:
    """Return a schema with the classes and the layout of `table`, and no columns yet."""
    if table.empty:
        raise ReproduceError(f"{get_title(table)} has no rows of data.")
    footer.reject_summary_rows(table, label_index)
    classes, layout = labels.infer_classes(table, label_index, options), get_metadata(table).layout
    return Schema(layout=layout, columns=(), missing=options.missing, classes=classes)


def _infer_columns(
    schema: Schema,
    table: pd.DataFrame,
    label_index: int,
    column_options: dict[int, str],
    options: TableOptions,
) -> tuple[Schema, dict[str, int]]:
    """Return the schema with the columns of the labelled rows `table`, and their indices."""
    if is_sparse(table):
        schema_columns, indices = columns.make_sparse_columns(table, options.drop), {}
    else:
        y = encoding.encode_labels(schema, table.iloc[:, label_index])
        by_index = columns.infer_columns(table, y, column_options, options.missing)
        schema_columns = tuple(by_index.values())
        indices = {column.name: index for index, column in by_index.items()}
    label_type = labels.infer_label_type(table, label_index, schema.classes)
    return structs.replace(schema, columns=schema_columns, label_type=label_type), indices


def _make_table_rows(
    schema: Schema, table: pd.DataFrame, encoded: encoding.EncodedTable, is_sample: np.ndarray
) -> TableRows:
    columns = encoding.extract_passthrough_columns(schema, table, encoded)
    return TableRows(columns, np.flatnonzero(is_sample).tolist(), get_row_numbers(table).tolist())


def _validate_normalization(schema: Schema, X: Matrix) -> None:
    """Raise UsageError if `schema.normalize` cannot be applied to the measurements in `X`."""
    if schema.normalize is None:
        return
    measurements = schema.measurement_indices
    if len(measurements) < 2:
        raise UsageError("--normalize needs at least two numeric features.")
    if schema.normalize == "clr" and not isinstance(X, np.ndarray):
        raise UsageError("--normalize clr would make sparse data dense. Give --normalize total.")
    if len(negative := np.intersect1d((X < 0).nonzero()[1], measurements)):
        raise UsageError(
            f"--normalize is for counts or intensities, but {schema.features[negative[0]].name!r} "
            "has a negative value. Leave out the option, or give that column to --drop."
        )


def _add_feature_statistics(schema: Schema, X: np.ndarray) -> Schema:
    """Return the schema with each feature's range after normalization, and its missing fraction."""
    X = normalize_samples(X, schema.measurement_indices, schema.normalize)
    minima, maxima = np.fmin.reduce(X).tolist(), np.fmax.reduce(X).tolist()
    statistics = zip(minima, maxima, np.isnan(X).mean(axis=0).tolist(), strict=True)
    updated = []
    for column in schema.columns:
        if column.is_feature:
            low, high, missing_fraction = next(statistics)
            bounds = {"low": low, "high": high} if column.role == "number" else {}
            column = structs.replace(column, missing_fraction=missing_fraction, **bounds)
        updated.append(column)
    return structs.replace(schema, columns=tuple(updated))


def _get_label_index(schema: Schema, table: pd.DataFrame, indices: dict[str, int]) -> int:
    label = schema.find_column("label")
    assert label
    if label.name not in indices:
        raise ReproduceError(
            f"{get_title(table)} lacks the label {label.name!r}, so it cannot test a model."
        )
    return indices[label.name]


def _extract_labels(schema: Schema, table: pd.DataFrame, indices: dict[str, int]) -> np.ndarray:
    column = table.iloc[:, _get_label_index(schema, table, indices)]
    y = encoding.encode_labels(schema, column)
    unknown = column[y == encoding.UNKNOWN_CLASS].map(cells.normalize_cell)
    problems = [
        f"{get_title(table)}, {format_rows(unknown.index[unknown == name])}: the class {name!r} is "
        "not in the training file. Correct it, or remove its rows."
        for name in unknown.unique()[:100]
    ]
    raise_problems(problems)
    return y


def _add_test_set(
    data: Dataset,
    schema: Schema,
    table: pd.DataFrame,
    train_group_ids: np.ndarray | None,
    folds: str | None,
) -> tuple[Dataset, Matrix, list[str]]:
    """Return `data` with the test `table`, that table's centred matrix, and messages on it."""
    title = get_title(table)
    indices = {"label": 0} if is_sparse(table) else encoding.locate_columns(schema, table)
    raise_problems(list(encoding.describe_repeated_features(schema, table, indices)))
    label_index = _get_label_index(schema, table, indices)
    is_sample, notes = _find_samples(schema, table, label_index)
    if not is_sample.any():
        raise ReproduceError(f"{title} has no row with a label, so it cannot test a model.")
    all_rows, table = table, select_rows(table, is_sample)
    encoded = encoding.encode_table(schema, table, indices)
    _validate_normalization(schema, encoded.X)
    group_ids = encoding.extract_group_ids(schema, table, encoded.indices)
    y = _extract_labels(schema, table, encoded.indices)
    if schema.is_paired and group_ids is not None:
        validate_pairing(y, group_ids)
    groups, _, _ = assign_groups(encoded.X, y, data.features, group_ids, folds)
    data = replace(data, X_test=encoded.X, y_test=y, test_groups=groups)
    data = replace(data, table_rows=_make_table_rows(schema, all_rows, encoded, is_sample))
    warnings, shift_notes = detect_shift(schema, encoded, table.index)
    notes += [f"In {title}: {message}" for message in warnings + shift_notes]
    notes += messages.describe_test_set(data, table, train_group_ids, group_ids)
    return data, center_subjects(schema, table, encoded), notes
