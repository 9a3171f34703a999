"""Working set selection for a kernel SVM's dual: the free samples and the worst violators."""

import numpy as np

from reproduce.classifiers.svm.problem import COEFFICIENT, LOWER, RESIDUAL, UPPER
from reproduce.numerics.compiled import Array, compile_with_numba

MAX_WORKING = 2048
_MIN_VIOLATORS = 32  # that can increase, and as many that can decrease
_SUBSAMPLE_SIZE = 400


@compile_with_numba
def _select_largest(indices: Array, excess: Array, count: int) -> Array:
    """Return at most `count` of `indices`, approximately those of largest positive `excess`."""
    low, high = 0.0, excess.max()
    for _ in range(12):
        middle = (low + high) / 2
        above = 0
        for value in excess:
            above += value > middle
        if above > count:
            low = middle
        else:
            high = middle
    chosen, size = np.empty(count, np.int64), 0
    for i in range(len(indices)):
        if excess[i] > high:
            chosen[size] = indices[i]
            size += 1
    # Break ties, as at initialization, by striding: adjacent samples tend to be similar.
    for first in range(7):
        for i in range(first, len(indices), 7):
            if size < count and low < excess[i] <= high:
                chosen[size] = indices[i]
                size += 1
    return chosen[:size]


@compile_with_numba
def select_working_set(state: Array, tol: float) -> tuple[Array, float, float]:
    """Return the indices to optimize next, the largest violation in `state`, and the bias.

    There are no indices if the violation is below `tol`.
    """
    coefficients, residuals = state[COEFFICIENT], state[RESIDUAL]
    lower, upper = state[LOWER], state[UPPER]
    n_samples, limit = len(residuals), MAX_WORKING
    highest, lowest, free_sum, n_free = -np.inf, np.inf, 0.0, 0
    free = np.empty(n_samples, np.int64)
    for i in range(n_samples):
        can_increase, can_decrease = coefficients[i] < upper[i], coefficients[i] > lower[i]
        if can_increase and residuals[i] > highest:
            highest = residuals[i]
        if can_decrease and residuals[i] < lowest:
            lowest = residuals[i]
        if can_increase and can_decrease:
            free[n_free] = i
            free_sum += residuals[i]
            n_free += 1
    bias = free_sum / n_free if n_free else (highest + lowest) / 2
    if highest - lowest < tol:
        return free[:0], highest - lowest, bias
    too_many_free = n_free > limit // 2
    size = 0 if too_many_free else n_free
    selected = np.zeros(n_samples, np.bool_)
    for k in range(size):
        selected[free[k]] = True
    count = min((limit - size + 1) // 2, max(_MIN_VIOLATORS, n_free // 2))
    excess = np.empty(n_samples)
    for side in (1, -1):
        extreme, n_candidates = lowest if side > 0 else highest, 0
        for i in range(n_samples):
            movable = coefficients[i] < upper[i] if side > 0 else coefficients[i] > lower[i]
            if side * (residuals[i] - extreme) > 0 and movable and not selected[i]:
                free[n_candidates], excess[n_candidates] = i, side * (residuals[i] - extreme)
                n_candidates += 1
        if n_candidates and size < limit:
            capacity = min(count, limit - size)
            for i in _select_largest(free[:n_candidates], excess[:n_candidates], capacity):
                selected[i] = True
                size += 1
    return np.flatnonzero(selected), highest - lowest, bias


@compile_with_numba
def choose_inner_tol(violation: float, tol: float) -> float:
    """Return the tolerance for one working set, from the overall `violation` and the final `tol`.

    A tighter tolerance would be wasted while samples outside the working set still violate it.
    """
    return max(0.9 * tol, 0.1 * violation)


def expand_working_set(
    working: Array, state: Array, bias: float, violation: float, iteration: int
) -> Array:
    """Return the indices `working`, plus samples from all along the margin of `state` and `bias`.

    The worst violators are clustered, so Newton steps on those alone make little progress.
    `violation` sets the width of the margin, and `iteration` varies the subsample.
    """
    coefficients, deviations = state[COEFFICIENT], state[RESIDUAL] - bias
    excess = np.maximum(
        np.where(coefficients < state[UPPER], deviations, -np.inf),
        np.where(coefficients > state[LOWER], -deviations, -np.inf),
    )
    near = np.flatnonzero(excess > -0.3 * violation)
    support, violators = near[coefficients[near] != 0], near[excess[near] > 0]
    subsets = [
        near[iteration % 3 :: max(1, len(near) // (2 * _SUBSAMPLE_SIZE))],
        violators[:: max(1, len(violators) // _SUBSAMPLE_SIZE)],
        support[np.argsort(abs(excess[support]))[:_SUBSAMPLE_SIZE]],
    ]
    return np.unique(np.concatenate([working, *subsets]))
