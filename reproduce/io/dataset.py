"""A labelled data set, split into a training set and a test set."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from reproduce.io.schema import Schema, TableRows

# A NumPy array or a SciPy CSR matrix. A precise annotation would import SciPy at start-up.
Matrix: TypeAlias = Any
Labels: TypeAlias = Sequence[str] | np.ndarray

N_FOLDS = 5
_HASH_CHUNK_SIZE = 1 << 15


@dataclass(frozen=True, eq=False)
class Dataset:
    """Feature matrices, with labels as integer codes into `classes`.

    The matrices have a column for each of `features`. A missing value is NaN, and a category is its
    index in that feature's `categories`.
    """

    X_train: Matrix
    y_train: np.ndarray
    X_test: Matrix
    y_test: np.ndarray
    classes: tuple[str, ...]
    features: tuple[str, ...]
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Each training sample's group, which no split separates. None if all are independent.
    groups: np.ndarray | None = None
    # Each test sample's group, which is the unit of confidence intervals and paired tests.
    test_groups: np.ndarray | None = None
    # Whether the groups are contiguous blocks, which are assigned to folds in order.
    has_contiguous_groups: bool = False
    # The rows of the user's test table or, if there is none, of the training table.
    table_rows: TableRows | None = None
    # Under `--paired`, the data before it was normalized and centred.
    uncentered: "Dataset | None" = None
    schema: Schema | None = None  # None for a built-in data set
    # Messages that tell the user how the data was read and will be preprocessed.
    messages: tuple[str, ...] = ()

    @classmethod
    def from_labels(
        cls,
        X_train: Matrix,
        train_labels: Labels,
        X_test: Matrix,
        test_labels: Labels,
        features: Sequence[str] | None = None,
    ) -> Self:
        """Make a data set from feature matrices and text labels."""
        classes = tuple(sorted(map(str, {*train_labels, *test_labels})))
        codes = {name: code for code, name in enumerate(classes)}
        y_train, y_test = (
            np.fromiter(map(codes.__getitem__, labels), np.int64, len(labels))
            for labels in (train_labels, test_labels)
        )
        names = make_feature_names(X_train.shape[1]) if features is None else tuple(features)
        return cls(X_train, y_train, X_test, y_test, classes, names)

    @property
    def measurement_indices(self) -> list[int]:
        """The indices of the numeric features that are not from the sample sheet."""
        schema = self.schema or Schema.from_features(self.features, self.categories)
        return schema.measurement_indices

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the content, whatever its byte order, memory layout or index type."""
        sha = hashlib.sha256(json.dumps([self.classes, self.features]).encode())
        for X, y in (self.X_train, self.y_train), (self.X_test, self.y_test):
            for array in (*_iter_canonical_arrays(X), y.astype(np.int64)):
                dtype = array.dtype.newbyteorder("<")
                sha.update(json.dumps([dtype.str, array.shape]).encode())
                values = array.ravel()
                for start in range(0, values.size, _HASH_CHUNK_SIZE):
                    chunk = _normalize_zeros_and_nans(values[start : start + _HASH_CHUNK_SIZE])
                    sha.update(chunk.astype(dtype, copy=False).data)
        if self.categories:
            sha.update(json.dumps(dict(self.categories), sort_keys=True).encode())
        if self.groups is not None:
            sha.update(self.groups.astype("<i8").tobytes())
        if self.test_groups is not None:
            sha.update(b"test" + self.test_groups.astype("<i8").tobytes())
        if self.has_contiguous_groups:
            sha.update(b"consecutive")
        return sha.hexdigest()


def hash_rows(X: Matrix) -> np.ndarray:
    """Return a uint64 hash of each row of `X`, which is the same for dense and sparse input.

    Results store these hashes, so the hash function must never change.
    """
    if not isinstance(X, np.ndarray):
        indptr, columns, values = _iter_canonical_arrays(X.tocsr())
        sums = np.zeros(len(values) + 1, np.uint64)
        np.cumsum(_hash_values(values, _make_column_keys(columns)), out=sums[1:])
        return np.diff(sums[indptr])
    keys = _make_column_keys(np.arange(X.shape[1]))
    hashes = np.empty(len(X), np.uint64)
    step = max(1, _HASH_CHUNK_SIZE // max(1, X.shape[1]))
    for start in range(0, len(X), step):
        hashes[start : start + step] = _hash_values(X[start : start + step], keys).sum(axis=1)
    return hashes


def hash_column(X: np.ndarray, column: int) -> np.ndarray:
    """Return one column's additive contribution to `hash_rows(X)`."""
    return _hash_values(X[:, column], _make_column_keys(np.array([column])))


def select_frequent_categories(codes: np.ndarray) -> list[int]:
    """Return the codes to one-hot encode: the 30 most frequent, and any in 0.1% of the rows."""
    uniques, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
    is_frequent = counts >= len(codes) / 1000
    is_frequent[np.argsort(-counts, kind="stable")[:30]] = True
    return uniques[is_frequent].astype(int).tolist()


def make_feature_names(count: int, first: int = 1) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(first, first + count))


def _iter_canonical_arrays(X: Matrix) -> Iterator[np.ndarray]:
    if isinstance(X, np.ndarray):
        yield X
        return
    X = X.copy()
    X.sum_duplicates()
    X.eliminate_zeros()
    yield from (X.indptr.astype(np.int64), X.indices.astype(np.int64), X.data)


def _normalize_zeros_and_nans(values: np.ndarray) -> np.ndarray:
    """Return a copy in which equal values have equal bits."""
    values = values + 0  # turns -0.0 into 0.0
    if values.dtype.kind == "f":
        values[np.isnan(values)] = np.nan
    return values


def _make_column_keys(columns: np.ndarray) -> np.ndarray:
    """Return an odd pseudorandom multiplier for each column index."""
    return _hash_values(columns + 1, np.uint64(0x9E3779B97F4A7C15)) | np.uint64(1)


def _hash_values(values: np.ndarray, keys: np.ndarray | np.uint64) -> np.ndarray:
    """Hash each value. Zero maps to zero, so a row's sum needs only its nonzero entries."""
    bits = _normalize_zeros_and_nans(values.astype(np.float64, copy=False)).view(np.uint64)
    for shift in 32, 29:
        bits ^= bits >> np.uint64(shift)
        bits *= keys
    return bits ^ (bits >> np.uint64(32))
