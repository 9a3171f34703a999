"""Kernel SVMs as linear SVMs on a Cholesky factor, for a kernel matrix of low numerical rank."""

import numpy as np
from scipy.linalg import solve_triangular

from reproduce.classifiers.svm.linear import solve_linear_svm
from reproduce.classifiers.svm.problem import Problem, Solution, make_class_costs, make_signs
from reproduce.numerics.compiled import Array
from reproduce.numerics.gaussian import GaussianKernel, has_few_features

_LOW_RANK_FACTOR = 1e-4  # multiplies `tol`
_MIN_CHOLESKY_TOL = 1e-13  # the accuracy limit of pivoted Cholesky in float64
_PROBE_SAMPLES_PER_RANK = 4
# At a higher rank or with fewer samples, the dual solver is faster. A pair of classes needs more
# samples, because its SVM does not share the factor with others as one-vs-rest SVMs do.
_MAX_RANK, MIN_SAMPLES, MIN_PAIR_SAMPLES = 80, 200, 2500


def _run_pivoted_cholesky(
    X: Array, gamma: float, tol: float, max_rank: int
) -> tuple[Array, Array] | None:
    kernel = GaussianKernel(X, gamma, exact=True)
    columns = np.empty((max_rank, len(X)))
    residuals = np.ones(len(X))
    pivots: list[int] = []
    for rank in range(max_rank + 1):
        pivot = int(residuals.argmax())
        if residuals[pivot] <= tol:
            return columns[:rank].T, np.array(pivots)
        if rank < max_rank:
            column = kernel(X[pivot : pivot + 1])[0]
            column -= columns[:rank, pivot] @ columns[:rank]
            columns[rank] = column / np.sqrt(residuals[pivot])
            residuals -= columns[rank] ** 2
            pivots.append(pivot)
    return None


def factorize_kernel(
    X: Array, gamma: float, tol: float, max_rank: int
) -> tuple[Array, Array] | None:
    """Return features of `X` whose Gram matrix approximates the kernel, and the pivots' indices.

    The kernel has the parameter `gamma`, and no entry is off by more than `tol`. Return None if
    that needs more than `max_rank` features. A subsample is tried first, as it fails faster.
    """
    stride = len(X) // (_PROBE_SAMPLES_PER_RANK * max_rank)
    if stride > 1 and _run_pivoted_cholesky(X[::stride], gamma, tol, max_rank) is None:
        return None
    return _run_pivoted_cholesky(X, gamma, tol, max_rank)


def _compute_factor(problem: Problem, max_rank: int) -> tuple[Array, Array] | None:
    """Return a kernel factorization accurate enough for `problem`, or None above `max_rank`."""
    # A large C amplifies the approximation error, and a wide kernel's entries differ little.
    subsample = problem.X[:: len(problem.X) // 64 + 1]
    deviations = subsample - np.median(subsample, axis=0)
    contrast = problem.gamma * np.median(np.square(deviations).sum(axis=1))
    tol = problem.tol * _LOW_RANK_FACTOR * min(1, 100 / problem.costs.max(), 1e3 * contrast or 1)
    if tol < _MIN_CHOLESKY_TOL:
        return None
    return factorize_kernel(problem.X, problem.gamma, tol, max_rank)


def try_low_rank(problem: Problem, min_samples: int) -> Solution | None:
    """Return the low-rank solution of `problem`, or None if the dual solver would be faster.

    The dual solver is faster on fewer than `min_samples` samples, and at a high rank.
    """
    n_samples = len(problem.codes)
    if problem.may_factorize and n_samples >= min_samples and has_few_features(problem.X):
        return fit_low_rank(problem, min(_MAX_RANK, n_samples // 8))
    return None


def fit_low_rank(problem: Problem, max_rank: int) -> Solution | None:
    """Return the one-vs-rest SVMs of `problem`, or None if they need a rank above `max_rank`."""
    if (factor := _compute_factor(problem, max_rank)) is None:
        return None
    features, pivots = factor
    tol = problem.tol * _LOW_RANK_FACTOR
    svms = [solve_linear_svm(features, s, problem.costs, tol) for s in make_signs(problem)]
    weights = np.transpose([svm.weights for svm in svms])
    # Weights on the factor's columns are converted to weights on the pivots' Gaussians.
    coefficients, densities = (
        solve_triangular(features[pivots], factor_weights, lower=True, trans="T")
        for factor_weights in (weights, features.T @ make_class_costs(problem))
    )
    biases = np.array([svm.bias for svm in svms])
    converged = all(svm.converged for svm in svms)
    return Solution(
        pivots, coefficients, biases, converged, exact=True, is_low_rank=True, densities=densities
    )
