"""Kernel ridge regression on one-hot targets, with closed-form leave-one-out scores.

The targets are centered and there is no intercept, so a score of 0 is the class's prior.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import blas, cholesky, eigh, lapack

from reproduce.numerics.compiled import Array
from reproduce.numerics.gaussian import GaussianKernel, split_range
from reproduce.reducers.rbf.network import BLOCK_SIZE

_RANK_TOL = 1e-3  # times the ridge; a center this near the other centers' span is dropped


def make_leave_one_out_scorer(kernel: Array, one_hot: Array) -> Callable[[float], Array]:
    """Return a function that maps a ridge penalty to the leave-one-out scores for `one_hot`.

    One eigendecomposition of the `kernel` matrix serves every penalty.
    """
    values, vectors = eigh(kernel, driver="evd")
    targets = _make_targets(one_hot)
    rotated, squares = vectors.T @ targets, vectors**2

    def compute_scores(ridge: float) -> Array:
        inverse = 1 / (values + ridge)[:, None]
        return _correct_bias(targets - vectors @ (inverse * rotated) / (squares @ inverse), targets)

    return compute_scores


def fit_kernel_ridge(
    X: Any, one_hot: Array, n_centers: int, gamma: float, ridge: float
) -> tuple[Any, Array, Array]:
    """Return the centers, weights and leave-one-out scores of a regression of `one_hot` on `X`.

    `gamma` is the kernel's parameter, and `ridge` is the penalty. The first `n_centers` samples are
    the centers. If there are more samples, the result is the Nyström approximation.
    """
    centers, targets = X[:n_centers], _make_targets(one_hot)
    gram = GaussianKernel(centers, gamma, exact=True)(centers).T
    if len(gram) == len(targets):
        gram[np.diag_indices_from(gram)] += ridge
        root = _invert_triangular(cholesky(gram, lower=True, overwrite_a=True, check_finite=False))
        weights = root.T @ (root @ targets)
        loo_scores = targets - weights / np.einsum("ij,ij->j", root, root)[:, None]
        return centers, weights[:, :-1], _correct_bias(loo_scores, targets)

    factor, pivots, rank, _ = lapack.dpstrf(gram, _RANK_TOL * ridge, lower=True, overwrite_a=True)
    centers, root = centers[pivots[:rank] - 1], _invert_triangular(np.tril(factor[:rank, :rank]))
    kernel = GaussianKernel(centers, gamma, exact=True)

    def compute_features(matrix: Array, batch: slice) -> Array:
        return blas.dtrmm(1.0, matrix, kernel(X[batch]).T, lower=True, overwrite_b=True)

    normal, rhs = ridge * np.eye(rank), np.zeros((rank, targets.shape[1]))
    for batch in split_range(len(targets), BLOCK_SIZE):
        block = compute_features(root, batch)
        normal += block @ block.T
        rhs += block @ targets[batch]
    whitener = _invert_triangular(cholesky(normal, lower=True, check_finite=False))
    root, rhs = blas.dtrmm(1.0, whitener, root, lower=True), whitener @ rhs
    loo_scores = np.empty_like(targets)
    for batch in split_range(len(targets), BLOCK_SIZE):
        block = compute_features(root, batch)
        leverage = np.einsum("ij,ij->j", block, block)[:, None]
        loo_scores[batch] = (block.T @ rhs - leverage * targets[batch]) / (1 - leverage)
    return centers, root.T @ rhs[:, :-1], _correct_bias(loo_scores, targets)


def _invert_triangular(lower: Array) -> Array:
    return lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]


def _make_targets(one_hot: Array) -> Array:
    """Return the centered `one_hot`, with a last column of ones for `_correct_bias`.

    The prediction of that column is the total weight that a sample's score gives the other samples.
    """
    return np.column_stack([one_hot - one_hot.mean(axis=0), np.ones(len(one_hot))])


def _correct_bias(loo_scores: Array, targets: Array) -> Array:
    """Return `loo_scores` as if the other samples' `targets` were centered on their own mean.

    Leaving a sample out makes its class rarer among the other samples. With uninformative features,
    that alone would leak its label.
    """
    return loo_scores[:, :-1] + loo_scores[:, -1:] * targets[:, :-1] / (len(targets) - 1)
