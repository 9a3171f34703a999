"""The messages that report how a table was read and how it will be preprocessed."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd

from reproduce.formatting import format_count, format_list, format_quoted, format_rows
from reproduce.io import cells
from reproduce.io.dataset import Dataset, hash_rows, select_frequent_categories
from reproduce.io.encoding import EncodedTable
from reproduce.io.inference.columns import (
    ID_NAME_PATTERN,
    NO_VALUES,
    ROW_NAMES,
    SAMPLE_SHEET,
    is_issued_by_class,
)
from reproduce.io.inference.labels import describe_missing_labels
from reproduce.io.names import ColumnLookup
from reproduce.io.schema import DROPPED, Column, Schema
from reproduce.io.table import get_metadata

CONTIGUOUS_BLOCKS = (
    "Adjacent rows of the table are similar, as those of one subject or one period are. So each "
    "fold is a contiguous block (consecutive rows) of each class. If a column identifies the "
    "groups, such as subjects, give it to --group. If the rows are independent, and only sorted, "
    "give --folds random."
)
_GROUP_NAME_PATTERN = re.compile(
    r"(?i)(subject|speaker|patient|participant|person|writer|donor|individual|animal|mouse)"
    r"([\W_]?(id|no|number|name|code))?"
)
# A column that determines the class with fewer values than this is probably just informative.
_MIN_GROUP_COUNT = 10


def describe_dropped_rows(labels: pd.Series, title: str) -> Iterator[str]:
    """Report the rows that are not samples, given their cells in the label column."""
    if len(labels):
        hint = describe_missing_labels(cells.count_values(labels))
        rows = format_rows(labels.index)
        yield f"Left out {rows} of {title}, for having no label or no data.{hint}"


def describe_dropped_columns(schema: Schema) -> Iterator[str]:
    names_by_reason: dict[str, list[str]] = {}
    for column in schema.columns:
        if column.role == "left out":
            names_by_reason.setdefault(column.reason, []).append(column.name)
    for reason, names in names_by_reason.items():
        hint = "" if reason in (DROPPED, ROW_NAMES, NO_VALUES) else " To use it, give --keep."
        clause = re.sub("^it ", "each ", reason) if len(names) > 1 else reason
        yield f"Left out {format_quoted(names)}, because {clause}.{hint}"


def describe_suspect_classes(data: Dataset) -> Iterator[str]:
    """Report the classes that may be typing errors."""
    counts = dict(zip(data.classes, np.bincount(data.y_train).tolist(), strict=True))
    spellings: dict[str, list[str]] = {}
    for name, count in counts.items():
        normalize = cells.normalize_category if cells.is_number(name) else cells.normalize_name
        key = normalize(name).rstrip(".")
        spellings.setdefault(key, []).append(f"{name!r} ({format_count(count, 'row')})")
    if similar := format_list(" and ".join(names) for names in spellings.values() if names[1:]):
        yield f"These are separate classes, though they are spelt almost alike: {similar}."
    if singletons := [name for name, count in counts.items() if count == 1]:
        yield f"These classes have only one row: {format_quoted(singletons)}."


def describe_features(schema: Schema, table: pd.DataFrame, encoded: EncodedTable) -> Iterator[str]:
    """Report one-hot encoding, merged spellings and missing values."""
    if not isinstance(encoded.X, np.ndarray):
        return
    sizes, truncated, missing = [], [], []
    merged: list[str] = []
    for feature, values in zip(schema.features, encoded.X.T, strict=True):
        if feature.role == "category":
            sizes.append(f"{feature.name!r} ({len(feature.categories)})")
            if len(select_frequent_categories(values)) < len(feature.categories):
                truncated.append(feature.name)
            merged += _describe_spellings(feature, table.iloc[:, encoded.indices[feature.name]])
        if feature.missing_fraction:
            missing.append(f"{round(feature.missing_fraction * len(values)):,} in {feature.name!r}")
    if details := format_list(sizes):
        yield f"Categorical columns are one-hot encoded (a 0/1 column per category): {details}."
    if details := format_quoted(truncated):
        yield f"One-hot encoding omits the categories in under 0.1% of the rows in {details}."
    if merged:
        yield f"Read {format_list(merged)}. To keep such spellings apart, give --category."
    if details := format_list(missing):
        yield (
            "Missing values get a missing indicator (a 0/1 column), and missing numbers are "
            f"imputed with the mean: {details}."
        )


def _describe_spellings(feature: Column, column: pd.Series) -> Iterator[str]:
    by_key = {cells.normalize_category(name): name for name in feature.categories}
    for spelling in sorted(cells.count_values(column).keys() - set(feature.categories)):
        if (name := by_key.get(cells.normalize_category(spelling))) is not None:
            yield f"{spelling!r} as {name!r}"


def describe_groups(
    data: Dataset, group_ids: np.ndarray | None, table: pd.DataFrame, indices: dict[str, int]
) -> Iterator[str]:
    """Report the groups of `--group` or, without it, the columns that may identify groups.

    `table` has the training rows, and `indices` locates the schema's columns in it.
    """
    assert data.schema
    if group_ids is not None:
        groups = format_count(len(set(group_ids)), "group")
        yield f"--group makes {groups}. A group's rows stay together in every split."
        return
    suspects = []
    for column in data.schema.columns:
        name, is_from_sheet = column.name, column.reason == SAMPLE_SHEET
        has_group_name = _GROUP_NAME_PATTERN.fullmatch(name) or ID_NAME_PATTERN.search(name)
        if is_from_sheet or column.role == "category" or (column.is_feature and has_group_name):
            codes, values = cells.factorize_column(table.iloc[:, indices[name]])
            is_nested = len(set(zip(codes, data.y_train, strict=True))) == len(values)
            min_count = max(_MIN_GROUP_COUNT, 2 * len(data.classes))
            has_group_values = is_nested and min_count <= len(values) <= len(codes) / 2
            if len(values) < len(codes) and (has_group_name or has_group_values):
                suspects.append(name)
    if suspects:
        yield (
            f"{format_quoted(suspects)} may identify groups, such as subjects. If so, pass it to "
            "--group: the error is underestimated while a group is on both sides of a split."
        )


def describe_record_number(data: Dataset) -> Iterator[str]:
    """Report a feature that looks like a record number that was issued class by class.

    If several features look like that, they are more likely to be strong predictors.
    """
    if not isinstance(data.X_train, np.ndarray) or (data.schema and data.schema.layout.transposed):
        return
    suspects = (
        name
        for name, values in zip(data.features, data.X_train.T, strict=True)
        if is_issued_by_class(values, data.y_train)
    )
    if len(names := list(islice(suspects, 2))) == 1:
        yield (
            f"{names[0]!r} alone separates the classes, and its values are mostly distinct "
            "integers. If it is a record number, give it to --drop: the error is underestimated."
        )


def describe_test_set(
    data: Dataset, table: pd.DataFrame, train_ids: np.ndarray | None, test_ids: np.ndarray | None
) -> Iterator[str]:
    """Report the test table's extra columns, and the groups and rows it shares with training."""
    assert data.schema
    lookup = ColumnLookup([column.name for column in data.schema.columns])
    extra = [name for name in table.columns if name and not lookup.find_name(name)]
    if extra and get_metadata(table).layout.has_header and data.schema.layout.has_header:
        columns = format_count(len(extra), "column")
        yield f"Ignored {columns} that only the test file has: {format_quoted(extra)}."
    if train_ids is not None:
        if test_ids is None:
            yield "The test file lacks the column of --group, so its rows count as independent."
        elif shared := set(train_ids) & set(test_ids):
            groups = format_count(len(shared), "group")
            yield (
                f"The test file shares {groups} with training, so the error may be underestimated."
            )
    if count := int(np.isin(hash_rows(data.X_test), hash_rows(data.X_train)).sum()):
        yield (
            f"The test file has duplicates of training rows in {count:,} of its "
            f"{len(data.y_test):,} rows, so the error may be underestimated."
        )
