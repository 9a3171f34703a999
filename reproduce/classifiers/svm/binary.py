"""A binary kernel SVM, solved by decomposition: each iteration optimizes one working set.

SMO steps are cheap, but where classes overlap heavily the decision function is almost constant and
millions are needed. Newton steps are unaffected, but are cubic in the number of free samples. Each
iteration uses the cheaper. The kernel is float32 while its rounding error is negligible.
"""

from functools import cached_property
from typing import Any

import numpy as np

from reproduce.classifiers.svm.active_set import run_newton_steps
from reproduce.classifiers.svm.problem import (
    COEFFICIENT,
    LOWER,
    RESIDUAL,
    UPPER,
    estimate_rounding_error,
    initialize_state,
    needs_float64,
)
from reproduce.classifiers.svm.smo import run_smo_steps
from reproduce.classifiers.svm.working_set import (
    MAX_WORKING,
    choose_inner_tol,
    expand_working_set,
    select_working_set,
)
from reproduce.numerics.compiled import Array
from reproduce.numerics.gaussian import GaussianKernel, to_dense

MAX_ITERATIONS = 20_000
_MIN_SMO_STEPS = 3000  # this many SMO steps cost about as much as a small Newton iteration
_MANY_FEATURES = 64  # with more features, the kernel dominates the cost of a Newton iteration
_SAMPLES_PER_STEP = 30  # scanning this many samples costs as much as one SMO step
_CACHE_ENTRIES = 2**26  # 256 MB
_MAX_PRECOMPUTED = 512  # samples; up to this, the full kernel is cheaper than rows on demand


class KernelCache:
    """An LRU cache of rows of the kernel matrix of `X`, which the SVMs of one fit share."""

    def __init__(self, X: Any, gamma: float) -> None:
        n_samples = X.shape[0]
        self.X, self.gamma, self.kernel = X, gamma, GaussianKernel(X, gamma)
        self.capacity = min(n_samples, max(MAX_WORKING, _CACHE_ENTRIES // n_samples))
        self.values = np.empty((self.capacity, n_samples), np.float32)
        self.slot_of_row = np.full(n_samples, -1)
        self.row_in_slot = np.full(self.capacity, -1)
        self.last_used = np.zeros(self.capacity, np.int64)
        self.filled = self.clock = 0
        if n_samples <= _MAX_PRECOMPUTED:
            self.load_rows(np.arange(n_samples))

    @cached_property
    def exact_kernel(self) -> GaussianKernel:
        return GaussianKernel(self.X, self.gamma, exact=True)

    def load_rows(self, rows: Array) -> Array:
        """Return the slots in `values` of the kernel's `rows`, and compute any that are missing."""
        slots = self.slot_of_row[rows]
        missing = rows[slots < 0]
        self.clock += 1
        self.last_used[slots[slots >= 0]] = self.clock
        if not len(missing):
            return slots
        if self.filled + len(missing) <= self.capacity:
            free_slots = np.arange(self.filled, self.filled + len(missing))
            self.kernel(self.X[missing], out=self.values[free_slots[0] : free_slots[-1] + 1])
            self.filled += len(missing)
        else:
            self.filled = self.capacity
            free_slots = np.argpartition(self.last_used, len(missing) - 1)[: len(missing)]
            evicted = self.row_in_slot[free_slots]
            self.slot_of_row[evicted[evicted >= 0]] = -1
            self.values[free_slots] = self.kernel(self.X[missing])
        self.slot_of_row[missing], self.row_in_slot[free_slots] = free_slots, missing
        self.last_used[free_slots] = self.clock
        return self.slot_of_row[rows]


class BinarySVM:
    """A binary SVM on the samples of `cache`, and the state of its solver.

    `signed_costs` holds each sample's sign times its C. If `newton` is False, only SMO is used.
    """

    def __init__(self, cache: KernelCache, signed_costs: Array, newton: bool = True) -> None:
        self.cache, self.newton = cache, newton
        self.state = initialize_state(signed_costs)
        self.bias, self.converged = 0.0, False
        self.exact = False  # whether the residuals come from the kernel in float64
        self.predicts_in_float64 = False  # whether predictions need the kernel in float64
        self.n_iter = self.n_smo_steps = 0

    @property
    def coefficients(self) -> Array:
        return self.state[COEFFICIENT]

    @property
    def signs(self) -> Array:
        return np.sign(self.state[LOWER] + self.state[UPPER])

    @property
    def outputs(self) -> Array:
        """The decision value of each training sample."""
        return self.signs - self.state[RESIDUAL] + self.bias

    @property
    def is_free(self) -> Array:
        return (self.coefficients > self.state[LOWER]) & (self.coefficients < self.state[UPPER])

    @property
    def kernel(self) -> GaussianKernel:
        return self.cache.exact_kernel if self.exact else self.cache.kernel

    def warm_start(self, coefficients: Array) -> None:
        """Initialize the state from feasible `coefficients` on which SMO has already run."""
        self._subtract_gaussians(np.arange(len(coefficients)), coefficients)
        self.state[COEFFICIENT], self.n_smo_steps = coefficients, _MIN_SMO_STEPS

    def solve_dual(self, tol: float) -> None:
        """Optimize from the current state until the violation is under `tol`."""
        self.converged = False
        while self.n_iter < MAX_ITERATIONS:
            working, violation, self.bias = select_working_set(self.state, tol)
            newton = violation >= tol and self._should_use_newton()
            # Newton steps use the exact kernel, and would cycle on residuals inconsistent with it.
            error = self.kernel.error * (10 if newton else 1)
            if not self.exact and needs_float64(self.state, error, violation, tol):
                self._use_float64()
                continue
            floor = estimate_rounding_error(self.state, self.kernel.error) if self.exact else 0
            if violation < max(tol, floor):
                self.converged = floor <= tol
                break
            if newton:
                working = expand_working_set(working, self.state, self.bias, violation, self.n_iter)
                self._run_newton(working, choose_inner_tol(violation, tol))
            else:
                self._run_smo(working, choose_inner_tol(violation, tol))
            self.n_iter += 1
        self.predicts_in_float64 = needs_float64(self.state, self.cache.kernel.error, 0.0, tol)

    def _use_float64(self) -> None:
        """Switch to the float64 kernel, and recompute the residuals with it."""
        self.exact = True
        self.state[RESIDUAL] = self.signs
        self._subtract_gaussians(np.arange(len(self.coefficients)), self.coefficients)

    def _should_use_newton(self) -> bool:
        """Return whether the SMO steps so far have cost as much as a Newton iteration would."""
        cost = self.n_smo_steps + self.n_iter * len(self.coefficients) / _SAMPLES_PER_STEP
        n_features = self.cache.X.size / len(self.coefficients)  # sparse X counts only nonzeros
        if not self.newton or cost < _MIN_SMO_STEPS * max(1, n_features / _MANY_FEATURES):
            return False
        n_free = int(np.count_nonzero(self.is_free))
        return n_free <= MAX_WORKING // 2 and n_free**2 <= cost

    def _run_smo(self, working: Array, tol: float) -> None:
        if self.exact:
            substate, indices = self.state.take(working, axis=1), np.arange(len(working))
            block = self._compute_exact_block(working)
            steps = run_smo_steps(substate, indices, block, indices, self.bias, tol)
            self._apply_update(working, substate)
        else:
            slots = self.cache.load_rows(working)
            steps = run_smo_steps(self.state, working, self.cache.values, slots, self.bias, tol)
        self.n_smo_steps += steps

    def _run_newton(self, working: Array, tol: float) -> None:
        if self.kernel.direct:
            points, block = to_dense(self.cache.X[working]), np.empty((len(working), len(working)))
        else:
            points, block = np.empty((0, 0)), self._compute_exact_block(working)
        substate = self.state.take(working, axis=1)
        run_newton_steps(substate, block, points, self.cache.gamma, tol)
        self._apply_update(working, substate)

    def _compute_exact_block(self, working: Array) -> Array:
        X = self.cache.X[working]
        return GaussianKernel(X, self.cache.gamma, exact=True)(X)

    def _apply_update(self, working: Array, substate: Array) -> None:
        self._subtract_gaussians(working, substate[COEFFICIENT] - self.coefficients[working])
        self.coefficients[working] = substate[COEFFICIENT]

    def _subtract_gaussians(self, indices: Array, weights: Array) -> None:
        """Subtract the Gaussians centered at `indices`, times `weights`, from every residual."""
        used = np.flatnonzero(weights)
        centers = self.cache.X[indices[used]]
        self.state[RESIDUAL] -= self.kernel.compute_weighted_sum(centers, weights[used])
