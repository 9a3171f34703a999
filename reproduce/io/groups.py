"""Grouping the samples that no split may separate: `--group`, duplicates and contiguous blocks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from reproduce.io.dataset import Matrix, hash_column, hash_rows
from reproduce.io.inference.row_order import find_contiguous_blocks

# If independent features would repeat a row this often, chance explains its duplicates.
_MAX_EXPECTED_DUPLICATES = 0.25
# A column numbers replicates if ignoring it yields 10 times as many duplicates as ignoring any
# other column does, and if that turns at least 5% of the rows into duplicates.
_MIN_REPLICATE_RATIO = 10
_MIN_REPLICATE_FRACTION = 0.05


def assign_groups(
    X: Matrix,
    y: np.ndarray,
    features: Sequence[str],
    group_ids: np.ndarray | None,
    folds: str | None,
) -> tuple[np.ndarray | None, bool, list[str]]:
    """Return each sample's group, whether the groups are contiguous blocks, and messages.

    `group_ids` come from `--group`, and `folds` from `--folds`. The groups are None if every
    sample is independent.
    """
    groups, messages = _group_duplicates(X, features)
    if group_ids is not None:
        groups = _merge_groups(pd.factorize(group_ids)[0], groups)
    if folds == "consecutive" or (folds is None and group_ids is None):
        first_rows = np.unique(groups, return_index=True)[1]  # the first row stands for its group
        X_first = X if len(first_rows) == len(y) else X[first_rows]
        blocks = find_contiguous_blocks(X_first, y[first_rows], force=folds is not None)
        if blocks is not None:
            return blocks[groups], True, messages
    return groups if groups.max() + 1 < len(groups) else None, False, messages


def _group_duplicates(X: Matrix, features: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    hashes, messages = hash_rows(X), []
    is_grouped, is_duplicate = _find_duplicates(X, hashes)
    if (index := _find_replicate_column(X, hashes)) is not None:
        partial_hashes = hashes - hash_column(X, index)
        is_replicate, _ = _find_duplicates(np.delete(X, index, axis=1), partial_hashes)
        if is_replicate.sum() - is_grouped.sum() >= _MIN_REPLICATE_FRACTION * len(hashes):
            message = (
                f"{is_replicate.sum():,} rows are duplicates except for {features[index]!r}. "
                "They stay together in every split."
            )
            hashes = np.where(is_replicate, partial_hashes, hashes)
            return _factorize_hashes(hashes, is_replicate | is_grouped), [message]
    if count := int(is_grouped.sum()):
        messages.append(f"{count:,} rows have duplicates, which stay together in every split.")
    if count := int(np.sum(is_duplicate & ~is_grouped)):
        messages.append(
            f"{count:,} rows have duplicates, but the columns have so few values that chance "
            "explains this, so these rows count as independent."
        )
    return _factorize_hashes(hashes, is_grouped), messages


def _factorize_hashes(hashes: np.ndarray, is_grouped: np.ndarray) -> np.ndarray:
    codes = pd.factorize(hashes)[0]
    return pd.factorize(np.where(is_grouped, codes, -1 - np.arange(len(codes))))[0]


def _find_duplicates(X: Matrix, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of the duplicates that chance does not explain, and of all duplicates."""
    codes = pd.factorize(hashes)[0]
    counts = np.bincount(codes)[codes]
    # A row with more copies than a fold has rows is a common pattern, not a repeated measurement.
    mask = (counts > 1) & (counts <= max(10, len(codes) / 5))
    if mask.any():
        mask[mask] = _are_improbable(X, mask)
    return mask, counts > 1


def _find_replicate_column(X: Matrix, hashes: np.ndarray) -> int | None:
    """Return the column whose removal yields the most duplicates, such as a replicate number."""
    if not isinstance(X, np.ndarray) or X.shape[1] < 3:
        return None
    # Rows that differ in one column agree on half of the columns, which is a cheap first test.
    unique_count, half_hashes = len(pd.unique(hashes)), hash_rows(X[:, : X.shape[1] // 2])
    if min(len(pd.unique(half_hashes)), len(pd.unique(hashes - half_hashes))) == unique_count:
        return None
    counts = [len(pd.unique(hashes - hash_column(X, index))) for index in range(X.shape[1])]
    gains = unique_count - np.array(counts)
    # Among low-cardinality columns, removing any one yields some duplicates.
    second, first = np.sort(gains)[-2:]
    return int(gains.argmax()) if first > _MIN_REPLICATE_RATIO * second else None


def _are_improbable(X: Matrix, mask: np.ndarray) -> np.ndarray:
    """Return which rows of `X[mask]` would rarely recur if the features were independent."""
    row_count = X.shape[0]
    if isinstance(X, np.ndarray):
        expected_counts = np.full(mask.sum(), float(row_count))
        for column in X.T:
            codes = pd.factorize(column, use_na_sentinel=False)[0]
            expected_counts *= np.bincount(codes)[codes[mask]] / row_count
            if expected_counts.max() < _MAX_EXPECTED_DUPLICATES:
                break
        return expected_counts < _MAX_EXPECTED_DUPLICATES
    X = X.tocoo()
    counts = pd.Series(X.data).groupby([X.col, X.data]).transform("size").to_numpy()
    # The log-probability of an all-zero row, corrected for each nonzero entry.
    log_zero = np.log(np.maximum(row_count - X.getnnz(axis=0), 1) / row_count)
    corrections = np.bincount(X.row, np.log(counts / row_count) - log_zero[X.col], row_count)
    return row_count * np.exp(log_zero.sum() + corrections[mask]) < _MAX_EXPECTED_DUPLICATES


def _merge_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the connected components of the rows that share a group in either grouping."""
    # The import is deferred, because it is slow and only --group needs it.
    from scipy.sparse import coo_matrix, csgraph

    size = len(first)
    graph = coo_matrix((np.ones(size), (first, size + second)), shape=(2 * size, 2 * size))
    return pd.factorize(csgraph.connected_components(graph, directed=False)[1][first])[0]
