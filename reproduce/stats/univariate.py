"""Each feature's association with the classes, and its error as the only predictor.

A number gets the Kruskal-Wallis test, and a category the (N − 1) chi-squared test. Both statistics
are the degrees of freedom times a fraction of variance between classes: that of the ranks, or of
the one-hot indicators. Missing values are left out.

If most samples are in groups of one class, the groups' means are tested. Otherwise the ranks are
centred within each group, so that only differences within groups count.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import chi2, rankdata
from sklearn.utils import gen_batches

from reproduce.io.dataset import Matrix, select_frequent_categories
from reproduce.stats.permutation import find_mixed_samples, select_test_unit

_CHUNK_SIZE = 2_000_000  # values


class Associations(NamedTuple):
    effect_sizes: np.ndarray  # ε² of a number's ranks, or Cramér's V² of a category
    p_values: np.ndarray
    highest_classes: np.ndarray  # by mean rank; -1 for a categorical or constant feature


class _Design:
    """What is tested: samples, the means of groups, or samples within their groups."""

    def __init__(self, labels: np.ndarray, groups: np.ndarray | None) -> None:
        self.samples: slice | np.ndarray = slice(None)
        self.groups, self.is_within = None, False
        if groups is not None:
            self.is_within = select_test_unit(labels, groups) == "within groups"
            self.samples = np.flatnonzero(find_mixed_samples(labels, groups) == self.is_within)
            _, first, codes = np.unique(groups[self.samples], True, True)
            self.groups = _encode_one_hot(codes)
            labels = labels[self.samples] if self.is_within else labels[self.samples[first]]
        self.classes = _encode_one_hot(labels)

    def select_observations(self, X: Matrix) -> Matrix:
        X = X[self.samples]
        if self.groups is None:
            return X
        if self.is_within:
            return X.toarray() if sparse.issparse(X) else X
        if sparse.issparse(X):
            return sparse.diags(1 / self.groups.getnnz(axis=1)) @ (self.groups @ X)
        return self.groups @ np.nan_to_num(X) / (self.groups @ (1.0 * ~np.isnan(X)))

    def compute_variance_fractions(self, X: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the fractions of variance between classes, degrees of freedom and class means."""
        if sparse.issparse(X):
            sums, counts = (self.classes @ X).toarray(), self.classes.getnnz(axis=1)[:, None]
            squares, n_means = np.ravel(X.multiply(X).sum(axis=0)), 1
        else:
            is_observed, X, n_means = 1.0 * ~np.isnan(X), np.nan_to_num(X), 1
            if self.is_within and self.groups is not None:
                sizes = self.groups @ is_observed
                X = X - is_observed * (self.groups.T @ (self.groups @ X / np.maximum(sizes, 1)))
                n_means = np.count_nonzero(sizes, axis=0)
            sums, counts = self.classes @ X, self.classes @ is_observed
            squares = np.einsum("ij,ij->j", X, X)
        means, offset = sums / counts, sums.sum(axis=0) ** 2 / counts.sum(axis=0)
        between, total = np.nansum(sums * means, axis=0) - offset, squares - offset
        fractions = np.where(total > 1e-9 * squares + 1e-12, np.clip(between / total, 0, 1), np.nan)
        return fractions, counts.sum(axis=0) - n_means, means


def _encode_one_hot(codes: np.ndarray) -> sparse.csr_matrix:
    """Return a row for each code, and a column for each sample."""
    return sparse.csr_matrix((np.ones(len(codes)), (codes, np.arange(len(codes)))))


def _rank_columns(X: Matrix) -> Matrix:
    """Missing values stay NaN. Sparse ranks are shifted so that zeros stay zeros."""
    if not sparse.issparse(X):
        is_missing = np.isnan(X)
        return np.where(is_missing, np.nan, rankdata(np.where(is_missing, np.inf, X), axis=0))
    X = sparse.csc_matrix(X, copy=True)
    X.data = np.nan_to_num(X.data)
    X.eliminate_zeros()
    counts = X.getnnz(axis=0)
    columns = np.repeat(np.arange(X.shape[1]), counts)
    n_zeros, n_negative = X.shape[0] - counts[columns], np.bincount(columns, X.data < 0)[columns]
    ranks = pd.Series(X.data).groupby(columns).rank().to_numpy() + n_zeros * (X.data > 0)
    X.data = ranks - n_negative - (n_zeros + 1) / 2
    return X


def _test_numbers(X: Matrix, design: _Design) -> Associations:
    fractions, dof, means = design.compute_variance_fractions(
        _rank_columns(design.select_observations(X))
    )
    n_classes = np.count_nonzero(~np.isnan(means), axis=0)
    highest = np.where(np.isnan(fractions), -1, np.nan_to_num(means, nan=-np.inf).argmax(axis=0))
    return Associations(fractions, chi2.sf(dof * fractions, n_classes - 1), highest)


def _test_categories(X: np.ndarray, design: _Design) -> tuple[np.ndarray, np.ndarray]:
    """Return the effect sizes and the p-values. Very rare categories count as missing."""
    categories = [select_frequent_categories(codes) or [0] for codes in X.T]
    is_observed = np.column_stack(list(map(np.isin, X.T, categories)))
    sources = np.repeat(np.arange(X.shape[1]), list(map(len, categories)))
    codes, parts = np.concatenate(categories), []
    for chunk in gen_batches(len(codes), max(1, _CHUNK_SIZE // len(X))):
        columns = sources[chunk]
        indicators = np.where(is_observed[:, columns], X[:, columns] == codes[chunk], np.nan)
        values = design.select_observations(indicators)
        fractions, dof, means = design.compute_variance_fractions(values)
        frequencies = np.nansum(values, axis=0) / np.sum(~np.isnan(values), axis=0)
        parts.append([(1 - frequencies) * fractions, dof, np.sum(~np.isnan(means), axis=0)])
    terms, dof, n_classes = np.hstack(parts)
    first = np.searchsorted(sources, np.arange(X.shape[1]))
    statistics, n_varying = (np.bincount(sources, v) for v in (np.nan_to_num(terms), terms >= 0))
    p_values = chi2.sf(dof[first] * statistics, (n_varying - 1) * (n_classes[first] - 1))
    ranks = np.maximum(np.minimum(n_varying, n_classes[first]) - 1, 1)
    return np.minimum(statistics / ranks, 1), p_values


def compute_associations(
    X: Matrix, labels: np.ndarray, groups: np.ndarray | None, categorical: Collection[int] = ()
) -> Associations:
    """Test each column of X. Those at the indices `categorical` hold category codes."""
    design, is_sparse = _Design(labels, groups), sparse.issparse(X)
    height = labels.max() + 1 if is_sparse and not design.is_within else len(labels)
    X, chunks = (
        X.tocsc() if is_sparse else X,
        gen_batches(X.shape[1], max(1, _CHUNK_SIZE // height)),
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        parts = [_test_numbers(X[:, chunk].astype(float), design) for chunk in chunks]
        effect_sizes, p_values, highest = map(np.concatenate, zip(*parts, strict=True))
        if indices := list(categorical):
            effect_sizes[indices], p_values[indices] = _test_categories(X[:, indices], design)
            highest[indices] = -1
    return Associations(np.nan_to_num(effect_sizes), np.nan_to_num(p_values, nan=1), highest)


def compute_univariate_errors(
    X: np.ndarray,
    labels: np.ndarray,
    splits: list[tuple[np.ndarray, np.ndarray]],
    categorical: Collection[int],
    *,
    is_balanced: bool,
) -> np.ndarray:
    """Return the error in % of each column alone, over these training and test indices."""
    counts = np.bincount(np.concatenate([labels[test] for _, test in splits]))
    weights = 1 / np.maximum(counts, 1) if is_balanced else np.ones(len(counts))
    errors = np.zeros(X.shape[1])
    for train, test in splits:
        predicted = _predict_nearest_mean(X[train], labels[train], X[test])
        for i in categorical:
            predicted[:, i] = _predict_by_category(
                X[train, i], labels[train], X[test, i], is_balanced
            )
        errors += weights[labels[test]] @ (predicted != labels[test, None])
    return 100 * errors / (weights @ counts)


def _predict_nearest_mean(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> np.ndarray:
    """Predict from each feature by the nearest class mean. A missing value counts as very low."""
    fill_values = np.nan_to_num(2 * np.fmin.reduce(X) - np.fmax.reduce(X) - 1)
    X, X_test = (np.where(np.isnan(values), fill_values, values) for values in (X, X_test))
    predicted, minima = np.zeros(X_test.shape, np.int32), np.full(X_test.shape, np.inf)
    for label in np.unique(y):
        distances = np.abs(X_test - X[y == label].mean(axis=0))
        predicted[distances < minima] = label
        np.minimum(minima, distances, out=minima)
    return predicted


def _predict_by_category(
    codes: np.ndarray, y: np.ndarray, test_codes: np.ndarray, is_balanced: bool
) -> np.ndarray:
    """Predict each category's majority class. A missing value is a category."""
    codes, test_codes = (np.nan_to_num(values + 1).astype(int) for values in (codes, test_codes))
    counts = np.zeros((max(codes.max(), test_codes.max()) + 1, y.max() + 1))
    np.add.at(counts, (codes, y), 1 / np.bincount(y)[y] if is_balanced else 1)
    return counts.argmax(axis=1)[test_codes]
