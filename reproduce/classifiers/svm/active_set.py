"""An active-set method (Scheinberg 2006) for a kernel SVM's dual on a few thousand samples.

The free samples are those whose coefficients may lie between their bounds. A Newton step equalizes
their residuals. If a coefficient reaches a bound during the step, its sample leaves the free set.
After a full step, the worst violator enters.

`free[:size]` lists the free samples, `factor` is the upper Cholesky factor R of their kernel, and
the two rows of `solved` are R⁻ᵀ 1 and R⁻ᵀ residuals. Each is updated as a sample enters or leaves.
"""

import numpy as np

from reproduce.classifiers.svm.problem import COEFFICIENT, LOWER, RESIDUAL, UPPER
from reproduce.numerics.compiled import Array, compile_with_numba
from reproduce.numerics.gaussian import fill_direct_kernel

_DAMPING = 1e-11  # keeps the factor definite when free samples coincide


@compile_with_numba
def _append_column(factor: Array, size: int, column: Array, solved: Array, residual: float) -> None:
    """Extend `factor` and `solved` by one sample, given its kernel `column` and its `residual`.

    `size` is the number of free samples before this one enters.
    """
    pivot, one = 1 + _DAMPING, 1.0
    for k in range(size):
        entry = column[k] / factor[k, k]
        tail, row = column[k + 1 : size], factor[k, k + 1 : size]
        for m in range(len(tail)):
            tail[m] -= entry * row[m]
        factor[k, size] = entry
        pivot -= entry * entry
        one -= entry * solved[0, k]
        residual -= entry * solved[1, k]
    root = np.sqrt(max(pivot, _DAMPING))
    factor[size, size], solved[0, size], solved[1, size] = root, one / root, residual / root


@compile_with_numba
def _remove_column(factor: Array, size: int, position: int, solved: Array) -> None:
    """Remove the column at `position` from `factor`, which has `size` columns.

    Givens rotations restore the triangular form, and are applied to `solved` too.
    """
    for k in range(size):
        row = factor[k, max(position, k - 1) : size]
        for m in range(len(row) - 1):
            row[m] = row[m + 1]
    for k in range(position, size - 1):
        upper, lower = factor[k, k : size - 1], factor[k + 1, k : size - 1]
        radius = np.sqrt(upper[0] ** 2 + lower[0] ** 2)
        cos, sin = upper[0] / radius, lower[0] / radius
        for m in range(len(upper)):
            upper[m], lower[m] = cos * upper[m] + sin * lower[m], cos * lower[m] - sin * upper[m]
        for m in range(2):
            a, b = solved[m, k], solved[m, k + 1]
            solved[m, k], solved[m, k + 1] = cos * a + sin * b, cos * b - sin * a


@compile_with_numba
def _compute_newton_step(factor: Array, solved: Array, direction: Array) -> float:
    """Write the Newton step to `direction`, and return the bias that the step gives.

    The step is computed from `factor` and `solved`, and keeps the coefficients' sum at zero.
    """
    size = len(direction)
    inner_product = squared_norm = 0.0
    for k in range(size):
        inner_product += solved[0, k] * solved[1, k]
        squared_norm += solved[0, k] ** 2
    bias = inner_product / squared_norm
    for k in range(size - 1, -1, -1):
        total = solved[1, k] - bias * solved[0, k]
        tail, entries = direction[k + 1 :], factor[k, k + 1 : size]
        for m in range(len(tail)):
            total -= entries[m] * tail[m]
        direction[k] = total / factor[k, k] if size > 1 else 0
    return bias


@compile_with_numba
def _apply_step(state: Array, free: Array, direction: Array) -> tuple[float, int]:
    """Move the `free` coefficients in `state` along `direction`, as far as the first bound.

    Return the fraction of the step that was taken, and the index in `free` of the sample that
    reached its bound, or -1 if none did.
    """
    length, blocking = 1.0, -1
    for k, i in enumerate(free):
        distance = state[UPPER if direction[k] > 0 else LOWER, i] - state[COEFFICIENT, i]
        if abs(direction[k]) * length > abs(distance):
            length, blocking = abs(distance / direction[k]), k
    for k, i in enumerate(free):
        target = state[COEFFICIENT, i] + length * direction[k]
        if k == blocking:
            target = state[UPPER if direction[k] > 0 else LOWER, i]
        state[COEFFICIENT, i] = min(max(target, state[LOWER, i]), state[UPPER, i])
    return length, blocking


@compile_with_numba
def _update_residuals(state: Array, kernel: Array, previous: Array) -> None:
    """Update the residuals in `state` for the coefficients' change since `previous`.

    `kernel` must have the rows of the changed samples. `previous` is then brought up to date.
    """
    coefficients, residuals = state[COEFFICIENT], state[RESIDUAL]
    for i in range(len(previous)):
        if coefficients[i] != previous[i]:
            change, previous[i] = coefficients[i] - previous[i], coefficients[i]
            for m in range(len(residuals)):
                residuals[m] -= change * kernel[i, m]


@compile_with_numba
def _find_violator(
    state: Array, free: Array, bias: float, threshold: float, violations: Array
) -> int:
    """Return the index of the sample in `state` that most violates the margin at this `bias`.

    The `free` samples are skipped, and the result is -1 if no violation exceeds `threshold`.
    `violations` is a scratch buffer.
    """
    for i in range(len(violations)):
        deviation = state[RESIDUAL, i] - bias
        bound = state[UPPER, i] if deviation > 0 else state[LOWER, i]
        violations[i] = 0 if state[COEFFICIENT, i] == bound else abs(deviation)
    for i in free:
        violations[i] = 0
    worst = -1
    for i in range(len(violations)):
        if violations[i] > threshold:
            threshold, worst = violations[i], i
    return worst


@compile_with_numba
def run_newton_steps(state: Array, kernel: Array, points: Array, gamma: float, tol: float) -> None:
    """Optimize `state` in place, until no violation exceeds `tol`.

    Few samples become free, so the rows of `kernel` are computed on demand from `points` and
    `gamma`. If `points` is empty, `kernel` must be complete.
    """
    coefficients, residuals, n_samples = state[COEFFICIENT], state[RESIDUAL], len(kernel)
    points_t, is_cached = np.ascontiguousarray(points.T), np.full(n_samples, len(points) == 0)
    factor, solved = np.empty((n_samples, n_samples)), np.empty((2, n_samples))
    free, size = np.empty(n_samples, np.int64), 0
    previous, scratch = coefficients.copy(), np.empty(n_samples)
    can_increase = coefficients < state[UPPER]
    entering = list(np.flatnonzero(can_increase & (coefficients > state[LOWER])))
    if not entering:
        entering.append(np.argmax(np.where(can_increase, residuals, -np.inf)))
    residuals -= residuals[entering[0]]  # only differences matter; this keeps their precision
    for _ in range(20 * n_samples):
        while entering:
            i = entering.pop()
            if not is_cached[i]:
                fill_direct_kernel(points[i : i + 1], points_t, gamma, kernel[i : i + 1])
                is_cached[i] = True
            for k in range(size):
                scratch[k] = kernel[i, free[k]]
            _append_column(factor, size, scratch, solved, residuals[i])
            free[size] = i
            size += 1
        bias = _compute_newton_step(factor, solved, scratch[:size])
        length, blocking = _apply_step(state, free[:size], scratch)
        for k in range(size):
            solved[1, k] -= length * (solved[1, k] - bias * solved[0, k])
        if blocking >= 0:
            _remove_column(factor, size, blocking, solved)
            size -= 1
            for k in range(blocking, size):
                free[k] = free[k + 1]
            continue
        _update_residuals(state, kernel, previous)
        worst = _find_violator(state, free[:size], bias, tol / 2, scratch)
        if worst < 0:
            break
        entering.append(np.int64(worst))
