"""Each feature's association with the classes, and its error as the only predictor.

An observation is the mean of an experimental unit's samples, and units are compared only within a
block of the study design. Missing values are omitted.

A number gets Prentice's (1979) rank test. With one block that is the Kruskal-Wallis test, and with
complete blocks it is Friedman's. A category gets the generalized Cochran-Mantel-Haenszel test,
which with one block is the (N − 1) chi-squared test. Both statistics are quadratic forms: of each
class's sum of scores, in the inverse of the covariance that permuting the labels gives those sums.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import chi2
from sklearn.utils import gen_batches

from reproduce.io.dataset import Matrix, select_frequent_categories
from reproduce.stats.design import StudyDesign
from reproduce.stats.predictions import compute_weights

_CHUNK_SIZE = 2_000_000  # values
_MAX_TABLE_SIZE = 2000  # classes × categories; a larger contingency table is not tested


class Associations(NamedTuple):
    """A value for each feature. One that cannot be tested has a NaN effect size and p-value."""

    effect_sizes: np.ndarray  # ε² of a number's ranks, or Cramér's V² of a category
    p_values: np.ndarray
    highest_classes: np.ndarray  # by mean rank; -1 for a categorical or untested feature


def compute_associations(
    X: Matrix, design: StudyDesign, categorical: Collection[int] = ()
) -> Associations:
    """Return the association of each column of X with the classes of `design`.

    The columns at the indices `categorical` hold category codes.
    """
    n_classes, n_blocks = len(design.is_testable), design.unit_blocks.max() + 1
    feature_size = n_classes * (n_classes + n_blocks) + (0 if sparse.issparse(X) else len(X))
    chunks = gen_batches(X.shape[1], max(1, _CHUNK_SIZE // feature_size))
    X = X.tocsc() if sparse.issparse(X) else X
    with np.errstate(invalid="ignore", divide="ignore"):
        parts = [_test_numbers(_average_units(X[:, chunk], design), design) for chunk in chunks]
        effect_sizes, p_values, highest = map(np.concatenate, zip(*parts, strict=True))
        for index in categorical:
            effect_sizes[index], p_values[index] = _test_categories(X[:, index], design)
            highest[index] = -1
    return Associations(effect_sizes, p_values, highest)


def _encode_one_hot(codes: np.ndarray, n_codes: int) -> sparse.csr_array:
    """Return a matrix whose product with an array sums the array's rows by their `codes`."""
    positions = codes, np.arange(len(codes))
    return sparse.csr_array((np.ones(len(codes)), positions), (n_codes, len(codes)))


def _average_units(X: Matrix, design: StudyDesign) -> Matrix:
    """Return the mean of X in each unit of `design`, without the missing values.

    Single precision removes the rounding errors that would break ties between equal means.
    """
    if design.n_units == X.shape[0]:
        return X[np.argsort(design.units)]
    by_unit = _encode_one_hot(design.units, design.n_units)
    if sparse.issparse(X):
        return (by_unit / design.unit_sizes[:, None] @ X).astype(np.float32)
    X = X - np.fmin.reduce(X)  # or a large offset would use up that precision
    return (by_unit @ np.nan_to_num(X) / (by_unit @ ~np.isnan(X))).astype(np.float32)


def _rank_within_blocks(X: Matrix, blocks: np.ndarray) -> Matrix:
    """Return the ranks of each column of X within `blocks`, with 0 for a missing value.

    If X is sparse, the ranks are shifted so that zeros stay zero, and a missing value counts as 0.
    """
    if not sparse.issparse(X):
        return pd.DataFrame(X).groupby(blocks).rank().fillna(0).to_numpy()
    X = sparse.coo_array(X, copy=True)
    X.data = np.nan_to_num(X.data)
    X.eliminate_zeros()
    keys = [blocks[X.row], X.col]
    nonzero = pd.Series(X.data).groupby(keys)
    n_zeros = np.bincount(blocks)[keys[0]] - nonzero.transform("size")
    n_negative = pd.Series(X.data < 0).groupby(keys).transform("sum")
    X.data = (nonzero.rank() - n_negative + (np.sign(X.data) * n_zeros - 1) / 2).to_numpy()
    return X.tocsr()


def _test_numbers(X: Matrix, design: StudyDesign) -> Associations:
    """Return Prentice's test of X, which has the mean of each unit of `design`.

    A unit's score is its rank / (block size + 1).
    """
    blocks, n_classes = design.unit_blocks, len(design.is_testable)
    n_blocks = blocks.max() + 1
    by_cell = _encode_one_hot(blocks * n_classes + design.unit_labels, n_blocks * n_classes)

    def sum_cells(values: Matrix) -> np.ndarray:
        """Return the sums in an array of shape (n_features, n_blocks, n_classes)."""
        sums = by_cell @ values
        sums = sums.toarray() if sparse.issparse(sums) else sums
        return sums.T.reshape(-1, n_blocks, n_classes)

    ranks = _rank_within_blocks(X, blocks)
    counts = sum_cells(np.ones((len(blocks), 1)) if sparse.issparse(X) else ranks > 0)
    sizes, rank_sums = counts.sum(axis=2, keepdims=True), sum_cells(ranks)
    means = rank_sums.sum(axis=2, keepdims=True) / np.maximum(sizes, 1)
    squares = sum_cells(ranks * ranks).sum(axis=2, keepdims=True) - sizes * means**2
    variances = squares / np.maximum(sizes - 1, 1) / (sizes + 1) ** 2
    deviations = ((rank_sums - counts * means) / (sizes + 1)).sum(axis=1)
    weighted = variances * counts
    covariances = weighted.sum(axis=1)[:, None] * np.eye(n_classes)
    covariances -= weighted.transpose(0, 2, 1) @ (counts / np.maximum(sizes, 1))
    statistics, dof = _compute_quadratic_forms(deviations, covariances)
    # These are the statistics' upper bounds. A block with only one class contributes nothing.
    maxima = ((sizes[..., 0] - 1) * (counts.max(axis=2) < sizes[..., 0])).sum(axis=1)
    mean_scores = np.nan_to_num(deviations / counts.sum(axis=1), nan=-np.inf)
    highest = np.where(dof > 0, mean_scores.argmax(axis=1), -1)
    return Associations(statistics / maxima, chi2.sf(statistics, dof), highest)


def _test_categories(codes: np.ndarray, design: StudyDesign) -> tuple[float, float]:
    """Return Cramér's V² and the p-value of `codes`. A very rare category counts as missing."""
    categories, n_classes = select_frequent_categories(codes), len(design.is_testable)
    if not 1 < len(categories) <= _MAX_TABLE_SIZE / n_classes:
        return np.nan, np.nan
    indicators = np.where(np.isin(codes, categories)[:, None], codes[:, None] == categories, np.nan)
    fractions = _average_units(indicators, design).astype(float)
    table = np.zeros(n_classes * len(categories))
    covariance, maximum = np.zeros((len(table), len(table))), 0
    observed = np.flatnonzero(~np.isnan(fractions[:, 0]))
    for units in pd.Series(observed).groupby(design.unit_blocks[observed]).indices.values():
        classes = design.unit_labels[observed[units], None] == np.arange(n_classes)
        classes, scores = (A - A.mean(axis=0) for A in (classes, fractions[observed[units]]))
        if classes.any():
            table += (classes.T @ scores).ravel()
            covariance += np.kron(classes.T @ classes, scores.T @ scores) / (len(units) - 1)
            maximum += len(units) - 1
    [statistic], [dof] = _compute_quadratic_forms(table[None], covariance[None])
    rank = min(len(np.unique(design.unit_labels[observed])), len(categories)) - 1
    return statistic / (maximum * rank), chi2.sf(statistic, dof)


def _compute_quadratic_forms(
    deviations: np.ndarray, covariances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return d' C⁺ d and the rank of C, for each d in `deviations` and C in `covariances`.

    The quadratic form is NaN if C is zero.
    """
    variances, axes = np.linalg.eigh(covariances)
    is_positive = variances > 1e-9 * np.maximum(variances[:, -1:], 1)
    terms = np.einsum("fi,fij->fj", deviations, axes) ** 2 / variances
    ranks = is_positive.sum(axis=1)
    return np.where(ranks > 0, terms.sum(axis=1, where=is_positive), np.nan), ranks


def compute_univariate_errors(
    X: np.ndarray, labels: np.ndarray, categorical: Collection[int], metric: str
) -> np.ndarray:
    """Return the training error in %, by `metric`, of predicting `labels` from each column of X.

    A number predicts the class with the nearest mean. In the columns `categorical`, a category
    predicts its majority class. A missing value counts as a very low number, or as a category.
    """
    weights = compute_weights(labels, metric)
    X = np.where(np.isnan(X), np.nan_to_num(2 * np.fmin.reduce(X) - np.fmax.reduce(X) - 1), X)
    predicted, minima = np.zeros(X.shape, np.int16), np.full(X.shape, np.inf)
    for label in np.unique(labels):
        distances = np.abs(X - X[labels == label].mean(axis=0))
        predicted[distances < minima] = label
        np.minimum(minima, distances, out=minima)
    for index in categorical:
        codes = np.unique(X[:, index], return_inverse=True)[1]
        class_weights = sparse.csr_array((weights, (codes, labels))).toarray()
        predicted[:, index] = class_weights.argmax(axis=1)[codes]
    return 100 * weights @ (predicted != labels[:, None]) / len(labels)
