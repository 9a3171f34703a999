"""Encoding a table by a schema. Training, test and new rows all take this code path."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from reproduce.errors import ReproduceError
from reproduce.formatting import format_count, format_quoted, format_rows
from reproduce.io import cells
from reproduce.io.dataset import Matrix
from reproduce.io.names import resolve_names
from reproduce.io.schema import SVMLIGHT, Column, Schema
from reproduce.io.table import (
    find_nonblank_columns,
    get_column_name,
    get_metadata,
    get_title,
    is_sparse,
    raise_problems,
)

UNLABELLED, UNKNOWN_CLASS = -1, -2
_UNSEEN_SENTINELS = [-99, -999, *(sign * (10**n - 1) for n in range(4, 10) for sign in (-1, 1))]
_CHUNK_ROWS = 4096  # converting in chunks avoids a third copy of the table


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """A table's feature matrix. A missing value is NaN, and a category is its ordinal code."""

    X: Matrix
    indices: dict[str, int]  # maps the name of each schema column to its index in the table
    # Maps a feature's name to the mask of its rows with unseen categories, and to those categories.
    unseen_categories: dict[str, tuple[np.ndarray, list[str]]] = field(default_factory=dict)
    unseen_sparse_indices: Sequence[int] = ()


def encode_table(
    schema: Schema, table: pd.DataFrame, indices: dict[str, int] | None = None
) -> EncodedTable:
    """Encode the features. Raises ReproduceError if one is absent or has an invalid number."""
    if is_sparse(table):
        return _encode_sparse(schema, table)
    indices = indices or locate_columns(schema, table)
    is_present = np.array([feature.name in indices for feature in schema.features])
    features = [feature for feature in schema.features if feature.name in indices]
    frame = table.iloc[:, [indices[feature.name] for feature in features]]
    is_parsed = np.array([dtype.kind in "iuf" for dtype in frame.dtypes], dtype=bool)
    is_parsed &= np.array([feature.role == "number" for feature in features], dtype=bool)
    X, parsed = np.zeros(frame.shape), frame.loc[:, is_parsed]
    parsed_columns = slice(None) if is_parsed.all() else is_parsed
    for start in range(0, len(X), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        X[rows, parsed_columns] = cells.mask_missing(
            parsed.iloc[rows].to_numpy(dtype=np.float64), schema.missing
        )
    unseen, decimal = {}, get_metadata(table).layout.decimal
    for index in np.flatnonzero(~is_parsed).tolist():
        feature, column = features[index], frame.iloc[:, index]
        if feature.role == "number":
            X[:, index] = cells.parse_numbers(column, decimal, schema.missing)
            continue
        X[:, index], is_unseen, categories = _encode_categories(feature, column, schema.missing)
        if categories:
            unseen[feature.name] = is_unseen, categories
    required = {feature.name for feature in schema.required_features}
    problems = [
        _describe_invalid(table, features[index], frame.iloc[:, index][np.isinf(X[:, index])])
        for index in np.flatnonzero(np.isinf(X).any(axis=0))
        if features[index].name in required
    ]
    raise_problems(problems)
    if schema.needed is not None:  # the model ignores the other features
        X_present, X = X, np.full((len(X), len(is_present)), np.nan)
        X[:, is_present] = np.where(np.isinf(X_present), np.nan, X_present)
    _mask_stored_sentinels(schema, X)
    return EncodedTable(X, indices, unseen)


def _mask_stored_sentinels(schema: Schema, X: np.ndarray) -> None:
    """Replace with NaN, in place, the numbers that an older schema counts as missing."""
    for feature, values in zip(schema.features, X.T, strict=True):
        for sentinel in feature.sentinels:
            values[values == sentinel] = np.nan
    if schema.masks_unseen_sentinels:
        low, high = np.array(schema.feature_ranges, float).T
        is_far = (low - (high - low) > X) | (high + (high - low) < X)
        X[is_far & np.isin(X, _UNSEEN_SENTINELS)] = np.nan


def encode_labels(schema: Schema, column: pd.Series) -> np.ndarray:
    """Return each row's index in `schema.classes`, or UNLABELLED, or UNKNOWN_CLASS."""
    by_name = {name: code for code, name in enumerate(schema.classes)}
    by_value = {
        cells.parse_number(name): by_name[name] for name in by_name if cells.is_number(name)
    }

    def encode_label(text: str) -> int:
        if text in by_name:
            return by_name[text]
        if cells.is_missing(text, schema.missing):
            return UNLABELLED
        value = cells.parse_number(text) if cells.is_number(text, ".") else np.nan
        return by_value.get(value, UNKNOWN_CLASS)

    codes, uniques = cells.factorize_column(column)
    labels = [encode_label(cells.normalize_cell(value)) for value in uniques]
    return np.array(labels, dtype=np.int64)[codes]


def extract_group_ids(
    schema: Schema, table: pd.DataFrame, indices: dict[str, int]
) -> np.ndarray | None:
    """Return each row's normalized value in the `--group` column, if the table has it."""
    group = schema.find_column("group")
    if group is None or group.name not in indices:
        return None
    codes, uniques = cells.factorize_column(table.iloc[:, indices[group.name]])
    texts = map(cells.normalize_cell, uniques)
    keys = ["" if text in cells.NA_STRINGS else cells.normalize_category(text) for text in texts]
    group_ids = np.array(keys, dtype=object)[codes]
    if "" in keys:
        raise ReproduceError(
            f"{get_title(table)}, column {group.name!r}: the group is missing in "
            f"{format_rows(table.index[group_ids == ''])}. Give every row a group."
        )
    return group_ids


def get_feature_indices(schema: Schema, encoded: EncodedTable) -> list[int]:
    names = (feature.name for feature in schema.features)
    return [encoded.indices[name] for name in names if name in encoded.indices]


def extract_passthrough_columns(
    schema: Schema, table: pd.DataFrame, encoded: EncodedTable
) -> dict[str, list[str]]:
    """Return the columns that are not features, as text and under unique names."""
    columns: dict[str, list[str]] = {}
    feature_indices = set(get_feature_indices(schema, encoded))
    for index in sorted(set(find_nonblank_columns(table)) - feature_indices):
        name = get_column_name(table, index)
        while name in columns:
            name += f" ({index + 1})"
        codes, uniques = cells.factorize_column(table.iloc[:, index])
        texts = list(map(cells.format_cell, uniques))
        if index != get_metadata(table).label_index or any(texts):
            columns[name] = [texts[code] for code in codes]
    return columns


def locate_columns(schema: Schema, table: pd.DataFrame) -> dict[str, int]:
    """Map the schema's columns to indices: by name if both have a header, else by position."""
    metadata, required = get_metadata(table), [feature.name for feature in schema.required_features]
    if metadata.layout.has_header:
        # An excluded column, such as "tank", must not match an absent feature, such as "TANK".
        excluded = {column.name for column in schema.columns if column.role == "left out"}
        names = [column.name for column in schema.columns if column.role != "left out"]
        available = ["" if name in excluded else name for name in table.columns]
        matches = resolve_names(names, available, metadata.title)
        if not (absent := [name for name in required if name not in matches]):
            return matches
        if schema.layout.has_header:
            raise ReproduceError(
                f"{metadata.title}: the header lacks the training data's "
                f"{format_quoted(absent, 10)}. It has "
                f"{format_quoted(filter(None, table.columns), 10)}. Add or rename columns."
            )
    label = schema.find_column("label")
    for subset in _iter_column_subsets(schema, table):
        indices = match_by_position(schema, subset)
        if indices and _is_label_plausible(schema, table, indices):
            if label and metadata.label_index is not None:
                indices[label.name] = metadata.label_index
            return indices
    raise ReproduceError(
        f"{metadata.title} has {format_count(len(find_nonblank_columns(table)), 'column')} that "
        f"cannot be matched by name, and the model takes {len(required)}. Keep only the features' "
        "columns, or give the training table's columns in its order, or name them "
        f"{format_quoted(required, 3)}."
    )


def describe_repeated_features(
    schema: Schema, table: pd.DataFrame, indices: dict[str, int]
) -> Iterator[str]:
    """Report the required features that share a name, as their order may differ from training."""
    metadata = get_metadata(table)
    required = {indices[f.name] for f in schema.required_features if f.name in indices}
    stems = {re.sub(r" \(\d+\)$", "", table.columns[index]) for index in required}
    sample_columns = {table.columns[index] for index in metadata.sample_columns}
    names = [
        name
        for name, copy in metadata.repeated_names.items()
        if name in stems and not {name, copy} & sample_columns
    ]
    if names:
        yield (
            f"{metadata.title} has several features named {format_quoted(names)}, and the names do "
            "not say which is which. Give each the name that it had in training, where the second "
            f"was {metadata.repeated_names[names[0]]!r}."
        )


def match_by_position(schema: Schema, indices: Sequence[int]) -> dict[str, int] | None:
    """Match unnamed columns to the features, or to the training table's columns."""
    features = [feature.name for feature in schema.features]
    for names in (
        features,
        [column.name for column in schema.columns],
        [column.name for column in schema.columns if column.role != "label"],
        [feature.name for feature in schema.required_features],
    ):
        if len(names) == len(indices):
            return dict(zip(names, indices, strict=True))
    numbers = _parse_feature_numbers(features)
    if numbers and min(numbers) > 0 and max(numbers) == len(indices):
        return {name: indices[number - 1] for name, number in zip(features, numbers, strict=True)}
    return None


def _iter_column_subsets(schema: Schema, table: pd.DataFrame) -> Iterator[list[int]]:
    """Yield the sets of column indices to try to match by position, in order of preference.

    The first has every column. The others omit the text columns, the blank columns, or both.
    """
    label_index = get_metadata(table).label_index
    indices = [index for index in range(table.shape[1]) if index != label_index]
    yield indices
    if label_index is not None:
        return
    nonblank, text_columns = find_nonblank_columns(table), set()
    if all(feature.role == "number" for feature in schema.features):
        text_columns = {index for index in nonblank if _is_text_column(table, index)}
    yield [index for index in indices if index not in text_columns]
    yield nonblank
    yield [index for index in nonblank if index not in text_columns]


def _is_text_column(table: pd.DataFrame, index: int) -> bool:
    values = cells.parse_numbers(table.iloc[:200, index], get_metadata(table).layout.decimal)
    return bool(np.isinf(values).mean() > 0.5)


def _is_label_plausible(schema: Schema, table: pd.DataFrame, indices: dict[str, int]) -> bool:
    """Return False if the column matched to the label holds only unknown classes."""
    label = schema.find_column("label")
    if label is None or label.name not in indices:
        return True
    return bool((encode_labels(schema, table.iloc[:, indices[label.name]]) != UNKNOWN_CLASS).any())


def _parse_feature_numbers(names: Sequence[str]) -> list[int] | None:
    """Return the numbers in the names x1, x2 and so on, or None if any name has another form."""
    if all(re.fullmatch(r"x(0|[1-9][0-9]{0,17})", name) for name in names):
        return [int(name[1:]) for name in names]
    return None


def _encode_sparse(schema: Schema, table: pd.DataFrame) -> EncodedTable:
    metadata = get_metadata(table)
    if categorical := [feature.name for feature in schema.features if feature.role == "category"]:
        raise ReproduceError(
            f"{metadata.title} is svmlight, which cannot hold {format_quoted(categorical)}."
        )
    names, present = [feature.name for feature in schema.features], metadata.sparse_indices
    expected = np.array(_parse_feature_numbers(names) or range(1, len(names) + 1))
    # A dense table's features are numbered from 1, whereas svmlight's may be numbered from 0.
    is_dense_schema = schema.layout.format != SVMLIGHT and 0 not in expected
    if is_dense_schema and 0 in present[:1]:
        expected = expected - 1
    _, inputs, outputs = np.intersect1d(present, expected, return_indices=True)
    selector = csr_matrix((np.ones(len(inputs)), (inputs, outputs)), (len(present), len(expected)))
    X = (metadata.sparse_matrix @ selector)[table.index.to_numpy()]
    X.sort_indices()
    dropped = [column.name for column in schema.columns if column.role == "left out"]
    unseen = np.setdiff1d(present, [*expected, *(_parse_feature_numbers(dropped) or [])])
    label = schema.find_column("label")
    return EncodedTable(
        X=X.toarray() if is_dense_schema and schema.layout.format else X,
        indices={label.name: 0} if label else {},
        unseen_sparse_indices=unseen.tolist(),
    )


def _encode_categories(
    feature: Column, column: pd.Series, na_values: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return each row's code, the mask of the rows with unseen categories, and those categories."""
    by_name = {name: code for code, name in enumerate(feature.categories)}
    by_key = {cells.normalize_category(name): code for name, code in by_name.items()}

    def encode_category(text: str) -> float:
        if text in by_name:
            return by_name[text]
        if cells.is_missing(text, na_values):
            return np.nan
        return by_key.get(cells.normalize_category(text), np.inf)

    inverse, uniques = cells.factorize_column(column)
    texts = list(map(cells.normalize_cell, uniques))
    codes = np.array(list(map(encode_category, texts)), dtype=np.float64)
    is_unseen = np.isinf(codes)
    unseen = [texts[index] for index in np.flatnonzero(is_unseen)]
    return np.where(is_unseen, np.nan, codes)[inverse], is_unseen[inverse], unseen


def _describe_invalid(table: pd.DataFrame, feature: Column, invalid: pd.Series) -> str:
    metadata, texts = get_metadata(table), list(dict.fromkeys(map(cells.normalize_cell, invalid)))
    first = format_quoted(texts[:1])
    if cells.THOUSANDS_PATTERN.fullmatch(texts[0]):
        cause = f"{first} seems to have a thousands separator. Write plain numbers, like 1234.5."
    elif cells.is_number(texts[0]):
        mark, usual = ("point", "commas") if metadata.layout.decimal == "," else ("comma", "points")
        cause = f"{first} has a {mark}, but numbers are read with decimal {usual}. Use one mark."
    else:
        suffix = f", nor {format_count(len(texts) - 1, 'other value')}" if len(texts) > 1 else ""
        cause = (
            f"{first} is not a finite number{suffix}. Write plain numbers, or pass a text that "
            "marks a missing value to --missing."
        )
    return f"{metadata.title}, column {feature.name!r}, {format_rows(invalid.index)}: {cause}"
