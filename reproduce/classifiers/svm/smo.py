"""Sequential minimal optimization (SMO): steps on pairs of samples, within a working set."""

import numpy as np

from reproduce.classifiers.svm.problem import (
    COEFFICIENT,
    LOWER,
    RESIDUAL,
    UPPER,
    needs_float64,
)
from reproduce.classifiers.svm.working_set import MAX_WORKING, choose_inner_tol, select_working_set
from reproduce.numerics.compiled import Array, compile_with_numba

_MASK_OFFSET = np.float32(1e30)
_MAX_ITERATIONS, _MAX_STEPS = 100, 10_000
_MAX_FULL_SET = 64  # samples; up to this, the working set contains every sample


@compile_with_numba
def _pack_key(value: np.float32, index: int) -> np.int32:
    """Return an integer that sorts like max(`value`, 0), and has `index` in its low bits.

    A maximum over such integers vectorizes, which an argmax over floats does not.
    """
    bits = np.float32(max(value, np.float32(0))).view(np.int32)
    return np.int32(np.int32(bits & np.int32(-MAX_WORKING)) | np.int32(index))


@compile_with_numba
def _gather_row(row: Array, working: Array, out: Array) -> None:
    """Fill `out` with one minus the entries of the kernel `row` at the indices `working`."""
    one = row.dtype.type(1)
    for m in range(len(working)):
        out[m] = one - row[np.uint64(working[m])]


@compile_with_numba
def run_smo_steps(
    state: Array, working: Array, values: Array, slots: Array, bias: float, tol: float
) -> int:
    """Reduce the violation of the samples `working` below `tol`, and return the number of steps.

    `state` is updated in place, with the residuals of all samples. `values[slots]` are the working
    set's rows of the kernel, and `bias` is the current estimate of the bias.
    """
    size, residuals = len(working), state[RESIDUAL]
    # The steps run in float32, on values that are small where precision matters: 1 - kernel, and
    # residuals minus the bias.
    distances, residual = np.empty((size, size), np.float32), np.empty(size, np.float32)
    is_cached, eps = np.zeros(size, np.bool_), np.float32(np.finfo(values.dtype).eps)
    local, lower, upper = np.empty(size), np.empty(size), np.empty(size)
    # Added to a residual, these mask the coefficients that cannot increase or decrease.
    up_mask, down_mask = np.empty(size, np.float32), np.empty(size, np.float32)
    for k, i in enumerate(working):
        local[k], lower[k], upper[k] = state[COEFFICIENT, i], state[LOWER, i], state[UPPER, i]
        residual[k] = residuals[i] - bias
        up_mask[k] = 0 if local[k] < upper[k] else _MASK_OFFSET
        down_mask[k] = 0 if local[k] > lower[k] else _MASK_OFFSET
    i, n_steps = int(np.argmax(residual - up_mask)), 0
    while n_steps < 200 * size:
        if not is_cached[i]:
            _gather_row(values[slots[i]], working, distances[i])
            is_cached[i] = True
        # Second-order working set selection (Fan, Chen and Lin 2005).
        highest, first = residual[i], distances[i]
        best, max_gap = np.int32(0), np.int32(0)
        for k in range(size):
            gap = max(highest - residual[k] - down_mask[k], np.float32(0))
            best = max(best, _pack_key(gap * gap / max(first[k], eps), k))
            max_gap = max(max_gap, _pack_key(gap, k))
        lowest = residual[max_gap & (MAX_WORKING - 1)]
        if max_gap < MAX_WORKING or highest - lowest < tol:
            break
        j = best & (MAX_WORKING - 1)
        if not is_cached[j]:
            _gather_row(values[slots[j]], working, distances[j])
            is_cached[j] = True
        second = distances[j]
        max_up, max_down = upper[i] - local[i], local[j] - lower[j]
        step = min(max_up, max_down, (highest - residual[j]) / (2.0 * max(first[j], eps)))
        local[i] = upper[i] if step == max_up else local[i] + step
        local[j] = lower[j] if step == max_down else local[j] - step
        up_mask[i], down_mask[i] = _MASK_OFFSET if step == max_up else 0, 0
        down_mask[j], up_mask[j] = _MASK_OFFSET if step == max_down else 0, 0
        best, length = np.int32(0), np.float32(step)
        for k in range(size):
            residual[k] -= length * (second[k] - first[k])
            best = max(best, _pack_key(residual[k] - up_mask[k] - lowest, k))
        n_steps += 1
        if best < MAX_WORKING:
            break
        i = int(best & (MAX_WORKING - 1))
    for k, i in enumerate(working):
        change = local[k] - state[COEFFICIENT, i]
        if change != 0:
            state[COEFFICIENT, i] = local[k]
            row = values[slots[k]]
            for m in range(len(row)):
                residuals[m] -= change * row[m]
    return n_steps


@compile_with_numba
def solve_precomputed(state: Array, kernel: Array, error: float, tol: float) -> float:
    """Optimize `state` to `tol` on a precomputed float32 `kernel`, and return the bias.

    Return NaN if that takes too many steps, or if the rounding `error` of a kernel entry is too
    large.
    """
    if len(kernel) <= _MAX_FULL_SET:
        indices = np.arange(len(kernel))
        run_smo_steps(state, indices, kernel, indices, 0.0, choose_inner_tol(0.0, tol))
    n_steps = 0
    for _ in range(_MAX_ITERATIONS):
        working, violation, bias = select_working_set(state, tol)
        if needs_float64(state, error, violation, tol):
            break
        if violation < tol:
            return bias
        if n_steps > _MAX_STEPS:
            break
        inner_tol = choose_inner_tol(violation, tol)
        n_steps += run_smo_steps(state, working, kernel, working, bias, inner_tol)
    return np.nan
