"""The hinge-loss linear SVM with an unpenalized bias, by a primal-dual interior-point method.

    minimize  |w|²/2 + Σ C slack   subject to   sign (x·w + b) + slack - surplus = 1

`dual` and its `complement`, C - dual, are the multipliers of surplus >= 0 and slack >= 0. The
method takes 15 to 40 steps at any conditioning, each O(n_samples n_features²), so it suits few
features and many samples: a low-rank kernel factor, or MAC's latent space.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from reproduce.numerics.compiled import Array, compile_with_numba

MAX_STEPS = 150
DUAL, COMPLEMENT, SURPLUS, SLACK = range(4)
_BLOCK_ENTRIES = 2**15


class LinearSVM(NamedTuple):
    weights: Array
    bias: float
    dual: Array
    converged: bool


def predict_labels(scores: Array) -> Array:
    """Return the class indices that `scores`, of shape (n_samples, n_scores), predict.

    A single column stands for two classes, and is positive for the second.
    """
    return (scores[:, 0] > 0).astype(int) if scores.shape[1] == 1 else scores.argmax(axis=1)


def solve_linear_svm(
    features: Array, signs: Array, C: float | Array, tol: float = 1e-7
) -> LinearSVM:
    """Return the binary SVM on `features`, solved to a relative duality gap of `tol`.

    `signs` is +1 or -1 for each sample. `C` is one positive number, or one for each sample.
    """
    n_samples, n_features = features.shape
    # Each row is a feature times the signs, and the bias is last, so every loop runs over samples.
    signed = np.empty((n_features + 1, n_samples))
    np.multiply(features.T, signs, out=signed[:-1])
    signed[-1] = signs
    costs = np.full(n_samples, C, np.float64)
    state = _initialize_state(signs, costs)
    hyperplane = np.zeros(n_features + 1)
    curvature = np.empty(n_samples)
    work = np.empty((7, n_samples))
    for _ in range(MAX_STEPS):
        gap = _fill_curvature(state, curvature)
        objective = hyperplane[:-1] @ hyperplane[:-1] / 2 + costs @ state[SLACK]
        if gap <= tol * objective:
            return LinearSVM(hyperplane[:-1], hyperplane[-1], state[DUAL], True)
        factor = _factorize_normal_matrix(signed, curvature)
        _predict_and_correct(signed, factor, curvature, gap, hyperplane, state, work)
    return LinearSVM(hyperplane[:-1], hyperplane[-1], state[DUAL], False)


def _initialize_state(signs: Array, costs: Array) -> Array:
    """Return a feasible initial state for the samples' `signs` and `costs`.

    The duals have the same sum in both classes, as the unpenalized bias requires.
    """
    positive = signs > 0
    class_totals = costs @ positive, costs @ ~positive
    fraction = max(costs.min(), min(class_totals)) / np.where(positive, *class_totals)
    state = np.empty((4, len(signs)))
    state[DUAL] = costs * fraction / 2
    state[COMPLEMENT] = costs - state[DUAL]
    state[SURPLUS], state[SLACK] = 1, 2
    return state


def _factorize_normal_matrix(signed: Array, curvature: Array) -> Array:
    """Return the lower Cholesky factor of the normal matrix of `signed` under `curvature`."""
    size, n_samples = signed.shape
    normal = np.eye(size, order="F")
    normal[-1, -1] = 0
    roots = np.sqrt(curvature)
    step = max(256, _BLOCK_ENTRIES // size)
    for start in range(0, n_samples, step):
        block = signed[:, start : start + step] * roots[start : start + step]
        normal = blas.dsyrk(1.0, block.T, 1.0, normal, trans=1, overwrite_c=True)
    # Near the optimum, rounding can make the matrix indefinite.
    for jitter in 10.0 ** np.arange(-15, 1):
        factor, failed = lapack.dpotrf(normal + np.diag(jitter * normal.diagonal()))
        if not failed:
            break
    return factor.T


@compile_with_numba
def _fill_curvature(state: Array, out: Array) -> float:
    """Write each sample's weight in the normal matrix to `out`, and return the gap of `state`."""
    dual, complement, surplus, slack = state[DUAL], state[COMPLEMENT], state[SURPLUS], state[SLACK]
    gap = 0.0
    for i in range(len(out)):
        out[i] = dual[i] * complement[i] / (surplus[i] * complement[i] + slack[i] * dual[i])
        gap += dual[i] * surplus[i] + complement[i] * slack[i]
    return gap


@compile_with_numba
def _solve_factorized(lower: Array, vector: Array) -> None:
    """Overwrite `vector` with the solution x of `lower @ lower.T @ x = vector`."""
    for i in range(len(vector)):
        for j in range(i):
            vector[i] -= lower[i, j] * vector[j]
        vector[i] /= lower[i, i]
    for i in range(len(vector) - 1, -1, -1):
        vector[i] /= lower[i, i]
        for j in range(i):
            vector[j] -= lower[i, j] * vector[i]


@compile_with_numba
def _predict_and_correct(
    signed: Array,
    factor: Array,
    curvature: Array,
    gap: float,
    hyperplane: Array,
    state: Array,
    work: Array,
) -> None:
    """Update `hyperplane` and `state` by one step of Mehrotra's predictor-corrector method.

    `signed` holds the features times the signs, and `factor` is the Cholesky factor of their normal
    matrix under `curvature`. `gap` is the duality gap, and `work` is a scratch buffer.
    """
    dual, complement, surplus, slack = state[DUAL], state[COMPLEMENT], state[SURPLUS], state[SLACK]
    d_dual, d_surplus, d_slack, buffer = work[0], work[1], work[2], work[3]
    surplus_target, slack_target, d_margin = work[4], work[5], work[6]
    n_samples = len(dual)
    surplus_target[:] = 0
    slack_target[:] = 0
    for correcting in range(2):
        # Every iterate is feasible, so margin = 1 + surplus - slack.
        for i in range(n_samples):
            violation = slack[i] - surplus[i] + surplus_target[i] - slack_target[i]
            buffer[i] = dual[i] + curvature[i] * violation
        d_hyperplane = signed @ buffer
        for j in range(len(hyperplane) - 1):
            d_hyperplane[j] -= hyperplane[j]
        _solve_factorized(factor, d_hyperplane)
        np.dot(d_hyperplane, signed, d_margin)
        for i in range(n_samples):
            d_dual[i] = buffer[i] - dual[i] - curvature[i] * d_margin[i]
            d_surplus[i] = surplus_target[i] - surplus[i] * (1 + d_dual[i] / dual[i])
            d_slack[i] = slack_target[i] - slack[i] * (1 - d_dual[i] / complement[i])
        for i in range(n_samples):
            buffer[i] = max(
                max(-d_dual[i] / dual[i], d_dual[i] / complement[i]),
                max(-d_surplus[i] / surplus[i], -d_slack[i] / slack[i]),
            )
        length = 0.995 / max(buffer.max(), 0.995)
        if correcting:
            break
        predicted = 0.0
        for i in range(n_samples):
            predicted += (dual[i] + length * d_dual[i]) * (surplus[i] + length * d_surplus[i])
            predicted += (complement[i] - length * d_dual[i]) * (slack[i] + length * d_slack[i])
        barrier = (predicted / gap) ** 3 * gap / (2 * n_samples)
        for i in range(n_samples):
            surplus_target[i] = (barrier - length * d_dual[i] * d_surplus[i]) / dual[i]
            slack_target[i] = (barrier + length * d_dual[i] * d_slack[i]) / complement[i]
    for j in range(len(hyperplane)):
        hyperplane[j] += length * d_hyperplane[j]
    for i in range(n_samples):
        dual[i] += length * d_dual[i]
        complement[i] -= length * d_dual[i]
        surplus[i] += length * d_surplus[i]
        slack[i] += length * d_slack[i]
