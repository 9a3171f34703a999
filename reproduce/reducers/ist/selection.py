"""Feature selection for IST: a few features that reproduce the scores of a model of many.

For degree 1 that model is a ridge regression on all features. For a higher degree it is IST itself,
on the features that separate the classes alone or in pairs. Forward selection then adds, one at a
time, the feature that most reduces the squared residual of those scores.

The selection treats each feature's within-class variance as independent measurement noise. So a
second feature that measures the same strong signal still reduces the residual, by averaging out
noise. That makes the selection more accurate and more stable.
"""

from collections.abc import Callable

import numpy as np

from reproduce.numerics.compiled import Array
from reproduce.numerics.gaussian import split_range
from reproduce.numerics.outliers import find_varying_features
from reproduce.reducers.ist.optimizer import Solution
from reproduce.reducers.ist.problem import Problem

_MAX_SCREENED = 600  # the largest number of features that enter the forward selection
_SAMPLES_PER_FEATURE = 15  # limits the screened features further, above degree 1
_PAIR_BATCH_SIZE = 2**22
_MIN_WITHIN_FRACTION = 0.05


def select_linear_features(X: Array, targets: Array, groups: Array, max_groups: int) -> Array:
    """Return the indices of the features of `X` that best predict `targets` in a linear model.

    Features with equal values in `groups` count as one, and `max_groups` groups are selected.
    """
    X, contrasts = _standardize_data(X, targets)
    separations = ((contrasts.T @ X) ** 2).sum(axis=0)
    # The ridge penalizes a feature less, the more of its variance lies between the classes.
    scaled = X / np.maximum(1 - separations, _MIN_WITHIN_FRACTION)
    coefficients = _fit_ridge(scaled, contrasts, X.shape[1] / targets.sum())
    relevances = (coefficients**2).sum(axis=1) * separations
    screened = np.flatnonzero(
        _select_top_groups(relevances, groups, max(_MAX_SCREENED, max_groups))
    )
    scores, noise = scaled @ coefficients, 1 - separations[screened]
    return screened[_select_forward(X[:, screened], scores, noise, groups[screened], max_groups)]


def select_nonlinear_features(
    X: Array,
    targets: Array,
    groups: Array,
    max_groups: int,
    solve_on: Callable[[Array], tuple[Problem, Solution]],
) -> Array:
    """Return the indices of the features of `X` that best predict `targets` in a polynomial model.

    Features with equal values in `groups` count as one, and `max_groups` groups are selected.
    `solve_on` fits IST on a subset of the columns of `X`.
    """
    standardized, contrasts = _standardize_data(X, targets)
    relevances = ((contrasts.T @ standardized) ** 2).sum(axis=0) + _score_interactions(X, targets)
    # A polynomial needs many samples per feature to reach a good minimum.
    n_screened = max(min(_MAX_SCREENED, int(targets.sum() / _SAMPLES_PER_FEATURE)), max_groups)
    screened = np.flatnonzero(_select_top_groups(relevances, groups, n_screened))
    if n_screened == max_groups:
        return screened
    problem, solution = solve_on(X[:, screened])
    # Scale the polynomials' variables by their effect on the class probabilities.
    problem.loss(solution.transform, solution.coefficients)
    information, axes = np.linalg.eigh(problem.loss.compute_latent_information())
    scores = problem.whitened @ solution.transform.T @ (axes * np.sqrt(information.clip(0)))
    scores *= np.sqrt(targets.sum(axis=1, keepdims=True))
    noise = np.full(len(screened), len(screened) / targets.sum())
    return screened[
        _select_forward(standardized[:, screened], scores, noise, groups[screened], max_groups)
    ]


def _standardize_data(X: Array, targets: Array) -> tuple[Array, Array]:
    """Return `X` and `targets`, centered and multiplied by the root of each sample's weight.

    Each feature has norm 1, or 0 if it is constant. Its squared inner products with the targets'
    columns sum to the fraction of its variance that lies between the classes.
    """
    fractions = targets / targets.sum()
    weights, priors = fractions.sum(axis=1), fractions.sum(axis=0)
    roots, varies = np.sqrt(weights)[:, None], find_varying_features(X)
    X = X - weights @ X
    X *= roots
    X *= varies / np.sqrt(np.einsum("ij,ij->j", X, X) + 1e-300)
    return X, (fractions - np.outer(weights, priors)) / roots / np.sqrt(priors + 1e-300)


def _fit_ridge(X: Array, Y: Array, penalty: float) -> Array:
    """Return the coefficients of a ridge regression of `Y` on `X` with `penalty`.

    The smaller of the two Gram matrices is factorized.
    """
    if X.shape[1] > len(X):
        return X.T @ np.linalg.solve(X @ X.T + penalty * np.eye(len(X)), Y)
    return np.linalg.solve(X.T @ X + penalty * np.eye(X.shape[1]), X.T @ Y)


def _select_forward(X: Array, scores: Array, noise: Array, groups: Array, count: int) -> Array:
    """Return a mask of the features of `X` that forward selection takes to predict `scores`.

    It takes `count` of the feature `groups`. The Gram matrix of `X` has `noise` added to its
    diagonal. Its pivoted Cholesky factor grows by a row for each selected feature, and each row
    updates the other features' residual variances and covariances.
    """
    codes = np.unique(groups, return_inverse=True)[1]
    noise = np.maximum(noise, 1e-6)
    covariances, variances = X.T @ scores, np.einsum("ij,ij->j", X, X) + noise
    factor, is_selected = np.empty((0, X.shape[1])), np.zeros(X.shape[1], bool)
    for _ in range(min(count, codes.max() + 1)):
        gains = (covariances**2).sum(axis=1) / np.maximum(variances, noise)
        best = np.bincount(codes, np.where(is_selected, -1, gains)).argmax()
        for j in np.flatnonzero(codes == best):
            root = np.sqrt(max(variances[j], noise[j]))
            row = (X[:, j] @ X - factor[:, j] @ factor) / root
            covariances -= np.outer(row, covariances[j] / root)
            variances -= row**2
            factor, is_selected[j] = np.vstack([factor, row]), True
    return is_selected


def _score_interactions(X: Array, targets: Array) -> Array:
    """Return the strength of each feature's strongest pairwise interaction in `X`.

    That is the largest variance between the classes of `targets` of its product with any feature.
    """
    fractions = targets / targets.sum()
    weights, priors = fractions.sum(axis=1), fractions.sum(axis=0)
    standardized = (X - weights @ X) * find_varying_features(X)
    standardized = (standardized / np.sqrt(weights @ standardized**2 + 1e-300)).astype(np.float32)
    # Class means minus the overall mean, weighted so that their squares sum to a variance.
    contrasts = (fractions - np.outer(weights, priors)) / np.sqrt(priors + 1e-300)
    contrasts = contrasts.astype(np.float32)
    best = np.empty(X.shape[1])
    for block in split_range(X.shape[1], max(1, _PAIR_BATCH_SIZE // X.shape[1])):
        batch = standardized[:, block].T
        between = sum(((batch * contrast) @ standardized) ** 2 for contrast in contrasts.T)
        best[block] = np.max(between, axis=1)
    return best


def _select_top_groups(importances: Array, groups: Array, count: int) -> Array:
    """Return a mask of the features in the `count` `groups` of largest summed `importances`."""
    codes = np.unique(groups, return_inverse=True)[1]
    is_kept = np.zeros(codes.max() + 1, bool)
    is_kept[np.argsort(-np.bincount(codes, importances), kind="stable")[:count]] = True
    return is_kept[codes]
